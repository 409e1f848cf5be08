"""Random small planning instances under random combinations of options, as files that a user would write.

To add an option to every property test, draw it in one of `draw_options`, `draw_link`, `draw_flow` and
`draw_modes`, or in `add_service_rules`.
A key of a row is a CSV column, and a key of the options is a keyword of `groom`.
"""

import csv
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

import slicewave as sw

NODES = "ABCDEF"
SRLGS = ("north", "south", "river")
PLAN_DIRECTORY = "plan"


@dataclass(frozen=True)
class Instance:
    """The inputs of one `groom` job. Rows are dictionaries by column."""

    links: list[dict]
    flows: list[dict]
    modes: list[dict]  # empty for a single line rate
    options: dict
    existing: "Instance | None" = None  # planned first, and given as `existing`
    nodes: list[dict] = field(default_factory=list)  # empty for no table of nodes


def draw_options(random: Random, has_modes: bool) -> dict:
    """Return keywords for `groom`. An option that is not drawn keeps its default."""
    options = {"wavelengths": random.choice([16, 96, 96] if has_modes else [3, 16, 16])}
    if not has_modes:
        options["wavelength_gbps"] = 200
    for name, probability, values in (
        ("both_ways", 0.4, [True]),
        ("split", 0.15, [False]),
        ("max_chain", 0.25, [1, 2]),
        ("dedicated", 0.2, [True]),
        ("one_way", 0.2, [True]),
        ("headroom", 0.25, [0.1, 0.25]),
        ("protect", 0.3, [True]),
        ("max_stretch", 0.2, ["none", 1.2]),
        ("scale", 0.15, [0.7, 1.3]),
    ):
        if random.random() < probability:
            options[name] = random.choice(values)
    return options


def draw_link(random: Random, source: str, target: str) -> dict:
    """Return one row of the links table."""
    return {
        "source": source,
        "target": target,
        "length_km": random.choice([80, 100, 250, 400, 600]),
        "srlg": random.choice(SRLGS) if random.random() < 0.25 else "",
    }


def draw_flow(random: Random, flow_id: str, nodes: str, columns: list[str]) -> dict:
    """Return one row of the flows table, with a value in each of the optional `columns`."""
    source, target = random.sample(nodes, 2)
    peak_gbps = random.choice([10, 40, 100, 150, 250, 400, 500, 800])
    row = {"id": flow_id, "source": source, "target": target}
    for column in columns:
        if column == "protected":
            row[column] = random.choice(["yes", "no"])
        elif column == "max_latency_us":
            row[column] = random.choice(["", "", 3_000, 6_000])
        else:
            row[column] = round(peak_gbps * random.choice([1, 1, 0.8, 0.35]), 1)
    return row


def draw_modes(random: Random) -> list[dict]:
    """Return the rows of a catalogue in which a faster mode tends to have a higher cost and lower reach."""
    modes = []
    for index in range(random.randint(2, 4)):
        gbps = random.choice([100, 200, 300, 400, 600, 800])
        reach_km = random.choice([700, 1_500, 3_000] if gbps <= 200 else [120, 600, 1_500])
        cost = round(gbps / 100 * random.uniform(1, 3)) + 1
        slots = 2 if gbps <= 400 else 3
        modes.append({"name": f"m{index}", "gbps": gbps, "reach_km": reach_km, "slots": slots, "cost": cost})
    return modes


def draw_links(random: Random, nodes: str) -> list[dict]:
    """Return a line or a ring with chords, which may be parallel links. Some tables have an id column."""
    pairs = [nodes[index : index + 2] for index in range(len(nodes) - 1)]
    if random.random() < 0.8:
        pairs.append(nodes[0] + nodes[-1])
    pairs += [sorted(random.sample(nodes, 2)) for _ in range(random.randint(0, 3))]
    links = [draw_link(random, *pair) for pair in pairs]
    if random.random() < 0.3:
        links = [{"id": f"cable-{index}", **link} for index, link in enumerate(links)]
    return links


def draw_instance(seed: int, max_flow_count: int = 4) -> Instance:
    """Return the instance for `seed`. About a third extend an existing plan that has some of their flows."""
    random = Random(seed)
    nodes = NODES[: random.randint(3, len(NODES))]
    modes = draw_modes(random) if random.random() < 0.75 else []
    columns = random.choice([["gbps"], ["h00", "h08", "h16"]])
    columns += [column for column in ("protected", "max_latency_us") if random.random() < 0.25]
    flow_count = random.randint(1, max_flow_count)
    flows = [draw_flow(random, f"f{index}", nodes, columns) for index in range(flow_count)]
    instance = Instance(draw_links(random, nodes), flows, modes, draw_options(random, bool(modes)))
    if random.random() < 0.3:
        existing_flows = scale_flows(flows[: random.randint(1, flow_count)], random.choice([0.5, 1, 1.2]))
        instance = replace(instance, existing=replace(instance, flows=existing_flows))
    return instance


def draw_service_rules(random: Random, flow: dict, nodes: str, links: list[dict]) -> dict:
    """Return the cells of every service rule for one row of the flows table. Most are empty."""

    def draw_cell(probability: float, values: list[str]) -> str:
        return random.choice(values) if values and random.random() < probability else ""

    other_nodes = [node for node in nodes if node not in (flow["source"], flow["target"])]
    random.shuffle(other_nodes)
    cells = {}
    for column in ("backup_source", "backup_target"):
        cells[column] = other_nodes.pop() if other_nodes and random.random() < 0.15 else ""
    link_names = [f"{link['source']} - {link['target']}" for link in links]
    srlgs = [link["srlg"] for link in links if link["srlg"]]
    return cells | {
        "protection": draw_cell(0.4, ["shared", "1+1"]),
        "dedicated": draw_cell(0.2, ["yes"]),
        "disjoint_group": draw_cell(0.4, ["pair"]),
        "avoid": draw_cell(0.3, [*other_nodes, *link_names, *srlgs, "legacy"]),
    }


def draw_node(random: Random, node_id: str) -> dict:
    """Return one row of the nodes table."""
    return {
        "id": node_id,
        "tags": "legacy" if node_id == NODES[0] or random.random() < 0.2 else "",
        "router": "no" if random.random() < 0.05 else "",
        "roadm": "no" if random.random() < 0.15 else "",
        "add_drop_banks": random.choice(["", "", "", 1, 2]),
    }


def add_service_rules(instance: Instance, seed: int) -> Instance:
    """Return `instance` with random service rules, site roles and parts, and without an existing plan."""
    random = Random(f"service rules {seed}")
    nodes = NODES[: len({link[end] for link in instance.links for end in ("source", "target")})]
    flows = [
        {column: cell for column, cell in flow.items() if column != "protected"}
        | draw_service_rules(random, flow, nodes, instance.links)
        for flow in instance.flows
    ]
    modes = [
        mode | ({"part": "card", "cost": 9} if random.random() < 0.5 else {"part": ""})
        for mode in instance.modes
    ]
    options = instance.options | ({"protect_against": "nodes"} if random.random() < 0.4 else {})
    node_rows = [draw_node(random, node_id) for node_id in nodes]
    return Instance(instance.links, flows, modes, options, nodes=node_rows)


def draw_transition(random: Random, instance: Instance) -> dict:
    """Return keywords for a `groom` that extends a plan of `instance`."""
    options: dict = {"scale": random.choice([1, 1.3, 2])}
    if random.random() < 0.5:
        index = random.randrange(len(instance.links))
        options["retire_link"] = instance.links[index].get("id", str(index))
    if instance.modes and random.random() < 0.4:
        options["retire_mode"] = random.choice(instance.modes)["name"]
    if random.random() < 0.6:
        options["max_reroutes"] = random.choice([0, 0, 1])
    return options


def scale_flows(flows: list[dict], factor: float) -> list[dict]:
    """Return the rows of `flows` with each demand multiplied by `factor`."""
    demand_columns = ("gbps", "h00", "h08", "h16")
    return [
        row | {column: round(row[column] * factor, 3) for column in demand_columns if column in row}
        for row in flows
    ]


def write_table(path: Path, rows: list[dict]) -> Path:
    """Write `rows` to `path` as CSV, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def groom_instance(instance: Instance, directory: Path, **options) -> sw.Grooming:
    """Write the inputs into `directory`, plan them, and save the plan in its `PLAN_DIRECTORY`.

    The inputs are links.csv, flows.csv and, if it has them, modes.csv and nodes.csv. `options` override the
    instance's.
    """
    options = instance.options | options
    if instance.modes:
        options["modes"] = write_table(directory / "modes.csv", instance.modes)
    if instance.nodes:
        options["nodes"] = write_table(directory / "nodes.csv", instance.nodes)
    if instance.existing:
        groom_instance(instance.existing, directory / "existing", bound="none")
        options["existing"] = directory / "existing" / PLAN_DIRECTORY
    links_path = write_table(directory / "links.csv", instance.links)
    flows_path = write_table(directory / "flows.csv", instance.flows)
    return sw.groom(links_path, flows_path, out=directory / PLAN_DIRECTORY, **options)
