"""The reference pages match the commands, their options and the public names."""

import re
from pathlib import Path

from typer.main import get_command

import slicewave
from slicewave.cli.main import app

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
COMMANDS = get_command(app).commands
OPTIONS = [
    option for command in COMMANDS.values() for option in command.params if option.opts[0].startswith("--")
]


def find_matches(page_name, pattern):
    """Return the set of matches of the regular expression `pattern` in a page of the docs."""
    return set(re.findall(pattern, (DOCS_DIRECTORY / page_name).read_text(encoding="utf-8")))


def test_command_reference_lists_every_command():
    assert find_matches("commands.md", r"\| `slicewave ([\w-]+)` \|") == set(COMMANDS)


def test_python_overview_lists_every_public_name():
    assert find_matches("python.md", r"`sw\.(\w+)`") == set(slicewave.__all__) - {"__version__"}


def test_every_option_has_help_text():
    assert [option.opts for option in OPTIONS if not option.help] == []


def test_documented_options_exist():
    option_names = {name for option in OPTIONS for name in option.opts}
    for page_name in "commands.md", "concepts.md", "python.md", "glossary.md":
        assert find_matches(page_name, r"`(--[\w-]+)") <= option_names


def test_paths_in_development_guide_exist():
    roots = [DOCS_DIRECTORY.parent, Path(slicewave.__file__).parent]
    paths = find_matches("development.md", r"`([\w./]+(?:/|\.pyi?))`")
    assert len(paths) > 50
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
