"""What `equipment` assumes and refuses before any search, and its cache."""

import sys
from dataclasses import replace

import pytest

from slicewave import InputError, Mode, Rules
from slicewave.api.physical import apply_equipment
from slicewave.physical import library as library_module
from tests.grooming.factories import make_network
from tests.physical.networks import GRID, MODES, write_library


@pytest.fixture
def computed_layers(monkeypatch, tmp_path):
    """Use an empty cache, and return a list that receives each layer that GNPy computes."""
    from slicewave.physical import figures

    monkeypatch.setenv("SLICEWAVE_CACHE_DIR", str(tmp_path / "cache"))
    compute_figures = figures.compute_figures
    layers = []

    def record_figures(*arguments):
        layers.append(compute_figures(*arguments))
        return layers[-1]

    monkeypatch.setattr(figures, "compute_figures", record_figures)
    return layers


def make_line(km=80, **link_fields):
    topology = make_network("ab", wavelengths=None, gbps=None, km=km)
    return replace(topology, links=(topology.links[0]._replace(**link_fields),))


def test_default_library_supplies_modes_grid_and_slots():
    topology, rules = apply_equipment(make_line(), Rules(equipment="default"))
    voyager_modes = {
        mode.gnpy_mode: (mode.gbps, mode.slots) for mode in rules.modes if mode.part == "Voyager"
    }
    assert voyager_modes == {"mode 1": (100, 3), "mode 2": (400, 6), "mode 3": (300, 5), "mode 4": (200, 6)}
    assert str(rules.grid) == GRID
    assert topology.wavelengths == (196_100 - 191_325) / 12.5


@pytest.mark.parametrize(("line_rate_gbps", "grid"), [(100, None), (None, "fixed:50:191.35")])
def test_line_rate_or_fixed_grid_selects_library_modes(tmp_path, line_rate_gbps, grid):
    topology = replace(make_line(), wavelength_gbps=line_rate_gbps)
    _, rules = apply_equipment(topology, Rules(equipment=write_library(tmp_path), grid=grid))
    assert [(mode.name, mode.slots) for mode in rules.modes] == [("QPSK", 1)]
    assert rules.grid.get_channel(0)[1] == 50


def test_letter_case_of_library_names_is_ignored(tmp_path):
    library = write_library(tmp_path)
    expected = apply_equipment(make_line(fibre_type="NZDF"), Rules(equipment=library, **change_mode()))
    modes = change_mode(gnpy_type="pluggable", gnpy_mode="qpsk")
    topology, rules = apply_equipment(make_line(fibre_type="nzdf"), Rules(equipment=library, **modes))
    assert (topology.physical_layer.links, rules) == (expected[0].physical_layer.links, expected[1])


def change_mode(**fields):
    return {"modes": [Mode.parse(MODES[0].model_dump() | fields)]}


@pytest.mark.parametrize(
    ("topology", "rules", "message"),
    [
        (
            make_line(),
            change_mode(gnpy_type="Plugable"),
            'transceiver "Plugable" .* did you mean "Pluggable"',
        ),
        (make_line(), change_mode(gnpy_mode="8QAM"), 'no mode "8QAM" .* "QPSK", "16QAM"'),
        (make_line(), change_mode(gnpy_type=None, gnpy_mode=None), 'no transceiver .* a mode "100G"'),
        (make_line(), change_mode(slots=3), 'mode "100G" is 37.5 GHz wide .* min_spacing .* 50 GHz'),
        (make_line(fibre_type="LEAF"), {}, 'link a - b: the fibre type "LEAF" .* "SSMF"'),
        (make_line(loss_db=0.22), {}, "link a - b has loss_db=0.22 over 80 km"),
        (make_line(km=None), {}, "link a - b has no length"),
        (make_line(wavelengths=400), {}, "slot 384 .* 191.275 to 196.125 THz .* at most --wavelengths 384"),
        (make_line(), {"grid": "flex:12.5:186"}, "slot 0 .* a --grid that starts at 191.3 THz"),
        (replace(make_line(), wavelength_gbps=10), {"modes": ()}, "no mode .* wavelength_gbps=10"),
    ],
)
def test_unknown_or_unfit_equipment_is_named(tmp_path, topology, rules, message):
    with pytest.raises(InputError, match=message):
        apply_equipment(
            topology, Rules(**{"equipment": write_library(tmp_path), "modes": MODES, "grid": GRID} | rules)
        )


def test_invalid_library_is_named(tmp_path):
    library = write_library(tmp_path, span={"max_lenght": 100})
    with pytest.raises(InputError, match=r"GNPy rejects the equipment library .*library.json: .*max_lenght"):
        apply_equipment(make_line(), Rules(equipment=library))
    library.write_text('{"elements": []}')
    with pytest.raises(InputError, match=r'library.json: .* needs a list of "Edfa"'):
        apply_equipment(make_line(), Rules(equipment=library))


@pytest.mark.parametrize(("version", "message"), [((3, 12), r"slicewave\[gnpy\]"), ((3, 13), "Python 3.13")])
def test_missing_gnpy_is_explained(monkeypatch, version, message):
    monkeypatch.setattr(library_module, "is_gnpy_installed", lambda: False)
    monkeypatch.setattr(sys, "version_info", version)
    with pytest.raises(InputError, match=message):
        apply_equipment(make_line(), Rules(equipment="default"))


def test_cache_is_keyed_on_the_network_the_library_and_the_modes(tmp_path, computed_layers):
    rules = Rules(equipment=write_library(tmp_path), modes=MODES, grid=GRID)
    first, _ = apply_equipment(make_line(), rules)
    second, _ = apply_equipment(make_line(), rules.model_copy(update={"margin_db": 4}))
    assert len(computed_layers) == 1
    assert second.physical_layer == first.physical_layer

    apply_equipment(make_line(loss_db=25), rules, earlier=first)
    apply_equipment(first, Rules(equipment=rules.equipment, grid=GRID, **change_mode(slots=5)))
    write_library(tmp_path, span={"EOL": 2})
    apply_equipment(first, rules)
    assert len({layer.links["0"].noise["100G"] for layer in computed_layers}) == 4


def test_corrupt_or_unwritable_cache_is_only_a_miss(tmp_path, computed_layers, monkeypatch):
    rules = Rules(equipment=write_library(tmp_path), modes=MODES, grid=GRID)
    expected, _ = apply_equipment(make_line(), rules)
    (entry,) = (tmp_path / "cache" / "physical").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b'"margin_db":2', b'"margin_db":0'))
    assert apply_equipment(make_line(), rules)[0] == expected
    monkeypatch.setenv("SLICEWAVE_CACHE_DIR", str(entry))  # a file, in which no directory can be created
    assert apply_equipment(make_line(), rules)[0] == expected
    assert len(computed_layers) == 3
