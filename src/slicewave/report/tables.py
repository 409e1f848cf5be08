"""A table of text, and its Markdown and LaTeX forms. Both escape all text, which may come from users."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from slicewave.core.text_format import get_display_width

MAX_TABLE_ROWS = 20_000  # per table; a browser loads this many in a second or two
_MAX_COLUMNS = 9  # this many fit across A4 paper
_MAX_UNWRAPPED_LATEX_CHARACTERS = 40
_MAX_PERCENT_DECIMALS = 6  # a smaller difference can be floating-point rounding error
# Widths in characters, for deciding whether a table fits a phone's screen.
_PHONE_WIDTH = 48
_WRAPPED_COLUMN_WIDTH = 15
_CELL_PADDING = 1.4
_BOLD_WIDTH_FACTOR = 1.15

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_NAME_BOUNDARY = re.compile(r"(?=[,;:] | [-→(])")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~#]|(?<!\w)_|_(?!\w)")
_LATEX_ESCAPES = str.maketrans(
    {special: "\\" + special for special in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"±": r"$\pm$", "−": "$-$", "µ": r"$\mu$", "≥": r"$\geq$", "≤": r"$\leq$", "×": r"$\times$"}
)


class Table(NamedTuple):
    """A table whose cells are formatted text.

    Attributes:
        title: Its heading.
        header: The column names. It is empty for a table without a header row.
        rows: The cells of each row.
        note: The caption.
        text_columns: The number of left-aligned columns. Those that follow hold numbers.
        folded_after: The number of rows that a page shows at first. The others appear on request, or when a
            search matches them.
        routes: For each row, the indices of the links to draw on the map as its route and as its backup.
        prints_all_rows: Whether printing includes the folded rows.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1
    folded_after: int = 25
    routes: Sequence[tuple[Sequence[int], Sequence[int]]] = ()
    prints_all_rows: bool = False

    def drop_empty_columns(self) -> "Table":
        """Return a copy without the columns in which every cell is empty."""
        columns = [column for column in range(len(self.header)) if any(row[column] for row in self.rows)]
        return self._select_columns(columns)

    def split_columns(self) -> list["Table"]:
        """Return the table as one or more parts that each fit A4 paper, and each start with column 0."""
        column_count = len(self.header)
        part_count = math.ceil((column_count - 1) / (_MAX_COLUMNS - 1))
        if part_count <= 1:
            return [self]
        columns_per_part = math.ceil((column_count - 1) / part_count)
        parts = []
        for start in range(1, column_count, columns_per_part):
            part = self._select_columns([0, *range(start, min(start + columns_per_part, column_count))])
            parts.append(part if start == 1 else part._replace(title=f"{self.title}, continued"))
        return parts

    def fits_phone_screen(self) -> bool:
        """Return whether the table's estimated width fits a phone. If not, each row is shown as a card."""
        total_width = 0.0
        for column, (name, *cells) in enumerate(zip(self.header, *self.rows, strict=False)):
            cell_width = get_display_width(max(cells, key=len, default=""))
            if column < self.text_columns:
                cell_width = min(cell_width, _WRAPPED_COLUMN_WIDTH)
            word_widths = [_BOLD_WIDTH_FACTOR * get_display_width(word) for word in name.split()]
            total_width += _CELL_PADDING + max([cell_width, *word_widths])
        return total_width <= _PHONE_WIDTH

    def to_markdown(self) -> str:
        """Return a Markdown section with the title, the table and the note."""
        alignments = [":--" if column < self.text_columns else "--:" for column in range(len(self.header))]
        lines = [f"## {_escape_markdown(self.title)}", "", _format_markdown_row(self.header)]
        lines += map(_format_markdown_row, (alignments, *self.rows))
        if self.note:
            lines += ["", _escape_markdown(self.note)]
        return "\n".join(lines) + "\n"

    def to_latex(self) -> str:
        """Return a LaTeX `table` environment, which needs the booktabs package."""
        caption = _escape_latex(f"{self.title}. {self.note}".strip())
        column_types = "".join(map(self._get_latex_column_type, range(len(self.header))))
        lines = [
            r"\begin{table}",
            r"  \centering\small",
            rf"  \caption{{{caption}}}",
            rf"  \begin{{tabular}}{{{column_types}}}",
            r"    \toprule",
            _format_latex_row(self.header),
            r"    \midrule",
            *map(_format_latex_row, self.rows),
            r"    \bottomrule",
            r"  \end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _select_columns(self, columns: Sequence[int]) -> "Table":
        return self._replace(
            header=[self.header[column] for column in columns],
            rows=[[row[column] for column in columns] for row in self.rows],
            text_columns=sum(column < self.text_columns for column in columns),
        )

    def _get_latex_column_type(self, column: int) -> str:
        if any(len(row[column]) > _MAX_UNWRAPPED_LATEX_CHARACTERS for row in self.rows):
            return r"p{0.3\linewidth}"
        return "l" if column < self.text_columns else "r"


def truncate_table(table: Table, truncation_note: str = "", total_rows: int = 0) -> Table:
    """Return `table` with at most `MOST_ROWS` rows, and with a note if rows are omitted.

    Args:
        table: The table.
        truncation_note: A sentence on where the omitted rows can be found.
        total_rows: The full number of rows, if the caller has already omitted some.
    """
    total_rows = total_rows or len(table.rows)
    if total_rows <= MAX_TABLE_ROWS:
        return table
    note = f"{table.note} These are the first {MAX_TABLE_ROWS:,} of {total_rows:,}. {truncation_note}"
    return table._replace(
        rows=table.rows[:MAX_TABLE_ROWS], routes=table.routes[:MAX_TABLE_ROWS], note=note.strip()
    )


def format_percent(fraction: float, decimals: int) -> str:
    """Format `fraction` with `decimals` decimals, or with more if it would falsely round to 0% or 100%."""
    if 0 < fraction < 1:
        while round(100 * fraction, decimals) in (0, 100) and decimals < _MAX_PERCENT_DECIMALS:
            decimals += 1
    return f"{fraction:.{decimals}%}"


def isolate_bidirectional_text(text: str) -> str:
    """Insert left-to-right marks between the names in `text`, if it has right-to-left characters.

    Otherwise two adjacent Arabic or Hebrew names would be displayed in reverse order, reversing a route.
    """
    return _NAME_BOUNDARY.sub("\u200e", text) if _RIGHT_TO_LEFT.search(text) else text


def format_single_line(text: str, max_length: int | None = None) -> str:
    """Return `text` without line breaks and control characters, truncated to `max_length` characters."""
    text = _UNPRINTABLE.sub(" ", text)
    if max_length is None or len(text) <= max_length:
        return text
    return text[: max_length - 1] + "…"


def _format_markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escape_markdown, cells))} |"


def _format_latex_row(cells: Sequence[str]) -> str:
    return "    " + " & ".join(map(_escape_latex, cells)) + r" \\"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", format_single_line(text))


def _escape_latex(text: str) -> str:
    return format_single_line(text).translate(_LATEX_ESCAPES)
