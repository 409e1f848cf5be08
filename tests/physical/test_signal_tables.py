"""The integer tables of the search, against the floating-point sums that the verifier uses."""

import numpy as np
import pytest

from slicewave.grooming.model.network import UNLIMITED
from slicewave.grooming.model.signal_tables import BIN_SHIFT, LAST_BIN, build_signal_tables
from slicewave.network.physical_layer import PhysicalLayer


def draw_layer(rng, has_penalties):
    links = {}
    for index in range(12):
        noise = rng.uniform(0.001, 0.012)
        links[str(index)] = {
            "source": "a",
            "target": "b",
            "length_km": 1,
            "noise": {"low": noise * rng.uniform(0.7, 1), "middle": noise, "high": noise if index else None},
            "distortion": {"cd_ps_nm": rng.uniform(500, 5_000), "pdl_db_squared": rng.uniform(1, 4)},
        }
    modes = {}
    for name, required_osnr_db, max_cd_ps_nm in (
        ("low", 18, 9_000),
        ("middle", 19, 20_000),
        ("high", 21, 12_000),
    ):
        modes[name] = {
            "required_osnr_db": required_osnr_db,
            "baud_gbd": 63,
            "terminal_noise": 7e-4,
            "terminal_distortion": {"pdl_db_squared": 2},
        }
        if has_penalties:
            modes[name]["cd_penalty"] = [(0, 0), (4_000, 0), (max_cd_ps_nm, 0.5)]
            modes[name]["pdl_penalty"] = [(0, 0), (1, 0.5), (2, 1), (4, 2.5)]
    return PhysicalLayer(margin_db=2, links=links, modes=modes)


def is_feasible(tables, mode, values):
    if (values > tables.limits[mode]).any():
        return False
    penalty = sum(
        row[min(values[column] >> BIN_SHIFT, LAST_BIN)] for column, row in enumerate(tables.penalties[mode])
    )
    return values[tables.noise_column[mode]] <= tables.noise_limits[mode, penalty]


@pytest.mark.parametrize("has_penalties", [False, True])
def test_tables_reject_every_negative_margin_and_accept_nearly_every_other(has_penalties):
    rng = np.random.default_rng(0)
    layer = draw_layer(rng, has_penalties)
    tables = build_signal_tables(layer, list(layer.links), list(layer.modes), UNLIMITED)
    outcomes = set()
    for _ in range(1_000):
        path = rng.choice(len(layer.links), rng.integers(1, 9), replace=False)
        flags = [is_feasible(tables, mode, tables.link_values[path].sum(axis=0)) for mode in range(3)]
        for flag, name in zip(flags, layer.modes, strict=True):
            margin_db = layer.estimate_quality(map(str, path), name).margin_db
            assert margin_db >= 0 if flag else margin_db < 0.01
            outcomes.add((name, flag))
        assert all(flags[mode] >= flags[other] for mode, other in np.argwhere(tables.is_as_tolerant))
    assert len(outcomes) == 6
    assert tables.is_as_tolerant[1, 2]
    assert tables.is_as_tolerant[0, 1] != has_penalties  # its limit on CD is lower
