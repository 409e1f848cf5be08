import math

import numpy as np
import pytest

import slicewave as sw
from slicewave.learning.priced.evolution import INITIAL_WEIGHTS, EvolutionSettings, EvolutionTrainer
from slicewave.learning.priced.prices import (
    CONVEX_WEIGHTS,
    PriceContext,
    PriceWeights,
    compute_revenue_and_price,
)
from slicewave.learning.priced.solver import PricedSearch, PricedSettings
from tests.placement.factories import make_request, make_topology

LINE = make_topology(dict.fromkeys("abc", 10), [("a", "b", 10), ("b", "c", 10)])


def make_end_to_end_request(request_id, cpu, bandwidth):
    """Return a request for two linked functions, which are pinned to the nodes a and c."""
    return make_request(request_id, {"f": cpu, "g": cpu}, [("f", "g", bandwidth)], {"f": ("a",), "g": ("c",)})


def test_convex_prices_match_worked_example():
    state = sw.PlacementState(LINE)
    request = make_end_to_end_request(0, cpu=4, bandwidth=2)
    context = PriceContext.from_state(state).with_load(0.4, 0.8)
    weights = PriceWeights.from_vector(CONVEX_WEIGHTS)
    placement = state.route(request, [0, 2])
    revenue, price = compute_revenue_and_price(
        state.substrate, state.get_demand(request), context, weights, placement
    )
    resource_price = 0.4 * (40 / 3) * math.exp(-5 - 1) / 0.8**2  # 4 of 10 CPU; 8 remain with half reserved
    bandwidth_price = 2 * math.exp(-5 - 1) / 0.9**2
    hop_price = 2 * 2 * math.exp(-1.2) * 0.8 / 0.4
    expected_price = hop_price + 2 * (resource_price + bandwidth_price)
    assert [revenue / 1e6, price / 1e6] == pytest.approx([10, expected_price], rel=1e-4)


@pytest.mark.parametrize(
    ("used_bandwidth", "refuse", "is_accepted"), [(0, True, True), (9, True, False), (9, False, True)]
)
def test_unprofitable_request_is_rejected_only_under_load(used_bandwidth, refuse, is_accepted):
    trace = [make_end_to_end_request(0, 0, used_bandwidth), make_end_to_end_request(1, 0, 1)]
    run = sw.place(LINE, trace, solver="priced-search", settings={"prices": "convex", "refuse": refuse})
    assert [decision["accepted"] for decision in run.decisions] == [True, is_accepted]
    assert run.rejections == ({} if is_accepted else {"refused": 1})


def test_shipped_prices_accept_all_at_light_load_and_support_constraints():
    assert sw.place("bteurope", solver="priced-search", count=200).acceptance == 1
    assert sw.place("5g", solver="priced-search", count=100).acceptance > 0.8


def test_evolution_learns_to_reserve_scarce_link_for_profitable_requests():
    """Ten requests with a revenue of 1 could fill the links. Ten later ones have a revenue of 9."""
    topology = make_topology(dict.fromkeys("abc", 1000), [("a", "b", 10), ("b", "c", 10)])
    trace = [make_end_to_end_request(index, 0 if index < 10 else 4, 1) for index in range(20)]
    settings = EvolutionSettings(pairs=4, learning_rate=0.1)
    trainer = EvolutionTrainer(settings, lambda _: (topology, trace), 10**6, seed=0)
    for _ in range(40):
        trainer.train_round()

    def measure_revenue(weights):
        run = sw.place(topology, trace, solver=PricedSearch(PricedSettings(), 0, weights))
        return run.history["accepted"] @ np.repeat([1, 9], 10)

    max_revenue = 3 * 1 + 7 * 9  # no price applies until the load exceeds 25%
    assert measure_revenue(trainer.export_model().tensors["weights"]) == max_revenue
    assert measure_revenue(INITIAL_WEIGHTS) < max_revenue


def test_resumed_training_equals_uninterrupted_training(tmp_path):
    def train_model(name, count):
        options = {"changes": {"requests.count": 20, "requests.mean_gap": 0.1}, "settings": {"pairs": 2}}
        sw.train("priced-search", "bteurope", out=tmp_path / name, count=count, resume=True, **options)
        return (tmp_path / name / "model.safetensors").read_bytes()

    halfway_model = train_model("resumed", 160)
    assert train_model("resumed", 320) == train_model("uninterrupted", 320) != halfway_model
    run = sw.place(
        "bteurope", solver="priced-search", settings={"model": tmp_path / "uninterrupted"}, count=10
    )
    assert run.acceptance == 1
