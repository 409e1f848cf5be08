"""The topology: nodes, undirected links and their capacities, as an immutable value."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from slicewave.core import input_limits
from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.core.providers import load_provider
from slicewave.network.physical_layer import LineSystem, PhysicalLayer
from slicewave.quantities import validate_quantity
from slicewave.ranges import Range, RangeLike

if TYPE_CHECKING:
    import networkx as nx

FIBRE_US_PER_KM = 5.0  # the propagation delay of light in fibre

_MAX_TRANSCEIVERS = 10**9
_MAX_IDS_IN_MESSAGE = 10


class Node(NamedTuple):
    """A site of the network.

    Attributes:
        id: The unique identifier.
        resources: The compute capacities by name, such as "cpu".
        label: The display name. Several nodes may have the same one.
        tags: The groups that a request can name as hosts, such as "edge".
        position: The coordinates for drawing: longitude and latitude, or x and y.
        transceivers: The maximum number of transceivers, or None for no limit.
        attributes: The values that are not capacities, such as "zone" or "idle_watts".
        price: The factor on the cost of its resources to a slice. None means 1.
        active_cost: The cost to a slice that is placed on the node while the node is idle.
        router: Whether lightpaths may end at the node.
        roadm: Whether lightpaths may bypass the node.
        add_drop_banks: The maximum number of lightpaths that end at the node and overlap in frequency, or
            None for no limit.
    """

    id: str
    resources: Mapping[str, float] = {}
    label: str | None = None
    tags: tuple[str, ...] = ()
    position: tuple[float, float] | None = None
    transceivers: int | None = None
    attributes: Mapping[str, Any] = {}
    price: float | None = None
    active_cost: float | None = None
    router: bool = True
    roadm: bool = True
    add_drop_banks: int | None = None

    def get_site_roles(self) -> dict[str, Any]:
        """Return those of `router`, `roadm` and `add_drop_banks` that differ from their defaults."""
        roles = {"router": self.router, "roadm": self.roadm, "add_drop_banks": self.add_drop_banks}
        return {name: value for name, value in roles.items() if value is not self._field_defaults[name]}

    def get_attribute(self, name: str) -> str | None:
        """Return the value of an attribute, or of a tag such as "zone=2", as text.

        Args:
            name: The attribute's name, which is matched case-insensitively.

        Returns:
            The value, or None if the node has none. An attribute takes precedence over a tag.
        """
        tag_items = [tag.split("=", 1) for tag in self.tags if "=" in tag]
        values = {key.casefold(): value for key, value in (*tag_items, *self.attributes.items())}
        value = values.get(name.casefold())
        if value is None:
            return None
        return f"{value:.15g}" if isinstance(value, float) else str(value)


class Link(NamedTuple):
    """An undirected link. In the optical layer it is a pair of fibres, one in each direction.

    Attributes:
        id: The unique identifier.
        source: The id of one end node.
        target: The id of the other end node.
        bandwidth: The capacity for slices.
        length_km: The fibre length.
        latency_ms: The one-way latency. If None, it is derived from `length_km`.
        wavelengths: The number of slots on each fibre. If None, the topology's `wavelengths` applies.
        reserved: The slots that no lightpath may use.
        srlg: The shared risk link groups that it belongs to, such as ducts.
        price: The factor on the cost of its bandwidth to a slice. None means 1.
        loss_db: The total loss of its fibre in one direction, for a GNPy equipment library.
        loss_db_per_km: Its attenuation, as an alternative to `loss_db`.
        fibre_type: The `type_variety` of its fibre in that library, such as "SSMF".
    """

    id: str
    source: str
    target: str
    bandwidth: float | None = None
    length_km: float | None = None
    latency_ms: float | None = None
    wavelengths: int | None = None
    reserved: tuple[int, ...] = ()
    srlg: tuple[str, ...] = ()
    price: float | None = None
    loss_db: float | None = None
    loss_db_per_km: float | None = None
    fibre_type: str | None = None


@dataclass(frozen=True)
class Topology:
    """An immutable network of nodes and links. A capacity may be missing until a job needs it.

    Attributes:
        nodes: The nodes. Arrays that are indexed by node have this order.
        links: The links. Parallel links are allowed, and self-loops are not.
        name: The display name.
        wavelengths: The number of slots per fibre, on links that do not specify their own.
        wavelength_gbps: The line rate of a lightpath, where no transceiver modes are given.
        origin: The file that it was read from, for error messages.
        notes: What the reader dropped or assumed.
        physical_layer: The signal quality figures of its links, once an equipment library has been applied.
        line_system: The spans, amplifiers and ROADMs of the GNPy network that it was read from.

    Raises:
        InputError: An id is duplicated, a link's endpoint is unknown, or a value is out of range.
    """

    nodes: tuple[Node, ...]
    links: tuple[Link, ...]
    name: str = ""
    wavelengths: int | None = None
    wavelength_gbps: float | None = None
    origin: str = field(default="", compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)
    # The next three fields describe the input file. They are not saved: a saved topology is fully explicit.
    numbered_link_ids: frozenset[str] = field(default=frozenset(), compare=False)  # assigned by position
    derived_lengths_km: Mapping[str, float] = field(default_factory=dict, compare=False)  # see fibre_lengths
    # Each bandwidth unit ("" for unitless numbers) -> the name of an attribute that uses it.
    bandwidth_units: Mapping[str, str] = field(default_factory=dict, compare=False)

    physical_layer: PhysicalLayer | None = None
    line_system: LineSystem | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        with prefix_errors(self.origin):
            self._validate_structure()
            self._validate_quantities()

    def __repr__(self) -> str:
        return f"<Topology {self.name!r}: {len(self.nodes)} nodes, {len(self.links)} links>"

    @cached_property
    def node_index(self) -> dict[str, int]:
        """The index in `nodes` of each node id."""
        return {node.id: index for index, node in enumerate(self.nodes)}

    @cached_property
    def link_index(self) -> dict[str, int]:
        """The index in `links` of each link id."""
        return {link.id: index for index, link in enumerate(self.links)}

    @cached_property
    def has_lengths(self) -> bool:
        """Whether every link has a `length_km`."""
        return all(link.length_km is not None for link in self.links)

    @property
    def has_parallel_links(self) -> bool:
        """Whether some pair of nodes is joined by more than one link."""
        return len(self._link_count_by_endpoints) < len(self.links)

    @cached_property
    def node_names(self) -> list[str]:
        """The display name of each node, by index. See `get_node_name`."""
        names = [node.label or node.id for node in self.nodes]
        name_counts = Counter(names)
        return [
            name if name_counts[name] == 1 else f"{name} ({node.id})"
            for name, node in zip(names, self.nodes, strict=True)
        ]

    @cached_property
    def _node_indices_by_name(self) -> dict[str, list[int]]:
        """The nodes of each label, tag and display name."""
        indices: dict[str, list[int]] = {}
        for index, node in enumerate(self.nodes):
            for name in dict.fromkeys([node.label, *node.tags]):
                if name is not None:
                    indices.setdefault(name, []).append(index)
        for index, name in enumerate(self.node_names):
            if name not in self.node_index:
                indices.setdefault(name, [index])
        return indices

    @cached_property
    def name_index_cache(self) -> dict[Any, Any]:
        """The indices that `element_names` has built for this topology. Only that module uses it."""
        return {}

    @cached_property
    def _link_count_by_endpoints(self) -> Counter[frozenset[str]]:
        return Counter(frozenset((link.source, link.target)) for link in self.links)

    def get_node_name(self, node_id: str) -> str:
        """Return the display name of a node: its label or id, followed by its id if the name is not unique.

        Args:
            node_id: The id of a node.
        """
        return self.node_names[self.node_index[node_id]]

    def get_link_name(self, link_id: str) -> str:
        """Return the display name of a link: its endpoints, followed by its id if it has a parallel link.

        Args:
            link_id: The id of a link.
        """
        link = self.links[self.link_index[link_id]]
        name = f"{self.get_node_name(link.source)} - {self.get_node_name(link.target)}"
        link_count = self._link_count_by_endpoints[frozenset((link.source, link.target))]
        return name if link_count == 1 else f"{name} ({link_id})"

    def get_element_name(self, kind: str, element_id: str) -> str:
        """Return the display name of a node or a link.

        Args:
            kind: "node" or "link".
            element_id: The id of that node or link.
        """
        return self.get_node_name(element_id) if kind == "node" else self.get_link_name(element_id)

    def find_nodes(self, name: str) -> list[int]:
        """Return the index of the node with the id `name`, or else those of all nodes with that label or tag.

        Args:
            name: An id, a label, a tag, or a display name such as "London (16)".

        Raises:
            InputError: No node matches, or `name` is one node's id and another's label.
        """
        for variant in (name, unicodedata.normalize("NFC", name)):
            if variant in self.node_index:
                return [self.node_index[variant]]
            if variant in self._node_indices_by_name:
                return self._node_indices_by_name[variant]
        if f"id:{name}" in self.node_index:  # the readers add this prefix to an ambiguous id
            raise InputError(
                f'"{name}" is one node\'s id and another\'s label; write "id:{name}" or "label:{name}", '
                "or leave out the labels with --ignore-column"
            )
        known_names = [*self.node_index, *self._node_indices_by_name]
        suggestion = format_suggestion(name, known_names, "use a node's id or label")
        raise InputError(f'node "{name}" is not in the topology{suggestion}')

    def find_node(self, name: str) -> int:
        """Return the index of the single node that `name` refers to.

        Args:
            name: An id, a label, a tag, or a display name such as "London (16)".

        Raises:
            InputError: No node matches, or several do.
        """
        indices = self.find_nodes(name)
        if len(indices) > 1:
            # A label takes precedence over the tags of other nodes, such as their city.
            label = unicodedata.normalize("NFC", name)
            indices = [index for index in indices if self.nodes[index].label == label] or indices
        if len(indices) > 1:
            ids = ", ".join(self.nodes[index].id for index in indices[:_MAX_IDS_IN_MESSAGE])
            raise InputError(f'{len(indices)} nodes are labelled "{name}"; use one of their ids: {ids}')
        return indices[0]

    def with_capacities(
        self,
        *,
        bandwidth: RangeLike | None = None,
        length_km: RangeLike | None = None,
        wavelengths: int | None = None,
        wavelength_gbps: float | None = None,
        seed: int = 0,
        overwrite: bool = False,
        **resources: RangeLike | None,
    ) -> Self:
        """Return a copy in which the missing capacities are filled in.

        A range, such as `(50, 100)` or `"50:100"`, is sampled once for each node or link.

        Args:
            bandwidth: The bandwidth of each link, as a value or a range.
            length_km: The length of each link, as a value or a range.
            wavelengths: Replaces the topology's number of slots per fibre.
            wavelength_gbps: Replaces the topology's line rate.
            seed: Seeds the samples. Each capacity has an independent random stream.
            overwrite: Whether to replace the values that nodes and links already have.
            **resources: The node resources by name, as in `cpu=(50, 100), ram=64`.

        Raises:
            InputError: A value or a range is invalid.
        """
        notes = list(self.notes)

        def fill_values(name: str, argument: Any, current_values: list[float | None]) -> list[Any]:
            with prefix_errors(name):
                value_range = Range.parse(argument)
            rng = np.random.default_rng([seed, *name.encode()])
            samples = value_range.draw_samples(rng, len(current_values)).tolist()
            if overwrite:
                return samples
            existing_count = len(current_values) - current_values.count(None)
            if existing_count:
                notes.append(
                    f"{name}: {existing_count} of {len(current_values)} kept their own value "
                    "(see --overwrite)"
                )
            return [
                sample if value is None else value
                for value, sample in zip(current_values, samples, strict=True)
            ]

        resource_arguments = {name: argument for name, argument in resources.items() if argument is not None}
        nodes = self.with_resources(resource_arguments).nodes
        for name, argument in resource_arguments.items():
            values = fill_values(name, argument, [node.resources.get(name) for node in nodes])
            nodes = tuple(
                node._replace(resources={**node.resources, name: value})
                for node, value in zip(nodes, values, strict=True)
            )

        links = self.links
        for name, link_argument in (("bandwidth", bandwidth), ("length_km", length_km)):
            if link_argument is not None:
                values = fill_values(name, link_argument, [getattr(link, name) for link in links])
                links = tuple(
                    link._replace(**{name: value}) for link, value in zip(links, values, strict=True)
                )
        if overwrite and wavelengths is not None:
            links = tuple(link._replace(wavelengths=None) for link in links)

        return replace(
            self,
            nodes=nodes,
            links=links,
            wavelengths=self.wavelengths if wavelengths is None else wavelengths,
            wavelength_gbps=self.wavelength_gbps if wavelength_gbps is None else wavelength_gbps,
            notes=tuple(notes),
            bandwidth_units={} if overwrite and bandwidth is not None else self.bandwidth_units,
        )

    def with_resources(self, names: Iterable[str]) -> Self:
        """Return a copy in which the numeric node attributes with these names are resources.

        Args:
            names: The resource names. They are iterated only if some node has a numeric attribute, since
                listing them may require a pass over a whole trace.
        """
        numeric_names = {
            name
            for node in self.nodes
            for name, value in node.attributes.items()
            if not isinstance(value, str)
        }
        if not numeric_names:
            return self
        resource_names = numeric_names.intersection(names)
        if not resource_names:
            return self
        nodes = []
        for node in self.nodes:
            resources = {name: value for name, value in node.attributes.items() if name in resource_names}
            attributes = {name: value for name, value in node.attributes.items() if name not in resources}
            nodes.append(node._replace(resources={**node.resources, **resources}, attributes=attributes))
        return replace(self, nodes=tuple(nodes))

    @staticmethod
    def from_networkx(graph: "nx.Graph[Any]") -> "Topology":
        """Return the topology of a NetworkX graph, as `slicewave.read_topology(graph)` does.

        Args:
            graph: A graph of any class, whose attributes are interpreted like those of a file.

        Raises:
            InputError: An attribute is invalid or ambiguous.
        """
        return load_provider("read_graph")(graph)

    def to_networkx(self) -> "nx.Graph[str]":
        """Return a Graph, or a MultiGraph if there are parallel links, with the fields as attributes."""
        import networkx as nx  # slow to import, and most runs never need it

        graph: nx.Graph[str] = nx.MultiGraph() if self.has_parallel_links else nx.Graph()
        graph.graph.update(
            drop_empty_fields(
                name=self.name, wavelengths=self.wavelengths, wavelength_gbps=self.wavelength_gbps
            )
        )
        for node in self.nodes:
            attributes = {**node.resources} | drop_empty_fields(**node._asdict(), pos=node.position)
            for name in ("id", "router", "roadm"):
                del attributes[name]
            graph.add_node(node.id, **attributes | node.get_site_roles())
        for link in self.links:
            attributes = drop_empty_fields(**link._asdict())
            del attributes["source"]
            del attributes["target"]
            graph.add_edge(link.source, link.target, **attributes)
        return graph

    def _validate_structure(self) -> None:
        if not self.nodes:
            raise InputError("the topology has no nodes")
        input_limits.require_within_limit(len(self.nodes), input_limits.MAX_NODES, "nodes")
        input_limits.require_within_limit(len(self.links), input_limits.MAX_LINKS, "links")
        for kind, elements in (("node", self.nodes), ("link", self.links)):
            for element_id, count in Counter(element.id for element in elements).items():
                if not isinstance(element_id, str):
                    raise InputError(f"the {kind} id {element_id!r} is not text; write it in quotes")
                if count > 1:
                    raise InputError(f'{count} {kind}s have the id "{element_id}"; give each a unique id')
        for link in self.links:
            for endpoint in (link.source, link.target):
                if endpoint not in self.node_index:
                    suggestion = format_suggestion(
                        str(endpoint), self.node_index, "add it or remove the link"
                    )
                    raise InputError(f'link {link.id}: node "{endpoint}" is not in the topology{suggestion}')
            if link.source == link.target:
                raise InputError(f'link {link.id} joins "{link.source}" to itself; remove it')

    def _validate_quantities(self) -> None:
        for node in self.nodes:
            _validate_node_quantities(node)
        for link in self.links:
            _validate_link_quantities(link)
        if self.wavelengths is not None:
            _require_integer(self.wavelengths, "wavelengths", 1, input_limits.MAX_WAVELENGTHS)
        if self.wavelength_gbps is not None:
            line_rate_gbps = validate_quantity(self.wavelength_gbps, "wavelength_gbps")
            if line_rate_gbps == 0:
                raise InputError("wavelength_gbps is 0; give the line rate of one wavelength")


def drop_empty_fields(**fields: Any) -> dict[str, Any]:
    """Return `fields` without those that are None, an empty tuple or an empty dict."""
    return {
        name: value
        for name, value in fields.items()
        if (len(value) > 0 if isinstance(value, tuple | dict) else value is not None)
    }


def _validate_node_quantities(node: Node) -> None:
    for name, amount in node.resources.items():
        validate_quantity(amount, f'{name} of node "{node.id}"')
    if node.transceivers is not None:
        _require_integer(node.transceivers, f'transceivers of node "{node.id}"', 0, _MAX_TRANSCEIVERS)
    if node.add_drop_banks is not None:
        _require_integer(node.add_drop_banks, f'add_drop_banks of node "{node.id}"', 0, _MAX_TRANSCEIVERS)
    for name, flag in (("router", node.router), ("roadm", node.roadm)):
        if type(flag) is not bool:
            raise InputError(f'{name} of node "{node.id}" is {flag!r:.60}; give True or False')
    if node.price is not None:
        validate_quantity(node.price, f'price of node "{node.id}"', input_limits.MAX_PRICE)
    if node.active_cost is not None:
        validate_quantity(node.active_cost, f'active_cost of node "{node.id}"')


def _validate_link_quantities(link: Link) -> None:
    if link.price is not None:
        validate_quantity(link.price, f"price of link {link.source} - {link.target}", input_limits.MAX_PRICE)
    for name in ("bandwidth", "length_km", "latency_ms", "loss_db", "loss_db_per_km"):
        amount = getattr(link, name)
        if amount is not None:
            validate_quantity(amount, f"{name} of link {link.source} - {link.target}")
    if link.wavelengths is not None:
        _require_integer(link.wavelengths, f"wavelengths of link {link.id}", 0, input_limits.MAX_WAVELENGTHS)
    for slot in link.reserved:
        _require_integer(slot, f"a reserved slot of link {link.id}", 0, input_limits.MAX_WAVELENGTHS - 1)
    if isinstance(link.srlg, str):
        raise InputError(f'srlg of link {link.id} is text; give a tuple, as in ("{link.srlg}",)')


def _require_integer(value: object, name: str, minimum: int, maximum: int) -> None:
    if type(value) is not int or not minimum <= value <= maximum:
        raise InputError(f"{name} is {value!r:.60}; give an integer from {minimum} to {maximum:,}")
