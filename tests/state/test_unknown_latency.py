"""Slices on lightpaths, in a network where some links have no length or latency."""

import slicewave as sw
from tests.placement.factories import make_request, make_topology


def test_latency_of_a_route_is_known_if_that_of_each_of_its_links_is():
    topology = make_topology(dict.fromkeys("ABC", 9), [("A", "B", None, 2), ("B", "C", None)])
    requests = [
        make_request(host, {"f": 1, "g": 1}, [("f", "g", 1)], {"f": ("A",), "g": (host,)}, share_nodes=True)
        for host in "ABC"
    ]
    run = sw.place(topology, requests, transport="lightpaths", wavelengths=4, wavelength_gbps=10)
    assert [decision["paths"][0]["latency_ms"] for decision in run.decisions] == [0, 2, None]
