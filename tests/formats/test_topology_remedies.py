"""Property: the remedy that a topology reader names works when it is followed, and loses nothing.

A random network is written with random ambiguities. The test adds the options that each error names, as a
user would copy them, and must end with the network that it started from.
"""

import random
import re
import shlex
from itertools import combinations

import pytest

import slicewave as sw
from slicewave.cli.options import parse_columns
from tests.formats.topology_files import FORMATS, TABLE_FORMATS, write_topology_file

OPTION = re.compile(r"""(--[a-z-]+) ('[^']*'|"[^"]*"|[^\s,;)]+)""")
MAX_ATTEMPTS = 8


def draw_network(rng):
    nodes = [{"id": f"n{index}", "cpu": rng.randint(1, 9)} for index in range(rng.randint(4, 6))]
    pairs = rng.sample(list(combinations([node["id"] for node in nodes], 2)), rng.randint(3, 6))
    links = [
        {
            "source": source,
            "target": target,
            "length_km": rng.randint(1, 900),
            "bandwidth_gbps": rng.randint(1, 400),
            "srlg": rng.choice(["east duct", "west duct"]),
        }
        for source, target in pairs
    ]
    return nodes, links


def rename_length(rng, nodes, links):
    name, per_km = rng.choice([("route_km", 1), ("span_length_m", 1000), ("RouteDistance", 1)])
    for link in links:
        link[name] = link.pop("length_km") * per_km


def repeat_bandwidth(rng, nodes, links):
    for link in links:
        link["bw_gbps"] = link.pop("bandwidth_gbps")
        link["speed"] = 999


def omit_bandwidth_unit(rng, nodes, links):
    for index, link in enumerate(links):
        mbps = link.pop("bandwidth_gbps") * 1000
        link["capacity"] = mbps if index else f"{mbps} Mbps"


def vary_srlg_names(rng, nodes, links):
    for link in links:
        link["srlg"] = rng.choice([str.upper, str.title, lambda name: name.replace(" ", "  ")])(link["srlg"])


def add_retired_link(rng, nodes, links):
    name, in_service, retired = rng.choice(
        [("status", "In Service", "retired"), ("lifecycle", "active", "planned"), ("enabled", "yes", "no")]
    )
    for link in links:
        link[name] = in_service
    links.insert(rng.randint(1, len(links)), links[-1] | {name: retired})


def list_both_directions(rng, nodes, links):
    links += [link | {"source": link["target"], "target": link["source"]} for link in links]
    if rng.random() < 0.7:
        for index, link in enumerate(links):
            link["id"] = index


def omit_one_direction(rng, nodes, links):
    links += [link | {"source": link["target"], "target": link["source"]} for link in links[1:]]


def rotate_labels(rng, nodes, links):
    for node, other in zip(nodes, [*nodes[1:], nodes[0]], strict=True):
        node["name"] = other["id"]


def follow_remedy(message, options):
    """Add the first remedy in `message` to `options`, and return whether there is one."""
    remedies = [(name, shlex.split(value)[0]) for name, value in OPTION.findall(message)]
    if not remedies:
        return False
    name, value = remedies[0]
    if name == "--column":
        options["columns"] = options.get("columns", {}) | parse_columns([value])
    elif name == "--ignore-column":
        options["ignore"] = [*options.get("ignore", ()), value]
    elif name == "--link-status":
        options["link_status"] = [value for other, value in remedies if other == name]
    else:
        assert name == "--reverse-links"
        options["reverse_links"] = value
    return True


def read_following_remedies(source, node_path):
    options = {}
    for _ in range(MAX_ATTEMPTS):
        try:
            topology = sw.read_topology(source, node_path, **options)
        except sw.InputError as error:
            message = str(error)
            assert follow_remedy(message, options), message
        else:
            if not any(follow_remedy(note, options) for note in topology.notes):
                return topology
    pytest.fail(f"the remedies {options} do not resolve the file")


@pytest.mark.parametrize("file_format", FORMATS)
def test_remedies_restore_the_network(tmp_path, file_format):
    for seed in range(10 if file_format == "xlsx" else 40):
        rng = random.Random(seed)
        nodes, links = draw_network(rng)
        expected_nodes = [(node["id"], {"cpu": node["cpu"]}) for node in nodes]
        expected_links = sorted(tuple(link.values()) for link in links)
        changes = [rename_length, rng.choice([repeat_bandwidth, omit_bandwidth_unit]), vary_srlg_names]
        changes += [add_retired_link, rng.choice([list_both_directions, omit_one_direction])]
        if file_format in (*TABLE_FORMATS, "json"):
            changes.append(rotate_labels)
        for change in changes:
            if rng.random() < 0.6:
                change(rng, nodes, links)
        topology = read_following_remedies(*write_topology_file(tmp_path, file_format, nodes, links))
        assert [node[:2] for node in topology.nodes] == expected_nodes, seed
        actual_links = sorted(
            (link.source, link.target, link.length_km, link.bandwidth, " ".join(link.srlg[0].lower().split()))
            for link in topology.links
        )
        assert actual_links == expected_links, seed
        srlg_names = {name for link in topology.links for name in link.srlg}
        assert len(srlg_names) == len({link[-1] for link in expected_links}), seed
