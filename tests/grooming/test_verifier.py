"""The plan verifier: the metrics of a valid plan, and the rejection of each kind of invalid one."""

from dataclasses import replace

import pytest

from slicewave.core.errors import VerificationError
from slicewave.grooming.plan import Lightpath, Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.grooming.factories import make_flows, make_lightpath, make_network, make_paper_rules

LINE = make_network("ab bc cd", wavelengths=2, km=[10, 20, 30])
FLOWS = make_flows(("ac", 7, 2), ("ad", 3, 8), ("ba", 1, 1))
ABC = make_lightpath(LINE, "abc")
CD = make_lightpath(LINE, "cd", 1)
PLAN = Plan((ABC, CD), {"0": (0,), "1": (0, 1)}, {"2": "no capacity"})


def check_plan(topology, flows, plan, rules):
    return verify_plan_validity(Problem(topology, flows, rules), plan)


def test_metrics_match_worked_example():
    measures = check_plan(LINE, FLOWS, PLAN, make_paper_rules())
    assert measures.wavelength_links == 3
    assert measures.load_gbps.tolist() == [[10, 10], [3, 8]]
    assert measures.latency_us == {"0": 150, "1": 350}
    assert (
        check_plan(LINE, FLOWS, PLAN, make_paper_rules(fibre_us_per_km=4, change_us=10)).mean_latency_us
        == (120 + 250) / 2
    )


def test_latency_needs_lengths_and_prefers_explicit_link_latency():
    assert (
        check_plan(
            make_network("ab bc cd", 2, km=[10, 20, None]), FLOWS, PLAN, make_paper_rules()
        ).mean_latency_us
        is None
    )
    slow_line = replace(LINE, links=(*LINE.links[:2], LINE.links[2]._replace(latency_ms=2)))
    assert check_plan(slow_line, FLOWS, PLAN, make_paper_rules()).latency_us["1"] == 150 + 50 + 2000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lightpaths": (ABC, CD, make_lightpath(LINE, "bc"))}, "lightpath 2 clashes with lightpath 0"),
        ({"lightpaths": (ABC, CD._replace(wavelength=2))}, "no wavelength 2"),
        ({"lightpaths": (ABC, CD._replace(links=("0",)))}, 'no link "0" joins'),
        ({"lightpaths": (ABC, CD._replace(links=()))}, "one link for each hop"),
        ({"lightpaths": (ABC, CD, make_lightpath(LINE, "aba", 1))}, "has a loop"),
        ({"lightpaths": (ABC, CD, Lightpath(0, ("a",), ()))}, "is empty"),
        ({"chains": {"0": (0,), "1": (1,)}}, "gap"),
        ({"chains": {"0": (0,), "1": (0, -1)}}, "gap"),
        ({"chains": {"0": (0,), "1": (0,)}}, 'ends at "c"'),
        ({"blocked": {}}, "either carried or blocked"),
        ({"blocked": {"1": "", "2": ""}}, "either carried or blocked"),
        ({"blocked": {"2": "", "9": ""}}, "not in the traffic"),
    ],
)
def test_malformed_plan_is_rejected(change, message):
    with pytest.raises(VerificationError, match=message):
        check_plan(LINE, FLOWS, replace(PLAN, **change), make_paper_rules())


@pytest.mark.parametrize(
    ("topology", "flows", "rules", "message"),
    [
        (
            LINE,
            make_flows(("ac", 7, 2), ("ad", 3, 8.0000001), ("ba", 1, 1)),
            {},
            "10.000001 Gbps in period 2",
        ),
        (LINE, FLOWS, {"headroom": 0.01}, "may carry 9.9"),
        (LINE, FLOWS, {"max_chain": 1}, "has 2 lightpaths, exceeding max_chain=1"),
        (LINE, FLOWS, {"reach_km": 29.9}, "beyond the reach"),
        (
            LINE,
            make_flows(("ac", 7), ("ad", 3), ("ba", 1), bounds=[150, 349, 1]),
            {},
            '"1": route takes 350 µs, exceeding',
        ),
        (make_network("ab bc cd", 2, transceivers={"d": 0}), FLOWS, {}, '1 lightpaths end at "d"'),
    ],
)
def test_each_constraint_is_enforced(topology, flows, rules, message):
    with pytest.raises(VerificationError, match=message):
        check_plan(topology, flows, PLAN, make_paper_rules(**rules))
