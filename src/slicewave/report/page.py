"""Writing a report: one self-contained HTML file, and each of its charts as SVG and PDF."""

import base64
import hashlib
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from slicewave.core.errors import InputError
from slicewave.core.output_directory import (
    FIGURES_DIRECTORY,
    REPORT_FILE,
    list_report_files,
    lock_output_directory,
    output_scope,
)
from slicewave.core.signals import critical_section
from slicewave.core.text_format import get_display_width
from slicewave.report.chart import Chart, render_chart
from slicewave.report.network import NetworkMap
from slicewave.report.style import NARROW_WIDTH_INCHES
from slicewave.report.tables import Table, isolate_bidirectional_text
from slicewave.version import __version__

_SVG_PROLOGUE_AND_METADATA = re.compile(r"\A.*?(?=<svg)|<metadata>.*?</metadata>", re.DOTALL)
_TEMPLATES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters |= {
    "isolate_bidi": isolate_bidirectional_text,
    "display_width": get_display_width,
    "code_point": ord,
}


class Page(NamedTuple):
    """The contents of a report.

    Attributes:
        title: The main heading.
        subtitle: The paragraph below it.
        parts: The tables and charts, in order.
        headline: The (label, value) of the few most important metrics.
        warnings: Highlighted paragraphs above the headline.
        facts: The (label, text) of the details that follow the headline.
        map: The map on which the route of a table row is drawn when the row is clicked.
        settings: The values that are listed at the end, by name.
    """

    title: str
    subtitle: str
    parts: Sequence[Table | Chart]
    headline: Sequence[tuple[str, str]] = ()
    warnings: Sequence[str] = ()
    facts: Sequence[tuple[str, str]] = ()
    map: NetworkMap | None = None
    settings: Mapping[str, object] = {}


@output_scope()
def write_page(page: Page, output_directory: Path) -> Path:
    """Write `page` and its charts into `output_directory`, replacing any earlier report.

    Returns:
        The path of the HTML file.

    Raises:
        InputError: A file would be overwritten that does not belong to an earlier report.
    """
    figure_files: dict[str, bytes] = {}
    inline_svgs: dict[str, list[Markup]] = {}  # the full-width and the narrow version of each chart
    for chart in page.parts:
        if isinstance(chart, Chart):
            renderings = render_chart(chart)
            figure_files |= {f"{chart.name}.{extension}": data for extension, data in renderings.items()}
            narrow_chart = chart._replace(name=f"{chart.name} narrow", width=NARROW_WIDTH_INCHES)
            narrow_svg = render_chart(narrow_chart, ["svg"])["svg"]
            inline_svgs[chart.name] = [_to_inline_svg(renderings["svg"]), _to_inline_svg(narrow_svg)]
    contents = {output_directory / FIGURES_DIRECTORY / name: data for name, data in figure_files.items()}
    contents[output_directory / REPORT_FILE] = _render_html(page, inline_svgs, list(figure_files)).encode()
    _replace_report_files(output_directory, contents)
    return output_directory / REPORT_FILE


def _to_inline_svg(svg: bytes) -> Markup:
    return Markup(_SVG_PROLOGUE_AND_METADATA.sub("", svg.decode()))  # Matplotlib has escaped the text


def _render_html(page: Page, inline_svgs: Mapping[str, list[Markup]], figure_names: list[str]) -> str:
    parts: list[Table | Chart] = []
    for part in page.parts:
        parts += part.split_columns() if isinstance(part, Table) else [part]
    script = resources.files(__package__).joinpath("page.js").read_text(encoding="utf-8")
    return _TEMPLATES.get_template("page.html").render(
        page=page._replace(parts=parts),
        inline_svgs=inline_svgs,
        figure_names=figure_names,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )


def _replace_report_files(output_directory: Path, contents: Mapping[Path, bytes]) -> None:
    """Stage `contents`, and then replace the files of the earlier report without being interrupted."""
    staging_directory = lock_output_directory(output_directory)
    old_paths = list_report_files(output_directory)
    for index, (path, data) in enumerate(contents.items()):
        if os.path.lexists(path) and path not in old_paths:
            raise InputError(
                f"{path}: no report of Slicewave's lists this file; move or delete it, and repeat "
                "`slicewave report`"
            )
        (staging_directory / str(index)).write_bytes(data)
    with critical_section():
        # This comes first, so that a full disk leaves the earlier report intact.
        (output_directory / FIGURES_DIRECTORY).mkdir(exist_ok=True)
        for path in old_paths:
            path.unlink()
        for index, path in enumerate(contents):
            shutil.move(staging_directory / str(index), path)
