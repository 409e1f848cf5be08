from collections import Counter

import pytest

from slicewave.core.object_snapshot import ObjectSnapshot
from slicewave.core.undo_log import UndoLog
from slicewave.grooming.verification.lightpath_ledger import ActiveLightpath


@pytest.fixture
def lightpath():
    instance = ActiveLightpath()
    for name in instance.__slots__:
        setattr(instance, name, [name])
    return instance


def test_nested_containers_and_attributes_are_restored_in_place(lightpath):
    log = UndoLog()
    counts = Counter(a=2)
    root = {"counts": counts, "ids": {1}, "objects": [log, lightpath]}
    root["cycle"] = root
    snapshot = ObjectSnapshot([root])
    counts.update("ab")
    root.pop("ids").add(2)
    root["objects"].clear()
    log.is_recording = True
    lightpath.loads.append(1)
    lightpath.name = None
    snapshot.restore()
    assert root["counts"] is counts
    assert (counts, root["ids"], root["objects"]) == ({"a": 2}, {1}, [log, lightpath])
    assert (log.is_recording, lightpath.loads, lightpath.name) == (False, ["loads"], ["name"])


def test_constant_types_are_not_followed(lightpath):
    snapshot = ObjectSnapshot([[lightpath]], (ActiveLightpath,))
    lightpath.name = None
    snapshot.restore()
    assert lightpath.name is None
