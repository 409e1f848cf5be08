"""Drains, failures, pre-emption and network changes on a controller with 2,000 slices and 2,000 flows.

Run `python benchmarks/operations.py [links|lightpaths]`. The network is germany50, and solvers and periods
are the controller's defaults. Times are CPU times, and include verification, the response and the commit.
"""

import sys
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

import orjson
import topohub

import slicewave as sw
from slicewave.core.garbage_collection import tune_garbage_collection
from slicewave.service.controller import Controller
from slicewave.service.setup import configure

COUNT = 2_000  # of slices, and of flows
PROTECTED_FRACTION = 0.2
PREEMPTION_COUNT = 20


def open_controller(transport, state_path):
    """Return a controller on a germany50 whose capacities the generated traffic fills about halfway."""
    graph = topohub.get("sndlib/germany50", use_names=True)
    nodes = tuple(sw.Node(node["id"], {"cpu": 700}) for node in graph["nodes"])
    links = tuple(
        sw.Link(str(index), edge["source"], edge["target"], 550, edge["dist"])
        for index, edge in enumerate(graph["edges"])
    )
    topology = sw.Topology(nodes, links, wavelengths=40, wavelength_gbps=100)
    return Controller(configure(topology, transport=transport), state_path)


def draw_slice(random, node_ids):
    """Return a chain of three or four functions, of which the first is pinned."""
    functions = [{"id": f"f{index}", "cpu": random.randint(1, 4)} for index in range(random.randint(3, 4))]
    functions[0]["hosts"] = [random.choice(node_ids)]
    is_protected = random.random() < PROTECTED_FRACTION
    links = [
        {
            "source": f"f{index}",
            "target": f"f{index + 1}",
            "bandwidth": random.randint(1, 5),
            "protected": is_protected,
        }
        for index in range(len(functions) - 1)
    ]
    return {"nodes": functions, "links": links}


def draw_flow(random, node_ids):
    source, target = random.sample(node_ids, 2)
    is_protected = random.random() < PROTECTED_FRACTION
    return {"source": source, "target": target, "gbps": random.randint(5, 35), "protected": is_protected}


def admit_request(controller, kind, id, body, dry_run=False):
    request = controller.get_manager(kind).parse_request(id, body)
    return controller.admit(kind, request, orjson.dumps(body), dry_run)


def fill_network(controller):
    random = Random(0)
    node_ids = list(controller.setup.topology.node_index)
    changes = []
    for index in range(COUNT):
        changes += admit_request(controller, "slice", str(index), draw_slice(random, node_ids)).changes
        changes += admit_request(controller, "flow", str(index), draw_flow(random, node_ids)).changes
    controller.store.write(changes)


def measure_operation(controller, operation, *arguments):
    """Run and commit an operation of `controller`. Return its CPU time and its response."""
    start = process_time()
    result = operation(*arguments)
    if result.changes:
        controller.store.write(result.changes)
    controller.evict_cached_entries()
    return process_time() - start, orjson.loads(result.body)


def print_times(label, seconds):
    print(f"  {label}: median {median(seconds):.3f} s, at most {max(seconds):.3f} s")


def count_unprotected(state):
    return len(state.unprotected_flow_ids) + len(state.compute.unprotected_slice_ids)


def measure_drains(controller):
    """Preview the failure and the drain of each site in turn, and then start and end its drain."""
    state = controller.state
    counts = len(state.compute.slices), len(state.list_flow_ids())
    operations = {
        "failure, dry run": (controller.set_failed, True, True),
        "drain, dry run": (controller.set_drained, True, True),
        "drain": (controller.set_drained, True, False),
        "end of a drain": (controller.set_drained, False, False),
    }
    seconds_by_label = {label: [] for label in operations}
    moved_count = 0
    unmoved_count = 0
    for node_id in state.topology.node_index:
        for label, (operation, *flags) in operations.items():
            seconds, response = measure_operation(controller, operation, "node", node_id, *flags)
            seconds_by_label[label].append(seconds)
            if label == "drain":
                moved_count += len(response["slices"]["moved"]) + len(response["flows"]["moved"])
                unmoved_count += sum(
                    not item["reason"].endswith("is drained") for item in response["remaining"]
                )
    assert counts == (len(state.compute.slices), len(state.list_flow_ids()))
    for label, seconds in seconds_by_label.items():
        print_times(label, seconds)
    print(
        f"  moves: {moved_count:,}; remained without an endpoint or a pinned function there: {unmoved_count}"
    )
    print(f"  without a backup afterwards: {count_unprotected(state)}")


def measure_preemptions(controller):
    """Offer slices and flows of a higher priority that do not fit, and roll each back."""
    random = Random(1)
    state = controller.state
    node_ids = list(state.topology.node_index)
    rights = {"priority": 1, "preempt": True}
    seconds_by_kind = {"slice": [], "flow": []}

    def measure_request(kind, body):
        start = process_time()
        admit_request(controller, kind, "urgent", body | rights)
        seconds_by_kind[kind].append(process_time() - start)

    for node_id in random.sample(node_ids, PREEMPTION_COUNT):
        with controller.transaction(dry_run=True):
            body = draw_slice(random, [node_id])
            body["nodes"][0]["cpu"] = (
                state.compute.substrate.node_free.item(node_ids.index(node_id), 0) / 10**6 + 6
            )
            measure_request("slice", body)
            body = draw_flow(random, node_ids) | {"gbps": 100, "protected": False}
            while admit_request(controller, "flow", f"fill {random.random()}", body).status == 201:
                pass
            measure_request("flow", body)
    for kind, seconds in seconds_by_kind.items():
        print_times(f"a {kind} that pre-empts", seconds)


def measure_network_change(controller):
    source, target, *_ = controller.setup.topology.node_index
    new_link = {"id": "new", "source": source, "target": target, "bandwidth": 550, "length_km": 500}
    seconds, _ = measure_operation(controller, controller.change_network, {"links": [new_link]})
    print(f"  adding a link: {seconds:.3f} s")


def run_benchmark(controller):
    state = controller.state
    cpu_utilisation, bandwidth_utilisation = state.compute.compute_utilisation()
    spectrum_utilisation = state.optical.wavelength_links / state.optical.spectrum.owner.size
    print(
        f"{state.transport}: {len(state.compute.slices):,} slices, {len(state.list_flow_ids()):,} flows, "
        f"{count_unprotected(state)} without a backup; CPU {cpu_utilisation:.0%}, "
        f"bandwidth {bandwidth_utilisation:.0%}, spectrum {spectrum_utilisation:.0%}"
    )
    controller.set_drained("node", state.topology.nodes[0].id, True, dry_run=True)  # loads the kernels
    measure_preemptions(controller)
    measure_drains(controller)
    measure_network_change(controller)


if __name__ == "__main__":
    tune_garbage_collection()  # as `slicewave serve` does
    for transport in sys.argv[1:] or ("links", "lightpaths"):
        with TemporaryDirectory() as directory:
            controller = open_controller(transport, Path(directory, "state.db"))
            fill_network(controller)
            run_benchmark(controller)
            controller.store.close()
