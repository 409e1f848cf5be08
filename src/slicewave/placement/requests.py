"""A slice request: a graph of functions and virtual links, with its constraints, arrival and lifetime."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from statistics import fmean
from typing import Any, NamedTuple, Self

from slicewave.core import input_limits
from slicewave.core.errors import InputError, format_suggestion
from slicewave.core.priorities import validate_priority
from slicewave.network.events import MAX_TIME
from slicewave.network.topology import drop_empty_fields
from slicewave.placement.constraints import Apart, Chain, ChainBudget, build_chain_budget, validate_groups
from slicewave.quantities import MAX_QUANTITY, validate_quantity

# The features that a solver must list in `honours` to receive a request that has them. `together` is not
# one of them: each of its groups is merged into one function before any solver sees it.
CONSTRAINTS = frozenset(["chains", "apart", "protected"])
ALL_FEATURES = CONSTRAINTS | {"replaces"}

Rate = float | Sequence[float]  # one bandwidth for all periods, or a list with one for each
_RATE_LISTS = (tuple, list)


class Function(NamedTuple):
    """A virtual network function, which is placed on one node.

    Attributes:
        id: Its name, unique within the request.
        resources: Its demand for "cpu" and any other node resource, by name.
        hosts: The ids, labels or tags of the nodes that may host it. None allows every node.
        processing_ms: The latency that it adds to every service chain that passes through it.
    """

    id: str
    resources: Mapping[str, float]
    hosts: tuple[str, ...] | None = None
    processing_ms: float = 0


class VirtualLink(NamedTuple):
    """A link between two functions, which is routed on one loop-free path, or one route of lightpaths.

    Attributes:
        source: The id of one function.
        target: The id of the other function.
        bandwidth: The bandwidth to reserve on each substrate link of the path. On lightpaths it is in Gbps in
            each direction, and may have one value for each period.
        max_latency_ms: The maximum latency of the path, or None for no limit.
        protected: Whether to reserve a disjoint backup path too.
        reverse_bandwidth: On lightpaths, the Gbps from `target` to `source`, if they differ from `bandwidth`.
    """

    source: str
    target: str
    bandwidth: Rate
    max_latency_ms: float | None = None
    protected: bool = False
    reverse_bandwidth: Rate | None = None

    @property
    def peak_bandwidth(self) -> float:
        """The highest bandwidth in either direction and in any period."""
        return max(max(rates) for rates in self.list_rates(1))

    @property
    def mean_bandwidth(self) -> float:
        """The mean bandwidth over both directions and all periods, on which revenue and cost are based."""
        if self.reverse_bandwidth is None and not isinstance(self.bandwidth, _RATE_LISTS):
            return self.bandwidth  # type: ignore[return-value]
        forward, reverse = self.list_rates(1)
        return (fmean(forward) + fmean(reverse)) / 2

    def list_rates(self, periods: int) -> tuple[Sequence[float], Sequence[float]]:
        """Return the bandwidth by period from `source` to `target`, and that in the opposite direction.

        Args:
            periods: The number of times to repeat a single number. A list is returned as it is.
        """
        forward = _expand_rate(self.bandwidth, periods)
        if self.reverse_bandwidth is None:
            return forward, forward
        return forward, _expand_rate(self.reverse_bandwidth, periods)


def _to_json_rate(rate: Rate) -> Rate:
    return list(rate) if isinstance(rate, tuple) else rate


def _expand_rate(rate: Any, periods: int) -> Sequence[float]:
    return rate if isinstance(rate, _RATE_LISTS) else (rate,) * periods


@dataclass(slots=True)
class Request:
    """A request for a slice, which reserves its resources from `arrival` until `arrival + lifetime`.

    Treat it as read-only: it is validated on construction only.

    Attributes:
        id: A string or a 64-bit integer, unique among the running slices.
        functions: The functions to place. At least one is required.
        links: The virtual links between them.
        arrival: The arrival time.
        lifetime: How long the slice runs. With None it never departs.
        share_nodes: Whether several of its functions may share a node.
        service_class: A class under which its metrics are also reported.
        origin: The file and line that it was read from, for error messages.
        chains: Latency bounds on sequences of functions.
        apart: Anti-affinity rules.
        together: Affinity groups. The functions of each group are placed on one node.
        value: Its revenue. With None, the revenue is the sum of its demands.
        replaces: The id of a running slice that it resizes.
        priority: After a failure, a slice with a higher one is restored first.
        preempt: Whether it may displace running slices and flows of lower `priority`, if it does not fit.
        budgets: The latency budget of each of `chains`. It is derived, and not an argument.
        previous_hosts: During a resize, the id and the current host index of each function that the running
            slice has too. It is set for the solver, and not an argument.

    Raises:
        InputError: A quantity is out of range, an id is duplicated or unknown, or constraints contradict
            each other.
    """

    id: str | int
    functions: Sequence[Function]
    links: Sequence[VirtualLink] = ()
    arrival: float = 0
    lifetime: float | None = None
    share_nodes: bool = False
    service_class: str | None = None
    origin: str = field(default="", compare=False, repr=False)
    _: KW_ONLY
    chains: Sequence[Chain] = ()
    apart: Sequence[Apart] = ()
    together: Sequence[Sequence[str]] = ()
    value: float | None = None
    replaces: str | int | None = None
    priority: int = 0
    preempt: bool = False
    budgets: Sequence[ChainBudget] = field(default=(), init=False, compare=False, repr=False)
    previous_hosts: Sequence[tuple[str, int]] = field(default=(), init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if type(self.id) is not str and (type(self.id) is not int or not -(2**63) <= self.id < 2**63):
            raise InputError(f"id must be a string or a 64-bit integer, got {self.id!r:.60}")
        validate_quantity(self.arrival, "arrival", MAX_TIME)
        if self.lifetime is not None:
            validate_quantity(self.lifetime, "lifetime", MAX_TIME)
        if not self.functions:
            raise InputError('the request has no functions; list them under "nodes"')
        input_limits.require_within_limit(
            len(self.functions), input_limits.MAX_FUNCTIONS, "functions", "split the slice"
        )
        input_limits.require_within_limit(
            len(self.links), input_limits.MAX_VIRTUAL_LINKS, "links", "split the slice"
        )
        function_ids = _validate_functions(self.functions)
        if _validate_links(self.links, function_ids):
            self.links = [_normalise_rates(link) for link in self.links]
        if self.value is not None:
            validate_quantity(self.value, "value")
        if type(self.priority) is not int or self.priority or self.preempt is not False:
            validate_priority(self.priority, self.preempt)
        if self.replaces is not None and _parse_name(self.replaces) == str(self.id):
            raise InputError(f'the request replaces itself; give it an id other than "{self.id}"')
        if self.chains or self.apart or self.together:
            processing_ms = {function.id: function.processing_ms for function in self.functions}
            validate_groups(list(processing_ms), self.chains, self.apart, self.together)
            endpoints = [link[:2] for link in self.links]
            self.budgets = [build_chain_budget(chain, endpoints, processing_ms) for chain in self.chains]
        # Convert to tuples, so that equal requests compare equal however they were built.
        self.chains = tuple(Chain(tuple(ids), bound) for ids, bound in self.chains) if self.chains else ()
        self.apart = tuple(Apart(tuple(ids), by) for ids, by in self.apart) if self.apart else ()
        self.together = tuple(map(tuple, self.together)) if self.together else ()

    def list_features(self) -> list[str]:
        """Return which of "protected", "chains", "apart" and "replaces" this request uses."""
        features = []
        for link in self.links:
            if link.protected:
                features.append("protected")
                break
        if self.budgets:
            features.append("chains")
        if self.apart:
            features.append("apart")
        if self.replaces is not None:
            features.append("replaces")
        return features

    def list_unused_fields(self) -> list[str]:
        """Return the fields that are set but constrain nothing: `processing_ms` outside every chain."""
        for id, _, _, processing_ms in self.functions:
            if processing_ms and not any(id in chain.through for chain in self.chains):
                return ["processing_ms of a function that is in no chain"]
        return []

    @property
    def location(self) -> str:
        """The prefix of an error message about this request: its file and line, or else its id."""
        return self.origin or f"request {self.id}"

    @classmethod
    def from_dict(cls, record: Any, origin: str = "") -> Self:
        """Build a request from its JSON form, as on a line of requests.jsonl.

        Args:
            record: The parsed JSON object. In an entry of its "nodes", every key other than "id", "hosts"
                and "processing_ms" is a resource.
            origin: The file and line of `record`, for error messages.

        Returns:
            The validated request.

        Raises:
            InputError: A key is missing or unknown, or a value is invalid.
        """
        try:
            _require_known_keys(record, _REQUEST_KEYS, "a request")
            share_nodes = record.get("share_nodes", False)
            service_class = record.get("class")
            if type(share_nodes) is not bool:
                raise InputError(f"share_nodes must be true or false, got {share_nodes!r:.60}")
            return cls(
                record["id"],
                [_parse_function(node) for node in _require_list(record["nodes"], "nodes")],
                [_parse_link(link) for link in _require_list(record.get("links", []), "links")],
                record.get("arrival", 0),
                record.get("lifetime"),
                share_nodes,
                None if service_class is None else _parse_name(service_class),
                origin,
                **({} if _BASIC_KEYS.issuperset(record) else _parse_keyword_fields(record)),
            )
        except KeyError as error:
            raise InputError(f'the key "{error.args[0]}" is missing; add it') from None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, which `from_dict` reads. Optional keys are omitted at their defaults."""
        nodes = []
        for id, resources, hosts, processing_ms in self.functions:
            node: dict[str, Any] = {"id": id, **resources}
            if hosts is not None:
                node["hosts"] = hosts
            if processing_ms:
                node["processing_ms"] = processing_ms
            nodes.append(node)
        links = []
        for source, target, bandwidth, max_latency_ms, protected, reverse_bandwidth in self.links:
            link: dict[str, Any] = {"source": source, "target": target, "bandwidth": _to_json_rate(bandwidth)}
            if reverse_bandwidth is not None:
                link["reverse_bandwidth"] = _to_json_rate(reverse_bandwidth)
            if max_latency_ms is not None:
                link["max_latency_ms"] = max_latency_ms
            if protected:
                link["protected"] = True
            links.append(link)
        record: dict[str, Any] = {
            "id": self.id,
            "arrival": self.arrival,
            "lifetime": self.lifetime,
            "nodes": nodes,
            "links": links,
        }
        if self.share_nodes:
            record["share_nodes"] = True
        if self.service_class is not None:
            record["class"] = self.service_class
        if self.chains:
            record["chains"] = [{"through": list(ids), "max_latency_ms": bound} for ids, bound in self.chains]
        if self.apart:
            record["apart"] = [drop_empty_fields(functions=list(ids), by=by) for ids, by in self.apart]
        if self.together:
            record["together"] = [list(group) for group in self.together]
        if self.value is not None or self.replaces is not None:
            record |= drop_empty_fields(value=self.value, replaces=self.replaces)
        if self.priority:
            record["priority"] = self.priority
        if self.preempt:
            record["preempt"] = True
        return record


def compute_revenue(request: Request) -> float:
    """Return the `value` of `request`, or else the sum of its node resources and mean bandwidths."""
    if request.value is not None:
        return request.value
    total = 0.0
    for function in request.functions:
        for amount in function.resources.values():
            total += amount
    for link in request.links:
        total += link.mean_bandwidth
    return total


# A trace can hold millions of numbers, so the next two functions test each range inline, and make a call only
# for a value that fails the test.
def _validate_functions(functions: Sequence[Function]) -> set[str]:
    """Raise InputError for an invalid function. Return the function ids."""
    ids = set()
    for id, resources, hosts, processing_ms in functions:
        if processing_ms != 0:
            validate_quantity(processing_ms, f'processing_ms of function "{id}"')
        if id in ids:
            raise InputError(f'two functions have the id "{id}"; give each a unique id')
        ids.add(id)
        if not resources:
            raise InputError(f'function "{id}" requests no resource; give it a "cpu", which may be 0')
        for name, amount in resources.items():
            if (type(amount) is not float and type(amount) is not int) or not 0 <= amount <= MAX_QUANTITY:
                validate_quantity(amount, f'{name} of function "{id}"')
        if hosts is not None and (isinstance(hosts, str) or not hosts):
            raise InputError(
                f'hosts of function "{id}" must be a list of one or more hosts, got {hosts!r:.60}; '
                "omit it to allow every node"
            )
    return ids


def _validate_links(links: Sequence[VirtualLink], function_ids: set[str]) -> bool:
    """Raise InputError for an invalid link. Return whether any bandwidth is left for `_normalise_rates`."""
    has_unchecked_rates = False
    for source, target, bandwidth, max_latency_ms, protected, reverse_bandwidth in links:
        if type(protected) is not bool:
            raise InputError(
                f"protected of link {source} - {target} must be true or false, got {protected!r:.60}"
            )
        if source not in function_ids or target not in function_ids:
            unknown_id = source if source not in function_ids else target
            hint = format_suggestion(str(unknown_id), map(str, function_ids), 'add it under "nodes"')
            raise InputError(f'link {source} - {target}: there is no function "{unknown_id}"{hint}')
        if source == target:
            raise InputError(f'a link joins function "{source}" to itself; remove it')
        if (
            (type(bandwidth) is not float and type(bandwidth) is not int)
            or not 0 <= bandwidth <= MAX_QUANTITY
            or reverse_bandwidth is not None
        ):
            has_unchecked_rates = True
        if max_latency_ms is not None:
            validate_quantity(max_latency_ms, f"max_latency_ms of link {source} - {target}")
    return has_unchecked_rates


def _normalise_rates(link: VirtualLink) -> VirtualLink:
    """Return `link` with each bandwidth as a number or a tuple. Raise InputError for an invalid one."""
    subject = f"of link {link.source} - {link.target}"
    bandwidth = _normalise_rate(link.bandwidth, f"bandwidth {subject}")
    if link.reverse_bandwidth is None:
        return link._replace(bandwidth=bandwidth)
    reverse_bandwidth = _normalise_rate(link.reverse_bandwidth, f"reverse_bandwidth {subject}")
    return link._replace(bandwidth=bandwidth, reverse_bandwidth=reverse_bandwidth)


def _normalise_rate(rate: Any, name: str) -> Rate:
    if not isinstance(rate, _RATE_LISTS) and not getattr(rate, "ndim", 0):
        return validate_quantity(rate, name)
    if not len(rate):
        raise InputError(f"{name} is an empty list; give a number, or one for each period")
    input_limits.require_within_limit(len(rate), input_limits.MAX_PERIODS, f"periods in the {name}")
    return tuple(
        validate_quantity(value, f"{name} in period {period}") for period, value in enumerate(rate, 1)
    )


_BASIC_KEYS = frozenset(["id", "arrival", "lifetime", "nodes", "links", "share_nodes", "class"])
_REQUEST_KEYS = _BASIC_KEYS | {"chains", "apart", "together", "value", "replaces", "priority", "preempt"}
_LINK_KEYS = frozenset(VirtualLink._fields)
_REQUIRED_LINK_KEY_COUNT = 3  # source, target and bandwidth; a link with no more keys has no unknown one


# Reading a trace spends most of its time in the next two functions. They build tuples directly, at a third of
# the cost of a NamedTuple's constructor, and call a helper only to report an error.
_NAME_TYPES = (str, int)
_new_tuple = tuple.__new__


def _parse_function(node: Any) -> Function:
    if type(node) is not dict:
        raise InputError('a function must be an object, such as {"id": "upf", "cpu": 4}')
    resources = node.copy()
    id = resources.pop("id")
    hosts = resources.pop("hosts", None)
    processing_ms = resources.pop("processing_ms", 0)
    if hosts is not None:
        hosts = tuple(map(_parse_name, hosts if isinstance(hosts, list | tuple) else [hosts]))
    name = f"{id}" if type(id) in _NAME_TYPES else _parse_name(id)
    return _new_tuple(Function, (name, resources, hosts, processing_ms))


def _parse_link(link: Any) -> VirtualLink:
    if type(link) is not dict or len(link) > _REQUIRED_LINK_KEY_COUNT:
        _require_known_keys(link, _LINK_KEYS, "a link")
    source = link["source"]
    target = link["target"]
    if type(source) not in _NAME_TYPES or type(target) not in _NAME_TYPES:
        source = _parse_name(source)
        target = _parse_name(target)
    return _new_tuple(
        VirtualLink,
        (
            f"{source}",
            f"{target}",
            link["bandwidth"],
            link.get("max_latency_ms"),
            link.get("protected", False),
            link.get("reverse_bandwidth"),
        ),
    )


def _parse_keyword_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword-only arguments of `Request`, which few requests use."""
    chains = [_parse_chain(entry) for entry in _require_list(record.get("chains", []), "chains")]
    apart = [_parse_apart(entry) for entry in _require_list(record.get("apart", []), "apart")]
    groups = _require_list(record.get("together", []), "together")
    if not all(type(group) is list for group in groups):
        raise InputError('"together" must be a list of lists, such as [["upf", "app"]]')
    return {
        "chains": chains,
        "apart": apart,
        "together": [_parse_names(group, "together") for group in groups],
        "value": record.get("value"),
        "replaces": record.get("replaces"),
        "priority": record.get("priority", 0),
        "preempt": record.get("preempt", False),
    }


def _parse_chain(entry: Any) -> Chain:
    _require_known_keys(entry, frozenset(Chain._fields), "a chain")
    return Chain(_parse_names(entry["through"], "through"), entry["max_latency_ms"])


def _parse_apart(entry: Any) -> Apart:
    """Parse an entry of "apart", which is an object or only its list of functions."""
    rule = {"functions": entry} if type(entry) is list else entry
    _require_known_keys(rule, frozenset(Apart._fields), 'an entry of "apart"')
    attribute = None if rule.get("by") is None else _parse_name(rule["by"])
    return Apart(_parse_names(rule["functions"], "functions"), attribute)


def _parse_names(value: Any, key: str) -> list[str]:
    return [_parse_name(item) for item in _require_list(value, key)]


def _parse_name(value: Any) -> str:
    if type(value) is not str and type(value) is not int:
        raise InputError(f"a name must be a string or an integer, got {value!r:.60}")
    return str(value)


def _require_known_keys(record: Any, known_keys: frozenset[str], description: str) -> None:
    if type(record) is not dict:
        raise InputError(f"{description} must be an object, got {record!r:.60}")
    if not known_keys.issuperset(record):
        unknown_key = str(next(key for key in record if key not in known_keys))
        hint = format_suggestion(unknown_key, known_keys, f"the keys are {', '.join(sorted(known_keys))}")
        raise InputError(f'{description} has the unknown key "{unknown_key}"{hint}')


def _require_list(value: Any, key: str) -> list[Any]:
    if type(value) is not list:
        raise InputError(f'"{key}" must be a list, got {value!r:.60}')
    return value
