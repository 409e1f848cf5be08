"""The examples in the README and the docs run as written, and their links resolve."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from slicewave.cli.main import main

REPOSITORY_ROOT = Path(__file__).parents[1]
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/**/*.md"))]
CODE_BLOCK = re.compile(r"^```(\w+)(?: +title=\"([^\"]+)\")?\n(.*?)^```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!https?:|#)([^)#]+)")

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def run_slicewave_commands(script):
    """Run each line of the shell script that calls `slicewave`, and assert that its exit code is 0."""
    for line in script.replace("\\\n", " ").splitlines():
        if not line.startswith("slicewave "):
            continue
        arguments = shlex.split(line, comments=True)[1:]
        with pytest.raises(SystemExit) as exit_info:
            main(arguments)
        assert exit_info.value.code == 0, line


@for_each_page
def test_examples_run(page, tmp_path, monkeypatch):
    """Save each code block that has a title under that file name, and run the `python` and `sh` blocks."""
    if page.stem == "physical":
        pytest.importorskip("gnpy", reason="GNPy installs only on Python 3.11 and 3.12")
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "docs"}
    for language, title, code in CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        elif language == "sh":
            run_slicewave_commands(code)


@for_each_page
def test_relative_links_resolve(page):
    targets = RELATIVE_LINK.findall(page.read_text(encoding="utf-8"))
    missing_targets = [target for target in targets if not (page.parent / target).exists()]
    assert missing_targets == []
