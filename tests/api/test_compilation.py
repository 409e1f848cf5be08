"""`slicewave compile`. With --precompiled, pytest also checks that no other test compiles a kernel."""

import re
from pathlib import Path

import pytest

import slicewave as sw
from slicewave.api import warmup_jobs
from tests.cli.commands import run_command

KERNEL_DEFINITION = re.compile(r"^@(?:monomorphic_)?kernel\ndef (\w+)", re.MULTILINE)


def test_every_kernel_is_in_the_cache(request):
    if not request.config.getoption("precompiled"):
        pytest.skip("run `slicewave compile`, and then pytest with --precompiled")
    kernels = [
        (path, name)
        for path in Path(sw.__file__).parent.rglob("*.py")
        for name in KERNEL_DEFINITION.findall(path.read_text(encoding="utf-8"))
    ]
    missing_names = [
        name for path, name in kernels if not any(path.parent.glob(f"__pycache__/{path.stem}.{name}-*.nbc"))
    ]
    assert len(kernels) > 50
    assert missing_names == []


def test_failed_job_is_an_error(monkeypatch):
    monkeypatch.setattr(warmup_jobs, "WARMUP_JOBS", {"unknown": None})
    with pytest.raises(RuntimeError, match=r'(?s)warm-up job "unknown" exited with 1.*KeyError'):
        sw.compile_kernels()


def test_command_runs_each_job(monkeypatch, capsys):
    monkeypatch.setattr(warmup_jobs, "WARMUP_JOBS", {"routing": None})
    assert run_command(capsys, "compile", "--workers", 1) == (0, "", "Every kernel is compiled.\n")
    assert "workers must be at least 1, got 0" in run_command(capsys, "compile", "--workers", 0)[2]
