import re
import runpy
import subprocess
import sys
from pathlib import Path

TINY_POLICY = Path(__file__).parents[1] / "examples" / "agents" / "tiny_policy.py"


def test_tiny_policy_outperforms_baselines_using_only_public_names(tmp_path):
    source = TINY_POLICY.read_text(encoding="utf-8")
    assert len(source.splitlines()) < 90
    assert not re.search(r"from slicewave|\._[a-z]", source)
    output = subprocess.check_output([sys.executable, TINY_POLICY], cwd=tmp_path, text=True)
    r2c = {line.split()[0]: float(line.split()[-1]) for line in output.splitlines()}
    assert r2c["tiny"] > max(r2c["grc"], r2c["monte-carlo"]) + 0.05


def test_routing_ppo_trains_and_is_evaluated_beside_first_fit(capsys):
    example = runpy.run_path(str(TINY_POLICY.with_name("routing_ppo.py")))
    example["main"](env_count=4, rollout_count=2, flow_count=600)
    rows = dict(line.split(" blocks ") for line in capsys.readouterr().out.splitlines())
    blocking_by_solver = {name.strip(): values.split() for name, values in rows.items()}
    assert list(blocking_by_solver) == ["ppo", "ksp-ff, 5 paths", "ksp-ff, 50 paths"]
    # Any policy that obeys the mask carries most flows, and one that does not would block most.
    assert all(float(value.rstrip("%")) < 25 for value in blocking_by_solver["ppo"])
