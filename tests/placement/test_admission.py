"""Resizing, migration, and the protection of scarce hosts."""

from dataclasses import replace
from itertools import product
from random import Random

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave.placement.verification.verifier import Verifier
from tests.placement.factories import (
    brute_force_min_cost,
    make_random_request,
    make_random_topology,
    make_request,
    make_topology,
)

LINE = make_topology(dict.fromkeys("abc", 10), [("a", "b", 10), ("b", "c", 10)])
FG_LINK = [("f", "g", 1)]


def list_hosts(run):
    return [decision.get("hosts") for decision in run.decisions]


def test_resize_that_fits_keeps_hosts_and_ends_old_size():
    # Revenue 13 and cost 14, and then revenue 19 and cost 20.
    old = make_request(0, {"f": 6, "g": 6}, FG_LINK, {"f": ("a",), "g": ("c",)}, lifetime=10)
    new = make_request(1, {"f": 9, "g": 9}, FG_LINK, arrival=4, lifetime=10, replaces=0)
    run = sw.place(LINE, [old, new])
    assert list_hosts(run) == [{"f": "a", "g": "c"}] * 2
    assert (run.resized, run.revenue_share, run.decisions[1]["moved_functions"]) == (1, 1, [])
    assert run.lifetime_r2c == pytest.approx((13 * 4 + 19 * 10) / (14 * 4 + 20 * 10))


def test_rejected_resize_keeps_old_size_and_any_earlier_id_names_the_slice(tmp_path):
    trace = [
        make_request("v1", {"f": 6}),
        make_request("v2", {"f": 11}, replaces="v1"),
        make_request("other", {"f": 5}),
        make_request("v3", {"f": 7}, replaces="v2"),
        make_request("v4", {"f": 10}, replaces="v1"),
    ]
    run = sw.place(make_topology({"a": 10}, []), trace, out=tmp_path)
    assert [decision["accepted"] for decision in run.decisions] == [True, False, False, True, True]
    assert [decision["replaces"] for decision in run.decisions[3:]] == ["v1", "v3"]
    assert sw.verify(tmp_path).resized == 2


@pytest.mark.parametrize("solver", ["search", "exact"])
def test_resize_migrates_as_few_functions_as_brute_force(solver):
    observed_counts = set()
    for seed in range(120):
        random = Random(seed)
        topology = make_random_topology(random, 4, 7)
        old = make_random_request(random, topology)
        resized_functions = [
            function._replace(resources={"cpu": random.randint(3, 9) / 10}, hosts=None)
            for function in old.functions
        ]
        new = replace(old, id=1, functions=resized_functions, replaces=0)
        old_hosts, new_hosts = list_hosts(sw.place(topology, [old, new], solver=solver))
        if old_hosts is None:
            continue
        feasible_counts = []
        for keeps_hosts in product([False, True], repeat=len(resized_functions)):
            pinned_functions = [
                function._replace(hosts=(old_hosts[function.id],) if keeps_host else None)
                for function, keeps_host in zip(resized_functions, keeps_hosts, strict=True)
            ]
            if brute_force_min_cost(topology, replace(new, functions=pinned_functions)) is not None:
                feasible_counts.append(keeps_hosts.count(False))
        migration_count = (
            None if new_hosts is None else sum(old_hosts[id] != new_hosts[id] for id in old_hosts)
        )
        assert migration_count == min(feasible_counts, default=None)
        observed_counts.add(migration_count)
    assert observed_counts >= {None, 0, 1, 2}


def test_resize_on_large_network_keeps_hosts():
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(20, 20))
    topology = sw.Topology.from_networkx(graph).with_capacities(cpu=10, bandwidth=10)
    new = make_request(1, {"f": 2, "g": 2}, FG_LINK, replaces=0)
    for target_host in ("1", "399"):
        old = make_request(0, {"f": 1, "g": 1}, FG_LINK, {"f": ("0",), "g": (target_host,)})
        assert list_hosts(sw.place(topology, [old, new]))[1] == {"f": "0", "g": target_host}


class FirstFit:
    def place(self, state, request):
        feasible_hosts = state.hosts_for(request, 0)
        return state.route(request, feasible_hosts[:1]) if feasible_hosts else state.reject(request)


@pytest.mark.parametrize(("max_moves", "moved"), [(0, None), (1, None), (2, [0, 1]), (50, [0, 1])])
def test_only_blocking_slices_migrate(max_moves, moved, tmp_path):
    trace = [make_request(id, {"f": 5}) for id in range(3)]
    trace.append(make_request(3, {"f": 10}, hosts={"f": ("a",)}))
    run = sw.place(LINE, trace, solver=FirstFit, max_moves=max_moves, out=tmp_path)
    last_decision = run.decisions[-1]
    assert (
        sorted(decision["id"] for decision in last_decision["moved"]) if last_decision["accepted"] else None
    ) == moved
    assert sw.verify(tmp_path).moved == len(moved or ())
    assert sw.write_report(tmp_path).is_file()


def test_no_slice_migrates_unless_all_displaced_slices_fit():
    trace = [make_request(id, {"f": 6}) for id in range(4)] + [make_request(4, {"f": 4}, hosts={"f": ("a",)})]
    run = sw.place(LINE, trace, max_moves=3)
    assert ([decision["accepted"] for decision in run.decisions], run.moved) == (
        [True] * 3 + [False, True],
        0,
    )


def test_migration_raises_revenue_where_hubs_are_scarce():
    def compute_mean_revenue_share(max_moves):
        changes = {
            "requests.mean_gap": 62.5,
            "topology": {"source": "topozoo/Geant2012"},
            "max_moves": max_moves,
        }
        return np.mean(
            [sw.place("wx100", changes=changes, seed=seed, count=250).revenue_share for seed in range(3)]
        )

    assert compute_mean_revenue_share(2) > compute_mean_revenue_share(0) + 0.02


def test_verifier_checks_migrations_and_failed_check_changes_nothing():
    def make_decision(id, node, **fields):
        return {"id": id, "accepted": True, "hosts": {"f": node}, "paths": [], **fields}

    for max_moves, moved, message in [
        (0, make_decision(0, "b"), "exceeding max_moves=0"),
        (1, make_decision(0, "a"), "over capacity"),
        (1, make_decision(9, "b"), "not running"),
    ]:
        verifier = Verifier(LINE, max_moves)
        verifier.check_arrival(make_request(0, {"f": 6}), make_decision(0, "a"))
        before = dict(verifier.residual)
        with pytest.raises(sw.VerificationError, match=message):
            verifier.check_arrival(make_request(1, {"f": 6}), make_decision(1, "a", moved=[moved]))
        assert (verifier.residual, list(verifier.running)) == (before, ["0"])


def test_scarcity_penalty_leaves_host_to_pinned_functions():
    topology = make_topology({"edge": 10, "core": 100}, [("edge", "core", 100)])
    pinned = [make_request(id, {"f": 2}, hosts={"f": ("edge",)}) for id in range(5)]
    mixed = make_request("m", {"f": 0, "g": 4}, FG_LINK, {"f": ("edge",)}, share_nodes=True)
    trace = [*pinned[:3], mixed, *pinned[3:]]
    assert [sw.place(topology, trace, settings={"guard": guard}).accepted for guard in (0, 1)] == [4, 6]
    assert list_hosts(sw.place(topology, [mixed])) == [{"f": "edge", "g": "edge"}]


@pytest.mark.parametrize("scenario", ["5g", "5g-chains"])
def test_search_earns_more_than_grc_under_load_and_starves_no_class(scenario):
    search, priced, grc = (
        sw.place(scenario, changes={"requests.mean_gap": 0.5}, solver=solver, count=1000)
        for solver in ("search", "priced-search", "grc")
    )
    assert priced.revenue_share >= search.revenue_share - 0.005 > grc.revenue_share
    assert min(metrics["acceptance"] for metrics in search.classes.values()) > 0.4
