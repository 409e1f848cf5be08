"""Time each reader on generated files of two sizes, or on a directory of real files.

python benchmarks/reading.py [DIRECTORY] [--only TEXT]

A reader scales linearly if the file that is ten times larger takes about ten times longer. Times are CPU
seconds, the minimum of a few runs.
"""

import argparse
import csv
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import openpyxl
from measurement import measure_cpu_seconds

import slicewave as sw
from slicewave.api.inspection import inspect

PERIOD_COUNT = 24


def generate_graph(link_count: int) -> nx.Graph:
    graph = nx.gnm_random_graph(link_count // 3, link_count, seed=0)
    rng = np.random.default_rng(0)
    for node, attributes in graph.nodes(data=True):
        attributes.update(name=f"site {node}", cpu=64, lon=rng.uniform(-9, 25), lat=rng.uniform(36, 60))
    for *_, attributes in graph.edges(data=True):
        attributes["bandwidth"] = int(rng.integers(50, 100))
    return graph


def generate_flow_rows(flow_count: int) -> Iterator[list]:
    gbps = np.random.default_rng(0).random((flow_count, PERIOD_COUNT)).round(9)
    yield ["id", "source", "target", *(f"h{hour:02}" for hour in range(PERIOD_COUNT))]
    for index, demands in enumerate(gbps.tolist()):
        yield [index, f"n{index % 97}", f"m{index % 89}", *demands]


def write_csv(path: Path, rows: Iterable[Iterable], delimiter: str = ",") -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def write_wide_csv(path: Path, flow_count: int) -> None:
    write_csv(path, generate_flow_rows(flow_count))


def write_decimal_comma_csv(path: Path, flow_count: int) -> None:
    rows = ([str(cell).replace(".", ",") for cell in row] for row in generate_flow_rows(flow_count))
    write_csv(path, rows, ";")


def write_long_csv(path: Path, flow_count: int) -> None:
    _, *wide_rows = generate_flow_rows(flow_count)
    rows = ([*row[:3], hour, gbps] for row in wide_rows for hour, gbps in enumerate(row[3:]))
    write_csv(path, [["id", "source", "target", "hour", "gbps"], *rows])


def write_workbook(path: Path, flow_count: int) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in generate_flow_rows(flow_count):
        sheet.append(row)
    workbook.save(path)


def write_sndlib(path: Path, flow_count: int) -> None:
    demands = "".join(
        f'<demand id="d{index}"><source>n{index % 97}</source><target>m{index % 89}</target>'
        f"<demandValue>{index % 1000}.5</demandValue></demand>\n"
        for index in range(flow_count)
    )
    path.write_text(f"<network><demands>\n{demands}</demands></network>")


def write_link_table(path: Path, link_count: int) -> None:
    write_csv(path, [["source", "target", "bandwidth"], *generate_graph(link_count).edges(data="bandwidth")])


def write_node_link(path: Path, link_count: int) -> None:
    path.write_text(json.dumps(nx.node_link_data(generate_graph(link_count), edges="edges")))


def write_graphml(path: Path, link_count: int) -> None:
    nx.write_graphml(generate_graph(link_count), path)


def write_gml(path: Path, link_count: int) -> None:
    nx.write_gml(generate_graph(link_count), path)


def write_requests(path: Path, request_count: int) -> None:
    """Write requests of six functions and eight links each."""
    functions = [sw.Function(str(index), {"cpu": 5.25 + index}) for index in range(6)]
    links = [
        sw.VirtualLink(str(index % 6), str((index + 1 + index // 6) % 6), 7.5 + index) for index in range(8)
    ]
    sw.write_requests(
        (sw.Request(index, functions, links, index, 10) for index in range(request_count)), path
    )


def count_requests(path: Path) -> int:
    return sum(1 for _ in sw.read_requests(path))


class ReaderCase(NamedTuple):
    file_name: str
    item_name: str
    small_count: int  # the number of items in the smaller file
    write: Callable[[Path, int], None]
    read: Callable[[Path], object]


CASES = [
    ReaderCase("flows.csv", "flows", 10_000, write_wide_csv, sw.read_flows),
    ReaderCase("semicolons.csv", "flows", 10_000, write_decimal_comma_csv, sw.read_flows),
    ReaderCase("by-hour.csv", "flows", 10_000, write_long_csv, sw.read_flows),
    ReaderCase("flows.xlsx", "flows", 1_000, write_workbook, sw.read_flows),
    ReaderCase("sndlib.xml", "flows", 10_000, write_sndlib, sw.read_flows),
    ReaderCase("links.csv", "links", 10_000, write_link_table, sw.read_topology),
    ReaderCase("network.json", "links", 10_000, write_node_link, sw.read_topology),
    ReaderCase("network.graphml", "links", 10_000, write_graphml, sw.read_topology),
    ReaderCase("network.gml", "links", 10_000, write_gml, sw.read_topology),
    ReaderCase("requests.jsonl", "requests", 10_000, write_requests, count_requests),
]


def measure_reader(read: Callable[[Path], object], path: Path, repeat_count: int) -> float:
    return min(measure_cpu_seconds(partial(read, path), repeat_count))


def time_generated_files(name_filter: str) -> None:
    print(f"{'file':18}{'larger size':>18}{'smaller':>10}{'larger':>10}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as directory:
        for case in CASES:
            if name_filter not in case.file_name:
                continue
            path = Path(directory, case.file_name)
            case.write(path, case.small_count)
            small_seconds = measure_reader(case.read, path, 3)
            case.write(path, 10 * case.small_count)
            large_seconds = measure_reader(case.read, path, 2)
            large_size = f"{10 * case.small_count:,} {case.item_name}"
            ratio = large_seconds / small_seconds
            print(
                f"{case.file_name:18}{large_size:>18}{small_seconds:9.3f}s{large_seconds:9.3f}s{ratio:8.1f}"
            )


def time_directory(directory: Path, name_filter: str) -> None:
    for path in sorted(directory.rglob("*.*")):
        if not (path.is_file() and name_filter in path.name):
            continue
        try:
            metrics = inspect(path).compute_metrics()
        except sw.InputError as error:
            print(f"rejected: {error}")
            continue
        counts = ", ".join(
            f"{metrics[name]:,} {name}"
            for name in ("nodes", "links", "flows", "requests")
            if metrics.get(name)
        )
        print(f"{measure_reader(inspect, path, 2):7.3f}s  {path.relative_to(directory)}: {counts}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "directory", nargs="?", type=Path, help="real files to time instead of generated ones"
    )
    parser.add_argument("--only", default="", help="only files whose name contains this")
    args = parser.parse_args()
    if args.directory:
        time_directory(args.directory, args.only)
    else:
        time_generated_files(args.only)


if __name__ == "__main__":
    main()
