import signal

import numpy as np
import pytest

from slicewave.core.errors import InputError
from slicewave.core.output_directory import output_scope
from slicewave.learning.model_files import (
    CHECKPOINT_FILE,
    MODEL_FILE,
    ModelFile,
    read_model,
    write_model_file,
)
from slicewave.learning.training import reserve_training_directory, run_training

AGENT = "sum"
RECIPE = {"seed": 0, "settings": {"step": 1}}


class SumTrainer:
    """Adds the number of each round to a sum. It raises SIGINT in the middle of round `interrupt_at`."""

    def __init__(self, total, interrupt_at=None):
        self.total = total
        self.done = 0
        self.sum = 0
        self.interrupt_at = interrupt_at

    def train_round(self):
        self.done += 1
        if self.done == self.interrupt_at:
            signal.raise_signal(signal.SIGINT)
        self.sum += self.done
        return {"round": self.done, "sum": self.sum}

    def export_model(self):
        return ModelFile({"sum": np.array(self.sum)}, {})

    def export_checkpoint(self):
        return ModelFile({"sum": np.array(self.sum)}, {"done": self.done})

    def restore_checkpoint(self, checkpoint):
        self.sum = int(checkpoint.tensors["sum"])
        self.done = checkpoint.description["done"]

    def get_metrics(self):
        return {"sum": self.sum}


@pytest.mark.usefixtures("ctrl_c")
def test_interrupt_saves_completed_round_and_resume_finishes_training(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_training(AGENT, SumTrainer(10, interrupt_at=4), RECIPE, tmp_path)
    assert read_model(tmp_path, AGENT).tensors["sum"] == 10
    training = run_training(AGENT, SumTrainer(10, interrupt_at=4), RECIPE, tmp_path, resume=True)
    assert training.results == {"sum": 55}
    lines = (tmp_path / "curve.csv").read_text().splitlines()
    assert lines == ["round,sum", *(f"{n},{n * (n + 1) // 2}" for n in range(1, 11))]


def test_resume_rejects_changed_recipe_or_shorter_length(tmp_path):
    run_training(AGENT, SumTrainer(3), RECIPE, tmp_path)
    with pytest.raises(InputError, match="trained with step = 1, not 2"):
        run_training(AGENT, SumTrainer(5), RECIPE | {"settings": {"step": 2}}, tmp_path, resume=True)
    with pytest.raises(InputError, match="trained for 3 already"):
        run_training(AGENT, SumTrainer(2), RECIPE, tmp_path, resume=True)


@output_scope()
def test_existing_model_is_overwritten_only_with_force(tmp_path):
    run_training(AGENT, SumTrainer(3), RECIPE, tmp_path)
    with pytest.raises(InputError, match="holds a model"):
        reserve_training_directory(tmp_path, resume=False, force=False)
    reserve_training_directory(tmp_path, resume=False, force=True)
    (tmp_path / CHECKPOINT_FILE).unlink()
    with pytest.raises(InputError, match="cannot resume"):
        reserve_training_directory(tmp_path, resume=True, force=False)
    (tmp_path / "summary.json").unlink()
    with pytest.raises(InputError, match="not part of a result"):
        reserve_training_directory(tmp_path, resume=False, force=True)


def test_invalid_model_file_is_reported(tmp_path):
    run_training(AGENT, SumTrainer(3), RECIPE, tmp_path)
    (tmp_path / "truncated").write_bytes((tmp_path / MODEL_FILE).read_bytes()[:-3])
    for file_name, message in [
        (MODEL_FILE, "a model for sum"),
        (CHECKPOINT_FILE, "not a model"),
        ("truncated", "damaged"),
        ("curve.csv", "not a model"),
        ("absent", "no such model"),
    ]:
        with pytest.raises(InputError, match=message):
            read_model(tmp_path / file_name, "dqmc")


def test_non_contiguous_tensor_round_trips(tmp_path):
    description = {"job": "model", "format_version": 1, "agent": "dqmc"}
    write_model_file(tmp_path / MODEL_FILE, ModelFile({"w": np.arange(6).reshape(2, 3).T}, description))
    assert read_model(tmp_path, "dqmc").tensors["w"].tolist() == [[0, 3], [1, 4], [2, 5]]
