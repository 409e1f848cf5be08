"""Every field that a reader accepts either constrains the job or is reported as unused by it.

Each case changes one field of a small input. The job must then decide differently, fail, or report the field.
"""

import json

import pytest

import slicewave as sw
from slicewave.formats.fields.alias_tables import MODE_ALIASES, REQUEST_ALIASES, VIRTUAL_LINK_ALIASES
from slicewave.formats.tables.timestamps import TIME_ALIASES
from slicewave.formats.traffic.flow_table import FLOW_ALIASES
from slicewave.formats.traffic.service_columns import PRIORITY_FIELDS

LINKS = "source,target,km\nA,B,100\nB,C,100\nC,A,150\n"
MODE_ROW = {"name": "x", "gbps": 100, "reach_km": 900, "cost": 1}
FLOW_ROW = {"id": "f", "source": "A", "target": "B", "demand": 60}

# field -> the cells that change, in the first of two rows
FLOW_CHANGES = {
    "id": {"id": "renamed"},
    "source": {"source": "C"},
    "target": {"target": "C"},
    "period": {"period": "h1"},
    "unit": {"unit": "Mbps"},
    "max_latency_us": {"max_latency_us": 1},
    "latency_unit": {"latency_unit": "ms"},
    "protected": {"protected": "yes"},
    "protection": {"protection": "1+1"},
    "dedicated": {"dedicated": "yes", "demand": 30},
    "disjoint_group": {"disjoint_group": "pair"},
    "avoid": {"avoid": "A - B"},
    "backup_source": {"backup_source": "C"},
    "backup_target": {"backup_target": "C"},
    "part_of": {"disjoint_group": "pair", "part_of": "x"},
    "priority": {"priority": 1},
    "preempt": {"preempt": "yes"},
    "count": {"count": 3},
    "both_ways": {"both_ways": "yes"},
}
NEUTRAL_CELLS = {
    "period": "h0",
    "unit": "Gbps",
    "protected": "no",
    "count": 1,
    "both_ways": "no",
    "disjoint_group": "pair",
}
TIME_CHANGES = {"arrival": {"arrival": 0}, "lifetime": {"lifetime": 1}, "departure": {"departure": 6}}
MODE_CHANGES = {
    "name": {"name": "y"},
    "gbps": {"gbps": 200},
    "reach_km": {"reach_km": 10},
    "slots": {"slots": 3},
    "width_ghz": {"width_ghz": 150},
    "cost": {"cost": 2},
    "gnpy_type": {"gnpy_type": "Voyager"},
    "gnpy_mode": {"gnpy_mode": "mode 1"},
    "part": {"part": "card"},
    "orderable": {"orderable": "no"},
}


def format_table(rows):
    headers = list(dict.fromkeys(header for row in rows for header in row))
    lines = [
        headers,
        *([row.get(header, NEUTRAL_CELLS.get(header, "")) for header in headers] for row in rows),
    ]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def run_job(job, write_file, output_directory, flow_change, mode_change):
    """Return the job's decisions as text and its notes, or no decisions and its error."""
    rows = [FLOW_ROW, FLOW_ROW | {"id": "g"}]
    if job == "route":
        rows = [rows[0] | {"arrival": 5, "lifetime": 4}, rows[1] | {"arrival": 7, "lifetime": 4}]
    flows = write_file("flows.csv", format_table([rows[0] | flow_change, rows[1]]))
    modes = [MODE_ROW | mode_change]
    modes.append(modes[0] | {"name": "expensive", "cost": 1.5})  # `route` takes the cheaper of equal modes
    options = {"modes": write_file("modes.csv", format_table(modes)), "wavelengths": 8}
    try:
        if job == "groom":
            result = sw.groom(write_file("links.csv", LINKS), flows, "min-lp", bound="none", **options)
            return repr((result.plan, result.cost)), result.notes
        run = sw.route(
            write_file("links.csv", LINKS), flows, "ksp-ff", out=output_directory, force=True, **options
        )
    except sw.InputError as error:
        return None, [str(error)]
    return (output_directory / "decisions.jsonl").read_text(), run.notes


def test_every_field_has_a_case():
    assert FLOW_CHANGES.keys() == FLOW_ALIASES.aliases_by_field.keys()
    assert TIME_CHANGES.keys() == TIME_ALIASES.aliases_by_field.keys()
    assert MODE_CHANGES.keys() == MODE_ALIASES.aliases_by_field.keys() - {"unread"}


@pytest.mark.parametrize("job", ["groom", "route"])
def test_each_field_has_an_effect_or_is_reported(write_file, tmp_path, job):
    baseline, _ = run_job(job, write_file, tmp_path / "run", {}, {})
    assert baseline
    cases = [(field, change, {}) for field, change in (FLOW_CHANGES | TIME_CHANGES).items()]
    cases += [(field, {}, change) for field, change in MODE_CHANGES.items()]
    unreported_fields = []
    for field, flow_change, mode_change in cases:
        if job == "route" and field in PRIORITY_FIELDS:  # they need contention; see test_preemption_runs.py
            continue
        decisions, messages = run_job(job, write_file, tmp_path / "run", flow_change, mode_change)
        reference = baseline
        if "demand" in flow_change:  # the field has an effect only if the two flows fit one lightpath
            reference, _ = run_job(job, write_file, tmp_path / "run", {"demand": flow_change["demand"]}, {})
        if decisions == reference and not any(f'"{field}"' in message for message in messages):
            unreported_fields.append(field)
    assert unreported_fields == []


def test_skipped_keys_of_requests_are_listed(write_file):
    link = {"source": "a", "target": "b", "bandwidth": 1} | dict.fromkeys(
        VIRTUAL_LINK_ALIASES.aliases_by_field["unread"], "x"
    )
    record = {"id": "s", "name": "x", "nodes": [{"id": name, "cpu": 1} for name in "ab"], "links": [link]}
    record |= dict.fromkeys(REQUEST_ALIASES.aliases_by_field["unread"], True) | {"multigraph": False}
    requests = sw.read_requests(write_file("r.jsonl", json.dumps(record)), ignore="key")
    assert len(list(requests)) == 1
    assert requests.skipped_keys == {
        "label",
        "description",
        "note",
        "notes",
        "comment",
        "id",
        "name",
        "directed",
    }
