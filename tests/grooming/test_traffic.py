"""Joining days of traffic, splitting flows at one line rate, and generating tidal traffic."""

from dataclasses import replace

import numpy as np
import pytest

from slicewave import InputError, Problem
from slicewave.grooming.traffic.preprocessing import join_days
from slicewave.grooming.traffic.splitting import FlowSplitter, split_flows
from slicewave.grooming.traffic.tidal import Tidal
from slicewave.quantities import UNIT, array_units_up
from tests.grooming.factories import make_flows, make_network

LINE = make_network("ab bc")


def compute_splits(flows, capacity):
    return FlowSplitter(Problem(make_network("ab bc", gbps=capacity / UNIT), flows)).build_problem().splits


def test_days_are_joined_by_id_with_zero_fill_and_lowest_latency_bound():
    monday = replace(make_flows(("ab", 1, 2), ("ac", 3, 4), bounds=[500, 300]), origin="week/monday.csv")
    tuesday = replace(
        make_flows(("cb", 5), ("ac", 6), bounds=[np.inf, 400]), ids=("x", "1"), origin="tuesday.csv"
    )
    week = join_days(LINE, [monday, tuesday])
    assert (week.ids, week.sources) == (("0", "1", "x"), ("a", "a", "c"))
    assert week.gbps.tolist() == [[1, 2, 0], [3, 4, 6], [0, 0, 5]]
    assert week.max_latency_us.tolist() == [500, 300, np.inf]
    assert week.periods == ("monday p0", "monday p1", "tuesday p0")


def test_conflicting_endpoints_are_rejected_with_both_locations():
    days = [replace(make_flows((pair, 1)), origin=f"{pair}.csv", rows=(2,)) for pair in ("ab", "ac")]
    with pytest.raises(InputError, match=r'ac.csv, row 2: flow "0" has different endpoints in ab.csv, row 2'):
        join_days(LINE, days)


def test_large_flow_splits_into_full_wavelengths_and_remainder():
    flows = replace(make_flows(("ab", 25, 5), ("ac", 10, 1)), ids=("x", "x#1"))
    parts = split_flows(flows, compute_splits(flows, 10 * UNIT))
    assert parts.ids == ("x##1", "x##2", "x##3", "x#1")
    assert parts.gbps.tolist() == [[10, 2], [10, 2], [5, 1], [10, 1]]


@pytest.mark.parametrize("seed", range(10))
def test_parts_fit_capacity_and_sum_exactly(seed):
    rng = np.random.default_rng(seed)
    flows = make_flows(("ab", 2400, 2399.999999, *rng.uniform(0, 2400, 20).round(6)))
    capacity = 800 * UNIT if seed == 0 else int(rng.integers(100 * UNIT, 800 * UNIT))
    units = array_units_up(split_flows(flows, compute_splits(flows, capacity)).gbps)
    assert units.max() <= capacity
    assert units.sum(axis=0).tolist() == array_units_up(flows.gbps)[0].tolist()


def test_error_for_too_many_parts_suggests_unit_option():
    with pytest.raises(InputError, match="--unit"):
        compute_splits(make_flows(("ab", 4e10)), 10 * UNIT)


def test_tidal_flows_are_paired_and_mostly_peak_in_afternoon():
    flows = Tidal(flows=2_000).generate(LINE, seed=1)
    assert flows.sources[::2] == flows.targets[1::2] != flows.targets[::2]
    assert (flows.gbps[::2] == flows.gbps[1::2]).all()
    assert 0.6 <= flows.gbps.max(axis=1).min() < flows.gbps.max() <= 1.2
    assert 0.75 < np.isin(flows.gbps.argmax(axis=1), range(12, 20)).mean() < 0.92


def test_another_day_has_same_flows_and_different_demands():
    first_day, repeated_day, second_day = (
        Tidal(flows=7).generate(LINE, seed=1, day=day) for day in (0, 0, 1)
    )
    assert len(first_day) == 7
    assert first_day.ids == second_day.ids
    assert first_day.sources == second_day.sources
    assert first_day.targets == second_day.targets
    assert first_day.gbps.tolist() == repeated_day.gbps.tolist() != second_day.gbps.tolist()
