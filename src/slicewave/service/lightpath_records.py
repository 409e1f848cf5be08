"""Lightpaths as responses and the state file give them: with their stable ids."""

from collections.abc import Iterable

from slicewave.grooming.plan import Lightpath
from slicewave.service.responses import Document
from slicewave.state.network_state import NetworkState
from slicewave.state.outcomes import Drain


def describe_lightpaths(state: NetworkState, lightpaths: Iterable[Lightpath]) -> list[Document]:
    """Return the record of each of `lightpaths`, which are active or torn down in the open transaction."""
    return [
        {"id": state.get_lightpath_id(lightpath), **describe_lightpath_fields(lightpath)}
        for lightpath in lightpaths
    ]


def describe_lightpath_changes(
    state: NetworkState, set_up: Iterable[Lightpath], torn_down: Iterable[Lightpath]
) -> Document:
    """Return the keys `set_up` and `tear_down` of a response, each sorted by wavelength and path."""
    return {
        "set_up": describe_lightpaths(state, sorted(set_up, key=_get_sort_key)),
        "tear_down": describe_lightpaths(state, sorted(torn_down, key=_get_sort_key)),
    }


def describe_rounds(state: NetworkState, drain: Drain) -> list[Document]:
    """Return the key `rounds` of a drain's response, in the open transaction. It gives lightpaths by id."""

    def list_ids(lightpaths: set[Lightpath]) -> list[str]:
        return [state.get_lightpath_id(lightpath) for lightpath in sorted(lightpaths, key=_get_sort_key)]

    return [
        {
            "set_up": list_ids(set_up & drain.flows.set_up),
            "move": [{"kind": kind, "id": id} for kind, id in moves],
            "tear_down": list_ids(torn_down & drain.flows.torn_down),
        }
        for set_up, moves, torn_down in drain.rounds
    ]


def describe_lightpath_fields(lightpath: Lightpath) -> Document:
    """Return the record of `lightpath` without an id."""
    return {name: value for name, value in lightpath._asdict().items() if value is not None}


def parse_lightpath(record: Document) -> Lightpath:
    """Return the lightpath of a record from `describe_lightpaths`."""
    return Lightpath(record["wavelength"], tuple(record["path"]), tuple(record["links"]), record.get("mode"))


def _get_sort_key(lightpath: Lightpath) -> tuple[object, ...]:
    return tuple(describe_lightpath_fields(lightpath).values())
