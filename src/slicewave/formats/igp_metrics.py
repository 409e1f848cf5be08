"""The reader of IGP link metrics: tables of router, neighbour and metric."""

from pathlib import Path

from slicewave.core.errors import InputError, prefix_errors
from slicewave.formats.fields.alias_tables import IGP_METRIC_ALIASES
from slicewave.formats.parsing.documents import Document, ReadOptions
from slicewave.formats.tables.strict_rows import read_rows
from slicewave.grooming.analysis.ecmp import MetricTable
from slicewave.network.topology import Topology

_FIELDS = ("router", "neighbour", "metric")
_SHEET_NAMES = ("metrics", "adjacencies")
_MIN_METRIC = 0.001  # the resolution of the analysis
_MAX_METRIC = 2**32


def read_igp_metrics(path: Path, topology: Topology, options: ReadOptions) -> MetricTable:
    """Read the metric of each router adjacency.

    Args:
        path: A CSV or xlsx file.
        topology: The network whose nodes the rows name.
        options: The encoding, and the columns to skip or rename.

    Raises:
        InputError: A row names an unknown node, has an invalid metric, or contradicts an earlier row.
    """
    document = Document.read(path, options)
    rows, _ = read_rows(document, _SHEET_NAMES, IGP_METRIC_ALIASES, _FIELDS, ("metric",))
    metrics: dict[tuple[int, int], float] = {}
    for location, row in rows.items():
        with prefix_errors(location):
            adjacency = (topology.find_node(row["router"]), topology.find_node(row["neighbour"]))
            metric = row["metric"]
            if not isinstance(metric, int | float) or not _MIN_METRIC <= metric <= _MAX_METRIC:
                raise InputError(
                    f'the metric is "{metric}"; give a number from {_MIN_METRIC} to {_MAX_METRIC:,}'
                )
            if metrics.setdefault(adjacency, metric) != metric:
                raise InputError(
                    f'an earlier row gives the adjacency from "{row["router"]}" to "{row["neighbour"]}" the '
                    f"metric {metrics[adjacency]:g}; give each adjacency one metric"
                )
    return MetricTable(str(path), metrics)
