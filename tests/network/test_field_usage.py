"""Property: each field that a topology reader accepts either changes a job's result or is reported as unused.

Each field in turn gets a value that no job could honour without changing its result.
"""

import json
import random

import numpy as np
import pytest

import slicewave as sw
from slicewave.api.placement import placement_problem
from slicewave.formats.networks.attribute_aliases import LINK_ALIASES, NODE_ALIASES, RESOURCE_ALIASES
from slicewave.network.field_usage import DESCRIPTIVE_FIELDS
from tests.service.factories import open_client

RESTRICTIVE_VALUES = {
    ("nodes", "cpu"): 0,
    ("nodes", "tags"): ["core"],
    ("nodes", "transceivers"): 0,
    ("nodes", "price"): 7,
    ("nodes", "active_cost"): 7,
    ("nodes", "router"): "no",
    ("nodes", "roadm"): "no",
    ("nodes", "add_drop_banks"): 1,
    ("nodes", "idle_watts"): 300,
    ("links", "bandwidth"): 0,
    ("links", "length_km"): 5_000,
    ("links", "latency_ms"): 50,
    ("links", "wavelengths"): 0,
    ("links", "wavelength_gbps"): 10,
    ("links", "reserved"): "0-1",
    ("links", "srlg"): "duct",
    ("links", "price"): 7,
    ("links", "loss_db"): 90,
    ("links", "loss_db_per_km"): 0.9,
    ("links", "fibre_type"): "NZDF",
}
FUNCTIONS = [{"id": "x", "cpu": 1, "hosts": ["A"]}, {"id": "y", "cpu": 1, "hosts": ["edge"]}]
VIRTUAL_LINK = {"source": "x", "target": "y", "bandwidth": 1, "max_latency_ms": 5}
SLICES = [{"nodes": FUNCTIONS, "links": [VIRTUAL_LINK | {"protected": flag}]} for flag in (False, True)]
FLOW = {"source": "A", "target": "B", "gbps": 50, "max_latency_us": 5_000}


def write_network(directory, changes):
    """Write a triangle and a spur B - D, with the values of `changes`.

    Without any, the jobs use node B and link A - B, and a lightpath from C to D bypasses B.
    """
    nodes = [{"id": "A", "cpu": 10}, {"id": "B", "cpu": 10, "tags": ["edge"]}]
    nodes.append({"id": "C", "cpu": 10, "tags": ["edge"], "price": 2})
    nodes.append({"id": "D", "cpu": 10})
    link = {"bandwidth": 10, "length_km": 100, "wavelengths": 2, "wavelength_gbps": 100}
    links = [{"source": source, "target": target, **link} for source, target in ("AB", "AC", "CB", "BD")]
    for kind, field in changes:
        records = nodes[1:2] if kind == "nodes" else links[:1] if field == "price" else links
        for record in records:
            record[field] = RESTRICTIVE_VALUES[kind, field]
    document = {"graph": {"wavelengths": 2}, "nodes": nodes, "links": links}
    path = directory / "network.json"
    path.write_text(json.dumps(document))
    return path


def run_place(path):
    requests = [
        sw.Request.from_dict({"id": index, "arrival": 0, **body}) for index, body in enumerate(SLICES)
    ]
    problem = placement_problem(path, requests)
    run = sw.place(problem)
    return (run.acceptance, run.cost), problem.topology.notes


def run_groom(path):
    flows = path.with_name("flows.csv")
    flows.write_text("source,target,gbps,max_latency_us\nA,B,50,5000\nC,D,100,5000\n")
    # The fewest wavelength-links end several lightpaths at B, and the fewest lightpaths bypass it.
    objectives = ("wavelength-links", "wavelength-links=1,lightpaths=1")
    options = {"protect": True, "bound": "none", "effort": 0.1}
    results = [sw.groom(path, flows, objective=objective, **options) for objective in objectives]
    return [result.plan for result in results], results[0].notes


def run_route(path):
    trace = path.with_name("trace.csv")
    pairs = ("A,B", "C,D", "C,B", "D,B")
    rows = [f"{pair},0,1,100,5000\n" for pair in pairs]
    trace.write_text("source,target,arrival,lifetime,gbps,max_latency_us\n" + "".join(rows))
    run = sw.route(path, trace, max_chain=1)
    return run.blocked_pairs, run.notes


def run_serve(path):
    state = path.with_name("state.db")
    with open_client(state, path, periods=1) as client:
        replies = [client.put(f"/v1/slices/{index}", json=body) for index, body in enumerate(SLICES)]
        replies.append(client.put("/v1/flows/f", json=FLOW | {"protected": True}))
        replies.append(client.put("/v1/flows/g", json=FLOW | {"source": "C", "target": "D", "gbps": 100}))
        notes = client.controller.setup.topology.notes
    for file in state.parent.glob("state.db*"):
        file.unlink()
    return [reply.json() for reply in replies], notes


def is_reported(notes, kind, field):
    return any(note.startswith(kind[:-1]) and "this job" in note and f'"{field}"' in note for note in notes)


def test_every_field_has_a_restrictive_value():
    """The readers themselves apply or convert the fields that are subtracted here."""
    node_fields = {*sw.Node._fields, *NODE_ALIASES.aliases_by_field} - {
        "resources",
        "attributes",
        *RESOURCE_ALIASES,
        "unread",
    }
    node_fields -= {"longitude", "latitude", "pos", "x", "y", "group", "internal", "hyperedge"}
    link_fields = {*sw.Link._fields, *LINK_ALIASES.aliases_by_field} - {"status", "unread"}
    expected = {("nodes", field) for field in node_fields - DESCRIPTIVE_FIELDS}
    expected |= {("links", field) for field in link_fields - DESCRIPTIVE_FIELDS}
    assert expected <= RESTRICTIVE_VALUES.keys()


@pytest.mark.parametrize("run_job", [run_place, run_groom, run_route, run_serve])
def test_field_constrains_the_job_or_is_reported(tmp_path, run_job):
    baseline, _ = run_job(write_network(tmp_path, []))
    unused = []
    for change in RESTRICTIVE_VALUES:
        result, notes = run_job(write_network(tmp_path, [change]))
        assert is_reported(notes, *change) == (result == baseline), change
        if result == baseline:
            unused.append(change)
    for seed in range(3):
        changes = random.Random(seed).sample(unused, 2)
        result, notes = run_job(write_network(tmp_path, changes))
        assert result == baseline, changes
        assert all(is_reported(notes, *change) for change in changes), changes


def test_line_rate_is_reported_where_modes_replace_it(tmp_path):
    flows = sw.Flows(("f",), ("A",), ("B",), np.array([[50.0]]))
    problem = sw.grooming_problem(
        write_network(tmp_path, []), flows, modes=[{"name": "m", "gbps": 100, "cost": 1}]
    )
    assert is_reported(problem.topology.notes, "links", "wavelength_gbps")
