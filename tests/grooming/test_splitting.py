"""The choice of part sizes for large flows, and the retention of parts that are in service."""

import math
from dataclasses import replace
from itertools import product
from random import Random

import numpy as np
import pytest

import slicewave as sw
from slicewave.grooming.traffic.part_prices import PriceList
from slicewave.grooming.traffic.part_sizes import choose_cheapest_mix
from slicewave.grooming.traffic.preprocessing import mirror_flows
from tests.grooming.factories import make_flows, make_network

LINE = make_network("ab bc cd", 96, km=500)
NEAR_400 = sw.Mode(name="near 400", gbps=400, reach_km=500, slots=2, cost=10)
FAR_200 = sw.Mode(name="far 200", gbps=200, reach_km=1_500, slots=2, cost=10)
NEAR_800 = sw.Mode(name="near 800", gbps=800, reach_km=500, slots=3, cost=25)
FAR_600 = sw.Mode(name="far 600", gbps=600, reach_km=1_500, slots=3, cost=18)
MODES = NEAR_400, FAR_200, NEAR_800


def list_parts(topology, flows, modes=MODES, **options):
    return sw.grooming_problem(topology, flows, modes=modes, **options).flows.gbps[:, 0].tolist()


@pytest.mark.parametrize("seed", range(20))
def test_cheapest_mix_matches_brute_force(seed):
    random = Random(seed)
    prices = {size: size * random.uniform(1, 2) for size in random.sample(range(1, 9), 3)}
    demand = random.randint(1, 120)
    mix = choose_cheapest_mix(PriceList(prices, max(prices)), demand)
    small, medium, large = sorted(prices)
    expected = math.inf
    for large_count, medium_count in product(range(demand // large + 2), range(demand // medium + 2)):
        remainder = max(demand - large_count * large - medium_count * medium, 0)
        small_count = math.ceil(remainder / small)
        price = large_count * prices[large] + medium_count * prices[medium] + small_count * prices[small]
        expected = min(expected, price)
    assert sum(mix.elements()) >= demand
    assert sum(prices[size] for size in mix.elements()) == pytest.approx(expected)


@pytest.mark.parametrize(("gbps", "expected_cost"), [(200, 20), (400, 40), (800, 80), (1_000, 100)])
def test_flow_is_split_when_regeneration_costs_more(gbps, expected_cost):
    """End to end, 200 Gbps costs 20. With two regenerations, 400 Gbps costs 60 and 800 Gbps 150."""
    assert sw.groom(LINE, make_flows(("ad", gbps)), modes=MODES, both_ways=True).cost == expected_cost


def test_part_sizes_account_for_remainder():
    modes = NEAR_400, FAR_600
    assert list_parts(LINE, make_flows(("ab", 500)), modes) == [500]  # 36, against 40 for 400 + 100
    assert list_parts(LINE, make_flows(("ab", 700)), modes) == [400, 300]
    assert list_parts(LINE, make_flows(("ab", 1_000)), modes) == [600, 400]  # 56, against 60


def test_flow_within_cheapest_line_rate_is_not_split():
    modes = sw.Mode(name="100", gbps=100, cost=4), sw.Mode(name="400", gbps=400, cost=10)
    assert list_parts(LINE, make_flows(("ab", 150)), modes) == [150]


def test_remainders_are_split_off_to_share_lightpath():
    """Alone, each flow is cheapest unsplit, at 36. Together they fit one lightpath of each mode."""
    result = sw.groom(LINE, make_flows(("ab", 500), ("ab", 500)), modes=(NEAR_400, FAR_600))
    assert result.cost == 56


def test_dedicated_flow_is_not_split_to_share_remainder():
    """Among many flows, 500 Gbps becomes 400 + 100. Dedicated parts would cost 40, not 36."""
    flows = [sw.Flow(f"small {index}", "c", "d", [1]) for index in range(20)]
    flows += [sw.Flow("shared", "b", "c", [500]), sw.Flow("private", "a", "b", [500], dedicated=True)]
    parts = list_parts(LINE, sw.Flows.from_flows(flows), (NEAR_400, FAR_600))
    assert parts[20:] == [400, 100, 500]


def test_parts_respect_constraints_and_objective():
    flows = make_flows(("ac", 800))
    modes = NEAR_400.model_copy(update={"cost": 5}), FAR_200, NEAR_800
    assert list_parts(LINE, flows, modes) == [400, 400]
    assert list_parts(LINE, flows, modes, max_chain=1) == [200] * 4
    assert (
        list_parts(LINE, make_flows(("ac", 800), bounds=[5_010]), modes) == [200] * 4
    )  # regeneration is 50 µs
    assert list_parts(LINE, flows, modes, headroom=0.25) == [300, 300, 200]
    assert list_parts(LINE, flows, modes, split=False) == [800]
    for objective in "lightpaths", "latency":
        assert not sw.groom(LINE, flows, modes=modes, objective=objective).splits


def test_protected_flow_is_split_into_protectable_parts():
    ring = make_network("ab ac cb", 96, km=[100, 700, 700])
    assert list_parts(ring, make_flows(("ab", 400))) == [400]
    result = sw.groom(ring, make_flows(("ab", 400)), modes=MODES, protect=True)
    assert set(result.plan.backups) == {"0#1", "0#2"}


@pytest.mark.parametrize("dedicated", [False, True])
def test_flow_is_not_split_if_parts_exceed_spectrum(dedicated):
    result = sw.groom(make_network("ab", 3), make_flows(("ab", 800)), modes=MODES, dedicated=dedicated)
    assert (result.blocked, result.cost) == ({}, 50)


def test_flow_in_service_is_not_split_again():
    flows = make_flows(("ad", 800))
    existing = sw.groom(LINE, flows, modes=MODES, split=False)
    result = sw.groom(LINE, flows, existing=existing, split=True)
    assert (result.changes, result.cost) == ({"0": "kept"}, 0)
    grown = sw.groom(LINE, make_flows(("ad", 900)), existing=existing, split=True)
    assert (grown.changes, grown.cost) == ({"0#1": "kept", "0#2": "added"}, 20)


@pytest.mark.parametrize(
    ("gbps", "expected_parts"), [(90, [30] * 3), (600, [200] * 3), (700, [200, 200, 200, 100])]
)
def test_parts_in_service_retain_routes_and_backups(gbps, expected_parts):
    ring = make_network("ab bc ca", 96, km=500)
    existing = sw.groom(ring, make_flows(("ab", 600)), modes=[FAR_200], protect=True)
    result = sw.groom(ring, make_flows(("ab", gbps)), existing=existing, modes=[FAR_200, FAR_600])
    assert result.flows.gbps[:, 0].tolist() == expected_parts
    assert [result.changes[flow_id] for flow_id in existing.flows.ids] == ["kept"] * 3


@pytest.mark.parametrize(
    ("ids", "expected_added_ids"),
    [
        (["x#1", "x#2", "x/back#1", "x/back#2"], []),
        (["x#1#1", "x#1#2", "x#2", "x/back"], []),
        (["x#1", "x#2"], ["x#1/back", "x#2/back"]),
        (["x", "x/back", "x#1"], ["x#1/back"]),
        (["x#1#1", "x#1/back#1", "x#2"], ["x#2/back"]),
    ],
)
def test_parts_of_reverse_flow_are_not_mirrored_again(ids, expected_added_ids):
    flows = make_flows(*[("ba" if "/back" in flow_id else "ab", 1) for flow_id in ids])
    mirrored_ids = mirror_flows(replace(flows, ids=tuple(ids))).ids
    assert [flow_id for flow_id in mirrored_ids if flow_id not in ids] == expected_added_ids


def test_saved_flows_can_be_edited_and_joined_with_original_traffic(tmp_path):
    line = make_network("ab", 8, gbps=100)
    sw.groom(line, make_flows(("ab", 150)), both_ways=True, out=tmp_path / "first")
    saved_text = (tmp_path / "first/flows.csv").read_text()
    edited_path = tmp_path / "edited.csv"
    edited_path.write_text(saved_text.replace("0#2,a,b,50", "0#2,a,b,130"))
    overloads = sw.verify(tmp_path / "first", edited_path).replay.overloads
    assert [overload.peak_gbps for overload in overloads] == [130]

    result = sw.groom(line, edited_path, existing=tmp_path / "first", out=tmp_path / "second")
    assert result.flows.ids == ("0#1", "0#2#1", "0#2#2", "0/back#1", "0/back#2")
    assert list(result.changes.values()) == ["kept", "kept", "added", "kept", "kept"]
    original_path = tmp_path / "original.csv"
    sw.write_flows(make_flows(("ab", 150)), original_path)
    for path in edited_path, original_path, tmp_path / "second/flows.csv":
        assert sw.verify(tmp_path / "second", path).holds

    joined = sw.grooming_problem(line, [edited_path, original_path], existing=tmp_path / "first")
    assert np.sum(joined.flows.gbps, axis=0).tolist() == [380, 300]
    assert len(joined) == 5


@pytest.mark.parametrize(("dedicated", "expected_parts"), [(False, [400, 100]), (True, [500])])
def test_large_problem_splits_off_remainders_unless_dedicated(dedicated, expected_parts):
    modes = NEAR_400, FAR_600
    parts = list_parts(LINE, make_flows(*[("ab", 500)] * 20), modes, dedicated=dedicated)
    assert parts == expected_parts * 20


def test_note_gives_the_reason_for_splitting():
    def get_note(gbps, **options):
        return sw.grooming_problem(LINE, make_flows(("ad", gbps)), modes=MODES, **options).flows.notes[-1]

    unsplit = sw.groom(LINE, make_flows(("ad", 200)), modes=MODES)
    split = sw.groom(LINE, make_flows(("ad", 400)), modes=MODES)
    assert get_note(400) == "split 1 flow into 2 parts, because that costs less"
    assert get_note(1_000) == "split 1 flow that no one lightpath could carry into 5 parts"
    assert get_note(300, existing=split).endswith("to retain the parts in the existing plan")
    assert get_note(300, existing=unsplit).endswith(
        "because the demand exceeds the existing route's capacity"
    )
