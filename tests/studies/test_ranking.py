"""The ranking of solvers at the top of a study's report."""

from statistics import fmean

import pytest
from scipy.stats import ttest_rel

import slicewave as sw
from slicewave.studies.output import build_study_page
from slicewave.studies.ranking import build_ranking_table
from tests.browser_assertions import open_report
from tests.studies.factories import make_grooming_study, make_placement_study

pytestmark = pytest.mark.usefixtures("in_process_studies")

NAMES = [
    f"最良の貪欲法による仮想ネットワーク埋め込み第{n}版（大手町データセンター向けの調整済み設定）"
    for n in (1, 2)
]


def test_report_starts_with_ranking_and_fits_every_viewport(browser, tmp_path):
    solvers = [{"solver": "grc", "name": NAMES[0]}, {"solver": "monte-carlo", "name": NAMES[1]}]
    metrics = (
        "mean_r2c dropped acceptance r2c lifetime_r2c revenue_share revenue requests accepted cpu_seconds"
    )
    result = sw.study(
        make_placement_study(seeds=3, solvers=solvers, metrics=metrics.split()), tmp_path, workers=1
    )
    page = open_report(browser, tmp_path / "report.html")
    assert page.text.index("Which solver is best") < page.text.index("What the metrics mean")
    values = {name: list(result.values("bteurope", name, "mean_r2c").values()) for name in NAMES}
    second, best = sorted(NAMES, key=lambda name: fmean(values[name]))
    is_significant = ttest_rel(*values.values()).pvalue < 0.05
    r2c, dropped, *_ = page.tables["Which solver is best"]
    assert r2c[:4] == ["Mean R2C", best, second, "yes" if is_significant else "no"]
    assert float(r2c[5].split()[0]) == pytest.approx(fmean(values[best]) - fmean(values[second]), abs=1e-3)
    highest_acceptance = max(NAMES, key=lambda name: result.mean("bteurope", name, "accepted").mean)
    assert dropped[1:4:2] == [highest_acceptance, "the others carry less"]
    assert [row[1] for row in page.tables["What the metrics mean"][:2]] == ["higher", "lower"]
    assert all("第1版" in text and "第2版" in text for text in page.figures.values())


class BlockingSolver:
    def route(self, state, flow):
        return None


def test_blocking_solver_ranks_last_and_single_seed_has_no_intervals(tmp_path):
    solvers = [
        {"solver": f"{__name__}:BlockingSolver", "name": "refusing"},
        "min-wl",
        {"solver": "min-wl", "name": "twin"},
    ]
    result = sw.study(make_grooming_study(seeds=1, solvers=solvers), tmp_path, workers=1, report=False)
    rows = {row[0]: row[1:4] for row in build_ranking_table(result).rows}
    assert rows["Blocked"] == ["min-wl = twin", "refusing", "needs two seeds"]
    assert rows["Wavelength-links"] == ["min-wl = twin", "refusing", "the others carry less"]
    assert not any("95%" in part.note or "±" in part.note for part in build_study_page(result).parts)
