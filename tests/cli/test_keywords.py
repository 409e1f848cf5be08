"""Every option of a command is a keyword of the function of the same name."""

from inspect import Parameter, signature
from typing import get_args

import pytest
from typer.main import get_command

import slicewave as sw
from slicewave.cli.main import app

COMMANDS = get_command(app).commands
FUNCTION_NAMES = {"compile": "compile_kernels", "report": "write_report"}
# A repeatable option becomes a collection with a plural name, and `with` and `from` are reserved in Python.
KEYWORDS = {
    "--set": "settings",
    "--flow-set": "flow_settings",
    "--with": "changes",
    "--resource": "resources",
    "--column": "columns",
    "--ignore-column": "ignore",
    "--mode": "modes",
    "--from": "existing",
}
TERMINAL_OPTIONS = {"--json", "--show"}


def list_keywords(function):
    """Return the named parameters of `function`, and the keys of its `**options: Unpack[...]`."""
    keywords = set()
    for parameter in signature(function).parameters.values():
        if parameter.kind is Parameter.VAR_KEYWORD:
            (typed_dict,) = get_args(parameter.annotation)
            keywords |= typed_dict.__annotations__.keys()
        else:
            keywords.add(parameter.name)
    return keywords


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"solvers"}))
def test_every_option_is_typed_keyword(command):
    options = {parameter.opts[0] for parameter in COMMANDS[command].params} - TERMINAL_OPTIONS
    expected = {
        KEYWORDS.get(option, option.removeprefix("--").replace("-", "_"))
        for option in options
        if option.startswith("--")
    }
    assert expected
    assert (
        expected - list_keywords(getattr(sw, FUNCTION_NAMES.get(command, command.replace("-", "_")))) == set()
    )
