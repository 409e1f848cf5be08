"""Every name that a page or a message shows for a node or link is accepted as input."""

from slicewave import Link, Node, Topology
from slicewave.network.element_names import Elements, find_elements
from slicewave.network.events import Event

TOPOLOGY = Topology(
    (Node("16", label="London"), Node("17", label="London"), Node("3", label="Paris")),
    (Link("0", "16", "17"), Link("1", "17", "3"), Link("2", "17", "3")),
)


def test_nodes_are_found_by_display_name():
    assert TOPOLOGY.node_names == ["London (16)", "London (17)", "Paris"]
    assert TOPOLOGY.find_node("London (17)") == 1
    assert TOPOLOGY.find_nodes("London") == [0, 1]
    assert find_elements(TOPOLOGY, "london (16)") == Elements("node", (0,))


def test_events_accept_display_names_of_links():
    names = ["London (16) - London (17)", "London (17) - London (16)", "London (17) - Paris (2)"]
    assert [Event(0, "fail", link=name).resolve_ids(TOPOLOGY).link for name in names] == ["0", "0", "2"]
