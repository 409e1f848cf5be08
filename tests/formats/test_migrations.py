"""A key that format 1 may omit is completed there, and is an error in a document of the current format."""

import json
from pathlib import Path

import pytest

import slicewave as sw
from slicewave.formats.migrations.controller_states import get_follower_count, upgrade_state_setup
from slicewave.formats.migrations.flow_decisions import migrate_flow_decisions
from slicewave.formats.migrations.models import migrate_model_description
from slicewave.formats.migrations.summaries import list_result_files

INPUTS = Path(__file__).parents[1] / "released/saved-0.1/inputs"
MODEL_PATH = Path("model.safetensors")


def save_plan(directory):
    sw.groom(INPUTS / "kite.json", INPUTS / "flows.csv", "min-wl", bound="none", out=directory)


def save_routing_run(directory):
    sw.route("nsfnet", solver="ksp-ff", count=20, warmup=0, out=directory)


def save_placement_run(directory):
    sw.place(INPUTS / "kite.json", INPUTS / "slices.jsonl", solver="grc", out=directory)


@pytest.mark.parametrize(
    ("save_result", "file_name", "key_path"),
    [
        (save_plan, "summary.json", "rules.one_way"),
        (save_plan, "summary.json", "shaping.split"),
        (save_plan, "summary.json", "notes"),
        (save_plan, "summary.json", "transceivers"),
        (save_plan, "plan.json", "earlier"),
        (save_routing_run, "summary.json", "rules.dedicated"),
        (save_routing_run, "summary.json", "duration"),
        (save_placement_run, "summary.json", "cost"),
        (save_placement_run, "summary.json", "max_moves"),
    ],
)
def test_missing_key_in_current_format_is_rejected(tmp_path, save_result, file_name, key_path):
    save_result(tmp_path)
    document = json.loads((tmp_path / file_name).read_bytes())
    assert document["format_version"] == 2
    parent_key, _, key = key_path.rpartition(".")
    parent = document[parent_key] if parent_key else document
    del parent[key]
    (tmp_path / file_name).write_text(json.dumps(document))
    with pytest.raises((sw.InputError, sw.VerificationError), match=f"{file_name}.*{key}"):
        sw.verify(tmp_path)


def test_file_list_is_inferred_only_for_format_1():
    summary = {"job": "training", "format_version": 1}
    assert "curve.csv" in list_result_files(summary)
    assert list_result_files(summary | {"format_version": 2}) is None


def test_model_description_is_completed_only_for_format_1():
    recipe = {"settings": {"headroom": 0.1}}
    description = {"job": "model", "format_version": 1, "agent": "admire", "recipe": recipe}
    migrated = migrate_model_description(description, MODEL_PATH)
    settings = migrated["recipe"]["settings"]
    assert migrated["steps"] == "choices"
    assert (settings["headroom"], settings["one_way"], settings["loss"]) == (0.1, True, "huber")

    current = migrate_model_description(description | {"format_version": 2}, MODEL_PATH)
    assert current["recipe"] == recipe
    with pytest.raises(sw.InputError, match=r'model\.safetensors: the key "steps" is missing'):
        _ = current["steps"]


def test_controller_rules_are_completed_only_for_format_1():
    topology = sw.Topology((sw.Node("a"),), ())
    stored = {"format_version": 1, "nodes": [], "links": [], "dedicated": True}
    migrated, _ = upgrade_state_setup(stored, topology)
    assert (migrated["one_way"], migrated["dedicated"]) == (True, True)

    current, _ = upgrade_state_setup(stored | {"format_version": 2}, topology)
    with pytest.raises(sw.InputError, match='the key "one_way" is missing'):
        _ = current["one_way"]


def test_follower_count_is_optional_only_for_format_1():
    assert get_follower_count(1, {}) is None
    assert get_follower_count(2, {"followed_by": 3}) == 3
    with pytest.raises(sw.InputError, match='the key "followed_by" is missing'):
        get_follower_count(2, {})


def test_flow_decision_gains_endpoints_and_modes_once():
    route = [{"path": ["a", "b"]}, {"path": ["b", "c"]}]
    decision = {"accepted": True, "lightpaths": route, "set_up": [], "tear_down": []}
    stored = [("carried", json.dumps(decision)), ("lost", '{"accepted": false}')]
    assert list(migrate_flow_decisions({"format_version": 2}, stored)) == []

    [(flow_id, migrated)] = migrate_flow_decisions({"format_version": 1}, stored)
    assert (flow_id, migrated["source"], migrated["target"]) == ("carried", "a", "c")
    assert [lightpath["mode"] for lightpath in migrated["lightpaths"]] == [None, None]
    assert list(migrate_flow_decisions({"format_version": 1}, [(flow_id, json.dumps(migrated))])) == []
