"""The options that several commands share, and the parsing of KEY=VALUE options."""

import json
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from slicewave.core.errors import InputError

Solver = Annotated[str, Option(metavar="NAME", help="A name from `slicewave solvers`, or module:name.")]
SolverSettings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A solver setting; repeatable.")
]
ScenarioChanges = Annotated[
    list[str] | None,
    Option("--with", metavar="KEY=VALUE", help="Replace a value of the scenario; repeatable."),
]
Model = Annotated[Path | None, Option(metavar="PATH", help="A model saved by `slicewave train`.")]
Seed = Annotated[int, Option(min=0, max=2**63 - 1, metavar="N", help="Seeds everything that is random.")]
Warmup = Annotated[
    int | None, Option(min=0, metavar="N", help="Exclude the first N arrivals from the metrics.")
]
Events = Annotated[Path | None, Option(metavar="FILE", help="Failures and recoveries, as in events.jsonl.")]
MaxMoves = Annotated[
    int | None, Option(min=0, metavar="N", help="Migrate up to N running slices to admit one.")
]
OutputDirectory = Annotated[
    Path | None, Option("--out", metavar="DIR", help="Save the result and its inputs here.")
]
Force = Annotated[bool, Option("--force", help="Replace a result that is already in the --out directory.")]
Report = Annotated[bool, Option("--report", help="Also write report.html and figures/ in --out.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
NodeTable = Annotated[Path | None, Option("--nodes", metavar="FILE", help="The nodes for a table of links.")]
Cpu = Annotated[str | None, Option(metavar="LOW[:HIGH]", help="CPU for nodes that have none.")]
Bandwidth = Annotated[str | None, Option(metavar="LOW[:HIGH]", help="Bandwidth for links that have none.")]
Resource = Annotated[
    list[str] | None,
    Option(metavar="NAME=LOW[:HIGH]", help="Another resource for nodes that lack it; repeatable."),
]
LengthKm = Annotated[str | None, Option(metavar="LOW[:HIGH]", help="Length for links that have none.")]
LengthFactor = Annotated[
    float | None, Option(metavar="X", help="Multiply lengths that come from coordinates, such as by 1.3.")
]
Wavelengths = Annotated[
    int | None, Option(metavar="N", help="Wavelengths on each fibre; with --modes, slots.")
]
WavelengthGbps = Annotated[float | None, Option(metavar="GBPS", help="The rate of one wavelength.")]
Unit = Annotated[
    str | None, Option(metavar="NAME", help="The unit of demands whose file states none, such as Mbps.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text files, such as cp1252, if not UTF-8.")
]
IgnoreColumn = Annotated[
    list[str] | None,
    Option("--ignore-column", metavar="NAME", help="A column or attribute to leave out; repeatable."),
]
Column = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="HEADER=FIELD",
        help="The field that a column or attribute holds, as in weight=length_km; repeatable.",
    ),
]
ReverseLinks = Annotated[
    Literal["merge", "parallel"] | None,
    Option(
        metavar="merge|parallel", help="Whether A-B and B-A are the directions of one link, or two links."
    ),
]
LinkStatus = Annotated[
    list[str] | None, Option(metavar="VALUE", help="Use only the links with this status; repeatable.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Let capacity options replace the topology's own values too.")
]


MaxChain = Annotated[int | None, Option(metavar="N", help="The maximum number of lightpaths on a route.")]
ReachKm = Annotated[float | None, Option(metavar="KM", help="The maximum length of a lightpath.")]
Headroom = Annotated[
    float | None, Option(metavar="FRACTION", help="The fraction of each lightpath to keep free.")
]
Modes = Annotated[
    str | None,
    Option(metavar="FILE", help="Transceivers with their rate, reach, slots and cost; or `illustrative`."),
]
OneWay = Annotated[
    bool | None,
    Option("--one-way/--duplex", help="Directed lightpaths, as in the papers; duplex is the default."),
]
MaxStretch = Annotated[
    str | None,
    Option(metavar="X|none", help="A hard limit on a route's length over the shortest, plus 200 km."),
]
Dedicated = Annotated[bool | None, Option("--dedicated", help="No two flows share a lightpath.")]
ProtectAgainst = Annotated[
    Literal["links", "nodes"] | None,
    Option(
        metavar="links|nodes", help="What backups survive: a link or SRLG failure, or a site failure too."
    ),
]
Equipment = Annotated[
    str | None,
    Option(metavar="FILE", help="A GNPy equipment library, or `default`. Every lightpath must pass GNPy."),
]
MarginDb = Annotated[
    float | None, Option(metavar="DB", help="The GSNR margin with --equipment; by default, the library's.")
]
Grid = Annotated[
    str | None,
    Option(
        metavar="KIND:GHZ:THZ",
        help="The ITU grid, for frequencies: fixed:50:191.35 has channel 0 centred on 191.35 THz, and "
        "flex:12.5:191.325 has slot 0 start at 191.325.",
    ),
]


Command = Callable[..., None]
SLICE_CAPACITIES = {"cpu": Cpu, "bandwidth": Bandwidth, "resource": Resource}
OPTICAL_CAPACITIES = {"wavelengths": Wavelengths, "wavelength_gbps": WavelengthGbps}
RULES = {
    "modes": Modes,
    "one_way": OneWay,
    "max_stretch": MaxStretch,
    "max_chain": MaxChain,
    "reach_km": ReachKm,
    "headroom": Headroom,
    "dedicated": Dedicated,
    "protect_against": ProtectAgainst,
    "equipment": Equipment,
    "margin_db": MarginDb,
}
_READ_OPTIONS = {
    "changes": ScenarioChanges,
    "nodes": NodeTable,
    "encoding": Encoding,
    "ignore": IgnoreColumn,
    "columns": Column,
    "reverse_links": ReverseLinks,
    "link_status": LinkStatus,
}
_LENGTH_OPTIONS = {"length_km": LengthKm, "length_factor": LengthFactor, "overwrite": Overwrite}


def add_network_options(**job_options: Any) -> Callable[[Command], Command]:
    """Return a decorator that gives a command the options that read a network, and `job_options`.

    The command's last parameter must be `**network_options`. It receives the `NetworkOptions` and, as
    `rules`, those of the `RULES` that were given.

    Args:
        **job_options: The Typer annotation of each further option, by parameter name.
    """
    annotations = _READ_OPTIONS | job_options | _LENGTH_OPTIONS

    def decorate_command(command: Command) -> Command:
        @wraps(command, assigned=("__name__", "__doc__"))
        def call_command(changes: list[str] | None, resource: list[str] | None = None, **values: Any) -> None:
            if RULES.keys() <= values.keys():
                values["rules"] = drop_unset(**{name: values.pop(name) for name in RULES})
            values["columns"] = parse_columns(values["columns"])
            command(**values, changes=parse_key_values(changes), resources=parse_key_values(resource))

        # Typer reads the options from the signature, so replace `**network_options` with named parameters.
        *parameters, _ = signature(command).parameters.values()
        for name, annotation in annotations.items():
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
        call_command.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        call_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call_command

    return decorate_command


def drop_unset(**values: Any) -> dict[str, Any]:
    """Return those of `values` that are not None."""
    return {name: value for name, value in values.items() if value is not None}


def parse_key_values(pairs: list[str] | None) -> dict[str, Any]:
    """Return KEY=VALUE options as a mapping. A list or table is parsed as JSON; other values stay text."""
    values: dict[str, Any] = {}
    for pair in pairs or ():
        key, separator, text = (part.strip() for part in pair.partition("="))
        if not (key and separator):
            raise InputError(f'"{pair}" is not a setting; write it as KEY=VALUE')
        try:
            values[key] = json.loads(text) if text.startswith(("[", "{")) else text
        except (ValueError, RecursionError):
            raise InputError(f'"{pair}": write a list or table as JSON, such as [5, 10]') from None
    return values


def parse_columns(pairs: list[str] | None) -> dict[str, str] | None:
    """Return the `--column HEADER=FIELD` options as a mapping, or None if there are none."""
    columns: dict[str, str] = {}
    for pair in pairs or ():
        header, _, field = (part.strip() for part in pair.rpartition("="))
        if not (header and field):
            raise InputError(f'--column "{pair}" must be HEADER=FIELD, such as weight=length_km')
        if columns.setdefault(header, field) != field:
            raise InputError(f'--column maps "{header}" to both {columns[header]} and {field}; keep one')
    return columns or None
