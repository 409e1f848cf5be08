"""Adding a mode or lowering a demand never raises the cost of a tiny plan."""

from dataclasses import replace
from itertools import count
from random import Random

import pytest

from tests.properties.instances import draw_instance, groom_instance, scale_flows

SEEDS = range(10)
MAX_FLOW_COUNT = 1  # before mirroring and splitting


def draw_priced_instance(seed):
    """Return an instance with a catalogue, enough spectrum, and no existing plan."""
    instances = (draw_instance(1_000 * seed + offset, MAX_FLOW_COUNT) for offset in count(300))
    instance = next(instance for instance in instances if instance.modes)
    return replace(instance, options=instance.options | {"wavelengths": 96, "bound": "none"}, existing=None)


def list_defects(result):
    """Return the unsplit ids of the flows that are blocked, unprotected or on a detour."""
    defects = result.blocked, result.plan.unprotected, result.detours
    return [{flow_id.partition("#")[0] for flow_id in flow_ids} for flow_ids in defects]


def assert_no_worse(result, reference):
    """Assert that `result` costs at most as much as `reference`, unless it has fewer defects."""
    if list_defects(result) == list_defects(reference):
        assert result.cost <= reference.cost
    else:
        assert list(map(len, list_defects(result))) < list(map(len, list_defects(reference)))


@pytest.mark.parametrize("seed", SEEDS)
def test_lowering_a_demand_never_raises_the_cost(seed, tmp_path):
    instance = draw_priced_instance(seed)
    lowered_flows = scale_flows(instance.flows[:1], Random(seed).uniform(0.5, 1)) + instance.flows[1:]
    reference = groom_instance(instance, tmp_path / "reference")
    result = groom_instance(replace(instance, flows=lowered_flows), tmp_path / "lowered")
    assert_no_worse(result, reference)


@pytest.mark.parametrize("seed", SEEDS)
def test_adding_a_mode_never_raises_the_cost(seed, tmp_path):
    instance = draw_priced_instance(seed)
    *modes, added_mode = instance.modes
    reference = groom_instance(replace(instance, modes=modes), tmp_path / "reference")
    result = groom_instance(instance, tmp_path / "added")
    # A flow is never split below the rate that is cheapest per Gbps, which the added mode may raise.
    unsplit_peaks = [max(flow.gbps) for flow in result.flows if flow.id in reference.splits]
    is_exempt = any(peak <= added_mode["gbps"] for peak in unsplit_peaks) and any(
        lightpath.mode == added_mode["name"] for lightpath in result.lightpaths
    )
    if not is_exempt:
        assert_no_worse(result, reference)
