"""Model and checkpoint files of format 1, whose descriptions lack keys that later releases added."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slicewave.core.errors import prefix_errors
from slicewave.formats.migrations.documents import StoredDocument, complete_rules, is_format_1

# The settings that release 0.1.0 did not have, with the values that describe its behaviour.
_LEARNER_SETTINGS = {"loss": "huber"}
_DQMC_SETTINGS = _LEARNER_SETTINGS | {
    "preset": "improved",
    "bandwidth_of": "nodes",
    "noise_on": "values",
    "taken_cpu": "rest",
}
_ADMIRE_SETTINGS = _LEARNER_SETTINGS | {"preset": "improved", "start": "tuned", "steps": "choices"}

_DQMC_AGENTS = ("dqmc", "dqn")
_ADMIRE_AGENTS = ("admire", "dgat", "admire-plus")
_GROOMING_AGENTS = ("tuned-weights", *_ADMIRE_AGENTS)


def migrate_model_description(description: Mapping[str, Any], path: Path) -> StoredDocument:
    """Return the description of a model or a checkpoint with every key of the current format.

    Args:
        description: The JSON document in the file's header, in any supported format version.
        path: The file, for error messages.

    Raises:
        InputError: The stored grooming rules are invalid.
    """
    migrated = StoredDocument(description, path)
    # A checkpoint has the agent's keys under "trainer", and a model has them at the top level.
    agent_keys = migrated
    if isinstance(description.get("trainer"), dict):
        agent_keys = StoredDocument(description["trainer"], path)
        migrated["trainer"] = agent_keys
    if not is_format_1(description):
        return migrated

    agent = description.get("agent")
    if agent in _DQMC_AGENTS:
        agent_keys.setdefault("reads_links", False)
    elif agent in _ADMIRE_AGENTS:
        agent_keys.setdefault("steps", "choices")
    match description:
        case {"recipe": {"settings": dict(settings)} as recipe}:
            with prefix_errors(path):
                migrated["recipe"] = {**recipe, "settings": _complete_settings(agent, settings)}
    return migrated


def _complete_settings(agent: object, settings: dict[str, Any]) -> dict[str, Any]:
    if agent in _GROOMING_AGENTS:
        settings = settings | complete_rules(settings)
    if agent in _ADMIRE_AGENTS:
        return _ADMIRE_SETTINGS | settings
    if agent in _DQMC_AGENTS:
        return _DQMC_SETTINGS | settings
    if agent == "dqmc-graph":
        return _LEARNER_SETTINGS | settings
    return settings
