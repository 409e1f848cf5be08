"""Small topologies and request bodies for the controller's tests, and an in-process client."""

from contextlib import contextmanager

from fastapi.testclient import TestClient

from slicewave import Link, Node, Topology
from slicewave.service.app import create_app
from slicewave.service.controller import Controller
from slicewave.service.setup import configure

AUTH_HEADERS = {"authorization": "Bearer secret"}


def make_topology(link_ids="ab bc cd da", cpu=10, bandwidth=10, wavelengths=2, transceivers=None):
    """Return a topology whose links are named after their endpoints. The default is a ring of four."""
    nodes = tuple(
        Node(id, {} if cpu is None else {"cpu": cpu}, f"Site {id}", transceivers=transceivers)
        for id in sorted(set(link_ids) - {" "})
    )
    links = tuple(Link(id, id[0], id[1], bandwidth, length_km=20) for id in link_ids.split())
    return Topology(nodes, links, "ring", wavelengths, 10 if wavelengths else None)


def make_slice(cpu=1, bandwidth=1, hosts=()):
    """Return the body of a slice of two linked functions, x and y, pinned in that order to `hosts`."""
    nodes = [{"id": id, "cpu": cpu} for id in "xy"]
    for function, host in zip(nodes, hosts, strict=False):
        function["hosts"] = [host]
    return {"nodes": nodes, "links": [{"source": "x", "target": "y", "bandwidth": bandwidth}]}


def make_protected_slice(hosts, bandwidth=1):
    body = make_slice(bandwidth=bandwidth, hosts=hosts)
    body["links"][0]["protected"] = True
    return body


def make_flow(endpoints="ab", gbps=1):
    return {"source": endpoints[0], "target": endpoints[1], "gbps": gbps}


@contextmanager
def open_client(state_path, topology=None, **options):
    """Yield a client of an in-process controller, which is the client's attribute `controller`.

    Slices are on links, unless `options` has a `transport`. With None, the controller chooses it.
    """
    config = configure(topology or make_topology(), **{"transport": "links"} | options)
    controller = Controller(config, state_path)
    with TestClient(create_app(controller, "secret"), headers=AUTH_HEADERS) as client:
        client.controller = controller
        yield client


def fetch_all(client, url, **query):
    """Return the items of all pages of a list."""
    items = []
    after = ""
    while after is not None:
        page = client.get(url, params={"after": after, "limit": 1000, **query}).json()
        items += page["items"]
        after = page["next"]
    return items


def take_snapshot(client):
    """Return all that a controller reports of its state, from memory and from disk."""
    lists = [fetch_all(client, f"/v1/{name}") for name in ("slices", "flows", "lightpaths")]
    return client.get("/v1/load").json(), *lists


def draw_request(rng, topology):
    """Return the method, URL and body of a random admission, release, failure or recovery, on 14 ids."""
    nodes = [node.id for node in topology.nodes]
    id = rng.randrange(14)
    is_protected = id % 3 == 0
    draw = rng.random()
    if draw < 0.3:
        hosts = rng.choice([(), (), rng.sample(nodes, 1)])
        body = make_slice(rng.randint(1, 40) / 10, rng.randint(0, 5), hosts)
        body["links"][0]["protected"] = is_protected
        return "PUT", f"/v1/slices/{id}", body
    if draw < 0.6:
        body = make_flow(rng.sample(nodes, 2), rng.randint(1, 70) / 10)
        return "PUT", f"/v1/flows/{id}", body | {"protected": is_protected}
    if draw < 0.82:
        return "DELETE", f"/v1/{rng.choice(['slices', 'flows'])}/{id}", None
    element = rng.choice([f"nodes/{nodes[0]}", *(f"links/{link.id}" for link in topology.links[:3])])
    return rng.choice(["PUT", "DELETE"]), f"/v1/failures/{element}", None
