"""Generate the figures of the README, and of the pages on reports and on the papers.

python benchmarks/studies_figures.py [STUDY_DIRECTORY]...

Each STUDY_DIRECTORY is the --out of a full `slicewave reproduce`; its table of claims is printed too. Without
any, it generates the chart of a placement run and the screenshot of a plan's report, which needs Chromium.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import slicewave as sw
from slicewave.report.chart import Chart, render_chart
from slicewave.report.network import NetworkMap
from slicewave.report.placement import build_utilisation_charts
from slicewave.studies.figures import build_chart
from slicewave.studies.tables import build_claim_table

FIGURE_DIRECTORY = Path(__file__).parents[1] / "docs" / "figures"
STUDY_FIGURES = {"gaps", "dqn", "comparison", "demand-change", "node-failure", "wavelength-links", "latency"}


def save_chart(name: str, chart: Chart) -> None:
    FIGURE_DIRECTORY.mkdir(exist_ok=True)
    (FIGURE_DIRECTORY / f"{name}.svg").write_bytes(render_chart(chart, ["svg"])["svg"])


def save_plan_screenshot() -> None:
    """Capture the top of the report of the plan that `make demo` produces."""
    options = {
        "wavelengths": 384,
        "modes": "illustrative",
        "both_ways": True,
        "scale": 10,
    }
    plan = sw.groom("sndlib/nobel-germany", **options)
    with tempfile.TemporaryDirectory() as directory:
        flags = ["--headless", "--no-sandbox", "--hide-scrollbars", "--disable-background-networking"]
        flags += [f"--user-data-dir={directory}/browser", "--window-size=1040,1180"]
        url = sw.write_report(plan, directory).as_uri()
        subprocess.run(["chromium", *flags, f"--screenshot={FIGURE_DIRECTORY / 'plan.png'}", url], check=True)


def main() -> None:
    study_directories = sys.argv[1:]
    if not study_directories:
        run = sw.place("bteurope")
        save_chart("placement", next(build_utilisation_charts(run, NetworkMap(run.topology))))
        save_plan_screenshot()
    for directory in study_directories:
        result = sw.StudyResult(Path(directory))
        for figure in result.study.figures:
            if figure.name in STUDY_FIGURES:
                save_chart(f"reproduction-{figure.name}", build_chart(result, figure))
        print(build_claim_table(result).to_markdown())


if __name__ == "__main__":
    main()
