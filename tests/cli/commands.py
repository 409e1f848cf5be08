"""Running a command in the test's own process."""

import pytest

from slicewave.cli.main import main


def run_command(capsys, *arguments):
    """Return the exit code, the standard output and the standard error of `slicewave ARGUMENTS`."""
    with pytest.raises(SystemExit) as exit_info:
        main(list(map(str, arguments)))
    return exit_info.value.code, *capsys.readouterr()
