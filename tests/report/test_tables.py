import pytest
from markdown_it import MarkdownIt

from slicewave.report.tables import Table, format_percent

NAMES = ["<b>&amp;", "a|b", "*x* _y_ a_b", "[link](x)", "`$\\#~", "two\nlines"]


def test_markdown_escapes_names():
    text = Table("Title", ["Solver", "Mean"], [[name, "1 ± 2"] for name in NAMES]).to_markdown()
    tokens = MarkdownIt().enable("table").parse(text)
    cells = [[(part.type, part.content) for part in token.children] for token in tokens if token.children]
    assert cells[3::2] == [[("text", name.replace("\n", " "))] for name in NAMES]


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [(0, "0.0%"), (0.1234, "12.3%"), (3e-6, "0.0003%"), (0.9998, "99.98%"), (1, "100.0%")],
)
def test_percentage_is_not_rounded_to_0_or_100(fraction, expected):
    assert format_percent(fraction, 1) == expected


def test_latex_escapes_names():
    text = Table("50% of it", ["Solver", "Mean"], [["[a]_b & \\input{x}", "−1 ± 2 µs"]]).to_latex()
    assert r"\caption{50\% of it.}" in text
    assert r"{[}a{]}\_b \& \textbackslash{}input\{x\} & $-$1 $\pm$ 2 $\mu$s \\" in text
    assert r"\begin{tabular}{lr}" in text
