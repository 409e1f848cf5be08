"""A chart, and its rendering as SVG and PDF."""

import io
from collections.abc import Callable, Iterable
from typing import NamedTuple

import matplotlib.style
from matplotlib.figure import Figure

from slicewave.core.output_directory import format_figure_marker
from slicewave.report.style import FULL_WIDTH_INCHES, MATPLOTLIB_SETTINGS, suppress_glyph_warnings

# Matplotlib omits these keys, which would otherwise hold the current time or a URL.
_OMITTED_METADATA = {"svg": {"Date": None, "Type": None, "Format": None}, "pdf": {"CreationDate": None}}


class Chart(NamedTuple):
    """A figure that can be drawn at any width.

    Attributes:
        name: The stem of its file names.
        title: Its heading on the page.
        draw: Draws it on an empty figure. It adapts to the figure's width, and may change its height.
        height: The initial height, in inches.
        note: The caption.
        width: The width, in inches.
    """

    name: str
    title: str
    draw: Callable[[Figure], None]
    height: float
    note: str = ""
    width: float = FULL_WIDTH_INCHES


def render_chart(chart: Chart, extensions: Iterable[str] = ("svg", "pdf")) -> dict[str, bytes]:
    """Return the contents of a file of `chart` for each of `extensions`. The bytes are reproducible."""
    style = ["default", MATPLOTLIB_SETTINGS | {"svg.hashsalt": chart.name}]
    with matplotlib.style.context(style), suppress_glyph_warnings():  # type: ignore[arg-type]
        figure = Figure((chart.width, chart.height), layout="constrained")
        chart.draw(figure)
        contents = {}
        for extension in extensions:
            marker = format_figure_marker(f"{chart.name}.{extension}")
            metadata = {**_OMITTED_METADATA.get(extension, {}), "Creator": marker}
            buffer = io.BytesIO()
            figure.savefig(buffer, format=extension, metadata=metadata)
            figure.set_layout_engine(None)  # repeating the layout for the next format would double the time
            contents[extension] = buffer.getvalue()
    return contents
