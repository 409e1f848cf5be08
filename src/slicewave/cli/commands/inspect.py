"""`slicewave inspect`: what a file contains."""

from typing import Annotated, Any

from typer import Argument

from slicewave.cli import options

_MAX_LISTED_NAMES = 8


def inspect(
    file: Annotated[
        str,
        Argument(
            metavar="FILE", help="A topology, flows or requests; a directory of them; or a network's name."
        ),
    ],
    nodes: options.NodeTable = None,
    unit: options.Unit = None,
    encoding: options.Encoding = None,
    ignore: options.IgnoreColumn = None,
    columns: options.Column = None,
    reverse_links: options.ReverseLinks = None,
    link_status: options.LinkStatus = None,
    as_json: options.Json = False,
) -> None:
    """Show what a file contains, what reading it drops, and what each job still needs."""
    from slicewave.api import inspection
    from slicewave.cli.terminal import print_json, print_table

    result = inspection.inspect(
        file,
        nodes=nodes,
        unit=unit,
        encoding=encoding,
        ignore=ignore,
        columns=options.parse_columns(columns),
        reverse_links=reverse_links,
        link_status=link_status,
    )
    if as_json:
        print_json(result.to_dict())
        return
    rows = []
    for name, value in result.compute_metrics().items():
        if name == "resources":
            rows += [(resource, _format_value(summary)) for resource, summary in value.items()]
        elif value not in (None, []):
            rows.append((name.replace("_", " "), _format_value(value)))
    print_table(result.source, rows)
    if result.notes:
        print_table("Dropped or assumed", [(note,) for note in result.notes])
    if result.missing:
        rows = [(job, item) for job, items in result.missing.items() for item in items or ["nothing"]]
        print_table("Missing for", rows)


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        value_range = " to ".join(dict.fromkeys(map(_format_value, (value["least"], value["most"]))))
        return f"{value_range} ({value['count']:,} given)"
    if isinstance(value, list):
        suffix = f" and {len(value) - _MAX_LISTED_NAMES:,} more" if len(value) > _MAX_LISTED_NAMES else ""
        return ", ".join(value[:_MAX_LISTED_NAMES]) + suffix
    return value if isinstance(value, str) else f"{value:,.10g}"
