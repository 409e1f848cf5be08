"""The `Job` descriptors: each one is enough to run, save, read and verify its job."""

import subprocess
import sys

import pytest

import slicewave as sw
from slicewave.api.jobs import JOB_NAMES, get_job
from slicewave.core.output_directory import read_summary

SMALL_SCENARIOS = {
    "placement": ("bteurope", {"requests.count": 3}),
    "grooming": ("admire9", {"traffic.flows": 5}),
    "routing": ("nsfnet", {"arrivals.count": 20, "arrivals.warmup": 0}),
}


@pytest.mark.parametrize("name", JOB_NAMES)
def test_descriptor_runs_reads_and_verifies_its_job(name, tmp_path):
    job = get_job(name)
    assert job.run is getattr(sw, job.command)
    result = job.run(job.scenario_class.load(*SMALL_SCENARIOS[name]), out=tmp_path)
    assert (result.solver, read_summary(tmp_path)["job"]) == (job.default_solver, name)
    assert type(result) is type(job.read(tmp_path)) is job.result_class
    assert job.verify(tmp_path).holds


@pytest.mark.parametrize(
    ("statement", "unexpected_modules"),
    [
        ("pass", {"numpy", "pydantic"}),
        ("get_job('placement')", {"slicewave.api.grooming", "slicewave.api.routing", "matplotlib"}),
        ("get_job('grooming')", {"slicewave.api.placement", "slicewave.placement.solvers", "matplotlib"}),
        ("get_job('routing')", {"slicewave.api.placement", "slicewave.grooming.bounds", "highspy"}),
    ],
)
def test_job_loads_only_its_own_modules(statement, unexpected_modules):
    script = f"import sys; from slicewave.api.jobs import get_job; {statement}; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not unexpected_modules.intersection(loaded_modules)
