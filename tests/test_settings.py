"""Error messages for invalid settings."""

import pytest

import slicewave as sw


@pytest.mark.parametrize(
    ("settings_class", "values", "message"),
    [
        (sw.Rules, {"headroom": 2}, "^headroom = 2: input should be less than 1$"),
        (sw.Rules, {"headrom": 0}, 'did you mean "headroom"'),
        (sw.Range, {"low": 1}, '"high" is missing'),
        (sw.Objective, {}, "every weight is 0"),
        (sw.Tidal, {"flows": "many"}, "^flows = 'many'"),
        (sw.Workload, {"cpu": {"low": -1, "high": 1}}, r"^cpu\.low = -1: "),
    ],
)
def test_constructor_and_parse_raise_input_error(settings_class, values, message):
    with pytest.raises(sw.InputError, match=message):
        settings_class(**values)
    with pytest.raises(sw.InputError, match=message):
        settings_class.parse(values)
