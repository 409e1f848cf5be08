"""Comparison of current results with the values that a release read from its own files."""

import json
from pathlib import Path


def read_expected(name):
    """Return the values that the release itself read from the saved result `name`."""
    return json.loads(Path("values", f"{name}.json").read_bytes())


def restrict_to_keys(actual, expected):
    """Return `actual` as JSON values, without the keys that `expected` does not have."""
    actual = json.loads(json.dumps(actual))
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: restrict_to_keys(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(restrict_to_keys, actual, expected))
    return actual
