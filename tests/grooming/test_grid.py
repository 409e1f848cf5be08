"""The ITU-T G.694.1 grids: channel frequencies, validation, and their storage with a plan."""

import pytest

from slicewave import Grid, InputError, Rules, groom, read_grooming
from tests.grooming.factories import MODES, make_flows, make_network


@pytest.mark.parametrize(
    ("grid", "wavelength", "slots", "channel"),
    [
        ("fixed:50:191.35", 0, 1, (191.35, 50, -280, 4)),
        ("fixed:50:191.35", 95, 1, (196.1, 50, 480, 4)),  # the last of the standard 96 channels
        ("Fixed: 200 GHz : 192.2 THz", 5, 1, (193.2, 200, 16, 16)),
        ("fixed:12.5:193.0875", 1, 1, (193.1, 12.5, 0, 1)),
        ("flex:12.5:193.05", 0, 3, (193.06875, 37.5, -5, 3)),
        ("flexible:12.5:193.05", 4, 4, (193.125, 50, 4, 4)),
        ("flex:6.25:193.1", 1, 6, (193.125, 37.5, 4, 3)),
        ("flex:75:191.325", 63, 1, (196.0875, 75, 478, 6)),
    ],
)
def test_channel_has_itu_centre_and_width(grid, wavelength, slots, channel):
    rules = Rules(grid=grid)
    assert rules.grid.get_channel(wavelength, slots) == channel
    assert Rules.from_stored(rules.to_stored()) == rules


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ("50", {}, "write fixed:SPACING_GHZ:CENTRE_THZ"),
        ("fixed:75:193.1", {}, "12.5, 25, 50 or a multiple of 100"),
        ("fixed:100:191.35", {}, "nearest are 191.3 and 191.4 THz"),
        ("flex:12.5:191.31", {}, "nearest are 191.30625 and 191.3125 THz"),
        ("flex:10:191.3", {}, "multiple of 6.25"),
        ("flex:12.5:1550", {}, "first_thz"),
        ("flex:6.25:191.3", {}, "a wavelength is 6.25 GHz wide"),
        ("fixed:50:191.35", {"modes": MODES}, 'mode "large" is 2 slots wide'),
        ("fixed:200:191.3", {"wavelengths": 384}, "slot 383 is at 267.9 THz"),
    ],
)
def test_nonstandard_grid_is_rejected(grid, options, message):
    with pytest.raises(InputError, match=message):
        groom(make_network("ab"), make_flows(("ab", 1)), "min-lp", grid=grid, **options)


def test_grid_has_no_default_and_is_saved_with_plan(tmp_path):
    line = make_network("ab", wavelengths=2)
    flows = make_flows(("ab", 8), ("ab", 8))
    assert groom(line, flows, "min-lp").channels == ()
    groom(line, flows, "min-lp", grid=Grid(kind="fixed", slot_ghz=100, first_thz=193.1), out=tmp_path)
    assert (tmp_path / "lightpaths.csv").read_text().splitlines()[2].endswith(",193.2,100.0,16,8,a > b")
    for result in read_grooming(tmp_path), groom(line, flows, "min-lp", existing=tmp_path):
        assert [channel.centre_thz for channel in result.channels] == [193.1, 193.2]
    with pytest.raises(InputError, match=r"on the grid fixed:100:193\.1"):
        groom(line, flows, "min-lp", existing=tmp_path, grid="fixed:50:193.1")
