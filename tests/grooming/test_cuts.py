"""The analysis of single failures, against a worked example and a direct count."""

import pytest

import slicewave as sw
from slicewave.grooming.analysis.single_failures import analyse_cuts
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from tests.grooming.factories import make_flows, make_lightpath, make_network, make_rich_problem

RING = make_network("ab bc cd da", 2)


def test_cut_switches_to_backups_and_then_reroutes():
    lightpaths = tuple(make_lightpath(RING, path) for path in ("ab", "bc", "cd", "ad"))
    flows = make_flows(("ab", 2, 1), ("ab", 1, 4), ("ab", 3, 3), ("dc", 4, 4))
    plan = Plan(lightpaths, {"0": (0,), "1": (0,), "2": (0,), "3": (2,)}, backups={"0": (3, 2, 1)})
    cuts = {cut.cut: cut for cut in analyse_cuts(Problem(RING, flows), plan, sites=True)}
    cut = cuts["0"]
    assert (cut.hit_flows, cut.hit_gbps, cut.lost_gbps) == (3, 8, 7)
    # Flow 1 still fits alongside flows 0 and 3, and flow 2 does not.
    assert (cut.stranded_gbps, cut.disconnected_gbps) == (3, 0)
    assert (cut.fullest_lightpath, cut.fullest_gbps, cut.fullest_utilisation) == (2, 9, 0.9)
    assert cuts["1"].hit_flows == 0
    assert (cuts["a"].hit_gbps, cuts["a"].terminating_gbps) == (0, 8)


@pytest.mark.parametrize("seed", range(6))
def test_cut_loses_exactly_the_flows_with_no_intact_route(seed, tmp_path):
    def crosses_any(route, links):
        return any(not links.isdisjoint(lightpath.links) for lightpath in route)

    def is_lost(flow_id, links):
        if flow_id in plan.blocked or not crosses_any(plan.route(flow_id), links):
            return False
        backup = plan.get_backup_route(flow_id)
        return not backup or crosses_any(backup, links)

    result = sw.groom(make_rich_problem(seed, wavelengths=16, protected=0.7), effort=0.05, out=tmp_path)
    plan = result.plan
    cuts = sw.verify(tmp_path, cuts=True).summary()["cuts"]
    for cut in cuts:
        links = {link.id for link in result.topology.links if cut["cut"] in (link.id, *link.srlg)}
        lost = [is_lost(flow_id, links) for flow_id in result.flows.ids]
        assert cut["lost_gbps"] == result.flows.gbps[lost].sum(axis=0).max()
    assert max(cut["lost_gbps"] for cut in cuts) == result.summary()["worst_cut"]["lost_gbps"]
    assert len((tmp_path / "cuts.csv").read_text().splitlines()) == len(cuts) + 1
    sw.groom(result.problem, solver="min-wl", out=tmp_path, force=True)
    assert not (tmp_path / "cuts.csv").exists()
