"""`place --offline` under every mix of slice constraints, optical rules, resizes and failures."""

import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from tests.placement.factories import make_eventful_case
from tests.state.lightpath_factories import make_multilayer_case, plan_background_flows


def place_and_verify(topology, trace, events, directory, **options):
    """Save an offline run, and check it against its replay, its bound and its advice."""
    options |= {"offline": True, "effort": 0.01, "events": events}
    run = sw.place(topology, trace, out=directory, **options)
    assert 0 < run.revenue <= run.bound
    assert sw.verify(directory).acceptance == run.acceptance
    if run.upgrades and run.upgrades_confirmed:
        rerun = sw.place(run.upgraded_topology, trace, **options)
        assert {row["id"] for row in rerun.decisions if not row["accepted"]} <= set(run.unplaceable)


@pytest.mark.parametrize("seed", range(3))
def test_run_on_links_is_valid_and_its_advice_works(seed, tmp_path):
    topology, trace, events = make_eventful_case(seed, SOLVERS.build_solver("search"), request_count=14)
    place_and_verify(topology, trace, events, tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_run_on_lightpaths_and_its_plan_are_valid_and_its_advice_works(seed, tmp_path):
    topology, trace, events, options = make_multilayer_case(seed, request_count=14)
    if seed % 3 == 0:
        options["existing"] = plan_background_flows(seed, topology, options)
    place_and_verify(topology, trace, events, tmp_path, **options)
    assert sw.verify(tmp_path / "plan").result.lightpaths
