"""The check that requests and links state their bandwidths in comparable units."""

import json

import pytest

import slicewave as sw


def load_bandwidths(write_file, header, capacity, demands, **options):
    """Return the link's capacity and each request's bandwidth, as a placement would compare them."""
    links = write_file("l.csv", f"source,target,{header}\nA,B,{capacity}\n")
    functions = [{"id": name, "cpu": 1} for name in "ab"]
    records = [
        {"id": index, "nodes": functions, "links": [{"source": "a", "target": "b", "bandwidth": demand}]}
        for index, demand in enumerate(demands)
    ]
    requests = write_file("r.jsonl", "\n".join(map(json.dumps, records)))
    problem = sw.placement_problem(links, requests, cpu=8, **options)
    return problem.topology.links[0].bandwidth, [request.links[0].bandwidth for request in problem.trace(0)]


@pytest.mark.parametrize(
    ("header", "capacity", "demands", "location"),
    [
        ("bandwidth", 1000, ["500 Mbps", "250 Mbps"], "line 1"),
        ("capacity", 1000, ["500 Mbps", "250 Mbps"], "line 1"),
        ("capacity_mbps", 1000, [500, 250], "line 1"),
        ("bandwidth", "1000 Mbps", [500, 250], "line 1"),
        ("capacity_gbps", 1, ["500 Mbps", 250], "line 2"),
        ("capacity_gbps", 1, [500, "250 Mbps"], "line 2"),
    ],
)
def test_mixed_units_are_rejected_and_the_remedy_works(write_file, header, capacity, demands, location):
    with pytest.raises(sw.InputError, match=f"r.jsonl, {location}: .*unit") as error:
        load_bandwidths(write_file, header, capacity, demands)
    columns = dict([str(error.value).rpartition("--column ")[2].split("=")])
    assert load_bandwidths(write_file, header, capacity, demands, columns=columns) == (1, [0.5, 0.25])


@pytest.mark.parametrize(
    ("header", "capacity", "demands", "expected"),
    [
        ("bandwidth", 1000, [500], (1000, [500])),
        ("capacity_gbps", 10, [2], (10, [2])),
        ("capacity_mbps", 1000, ["500 Mbps", 0], (1, [0.5, 0])),
    ],
)
def test_comparable_units_are_accepted(write_file, header, capacity, demands, expected):
    assert load_bandwidths(write_file, header, capacity, demands) == expected
