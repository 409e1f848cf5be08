"""Fragmentation and blocking by node pair, in a routing run and in its saved files."""

import json

import numpy as np
import pytest

import slicewave as sw
from tests.grooming.factories import make_network
from tests.simulation.test_routing_runs import RWA_RULES, make_trace, read_decisions


def test_fragmentation_is_averaged_over_time_and_fibres():
    """From time 2 to 8, slot 1 of a-b divides its three free slots into blocks of one and two."""
    flows = make_trace(("ab", 0, 2, 1), ("ab", 0, 8, 1), ("bc", 10, 1, 1))
    run = sw.route(make_network("ab bc", 4), flows, "ksp-ff", **RWA_RULES)
    assert run.fragmentation == pytest.approx(0.6 * (1 - 2 / 3) / 2, abs=0.002)


def test_fragmentation_of_a_long_run_matches_exact_integral(tmp_path):
    traffic = sw.Poisson(erlang=24, gbps=1, count=2_000, warmup=100)
    problem = sw.routing_problem(make_network("ab", 30), traffic, **RWA_RULES)
    run = sw.route(problem, solver="ksp-ff", out=tmp_path)
    (arrivals,) = problem.trace()
    changes = []
    for decision, start, lifetime in zip(
        read_decisions(tmp_path), arrivals.arrival, arrivals.lifetime, strict=True
    ):
        for lightpath in decision.get("lightpaths", ()):
            changes += [(start, lightpath["wavelength"]), (start + lifetime, lightpath["wavelength"])]
    changes.sort()
    durations = np.diff(np.clip([time for time, _ in changes], arrivals.arrival[100], arrivals.arrival[-1]))
    is_free = np.ones(30, bool)
    values = []
    for _, slot in changes[:-1]:
        is_free[slot] ^= True
        block_sizes = np.diff([-1, *np.flatnonzero(~is_free), 30]) - 1
        values.append(1 - block_sizes.max() / is_free.sum() if is_free.any() else 0)
    assert run.fragmentation == pytest.approx(np.average(values, weights=durations), abs=0.03)


@pytest.fixture
def saved_run(tmp_path):
    """Each direction of the link carries one flow, and the first flow is the warm-up."""
    flows = make_trace(*((ends, 0, 1, 1) for ends in ("ab", "ab", "ba", "ba", "ba", "bc")))
    return sw.route(
        make_network("ab bc", 1), flows, "ksp-ff", one_way=True, warmup=1, out=tmp_path, **RWA_RULES
    )


def test_blocking_by_pair_is_saved_and_verified(saved_run, tmp_path):
    expected = [(("a", "b"), (1, 1, 1)), (("b", "a"), (3, 2, 2 / 3)), (("b", "c"), (1, 0, 0))]
    assert list(saved_run.pair_blocking.items()) == expected
    assert ("worst node pair", "a to b, 100.0% blocked (1 of 1 flow)") in saved_run.rows()
    assert sw.verify(tmp_path).max_pair_blocking == 1
    path = tmp_path / "pairs.csv"
    path.write_text(path.read_text().replace("b,a,3,2", "b,a,3,1"))
    with pytest.raises(sw.VerificationError, match='row 3, column "blocked"'):
        sw.verify(tmp_path)


def test_run_that_was_saved_without_these_metrics_gains_them(saved_run, tmp_path):
    summary = json.loads((tmp_path / "summary.json").read_text())
    del summary["fragmentation"], summary["max_pair_blocking"]
    summary["files"].remove("pairs.csv")
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    (tmp_path / "pairs.csv").unlink()
    assert sw.read_routing(tmp_path).pair_blocking == saved_run.pair_blocking
