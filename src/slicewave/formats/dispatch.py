"""`read_topology` and `read_flows`: detection of an input's format, and dispatch to its reader.

To add a topology format, detect it in `InputSource.format` and add its reader to `_GRAPH_READERS`.
"""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slicewave.core.errors import InputError
from slicewave.core.garbage_collection import pause_garbage_collection
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.networks import gml, gnpy, graphml, node_link, sndlib, topohub, virne
from slicewave.formats.networks.link_count import require_link_count
from slicewave.formats.networks.sdn import openroadm, tapi
from slicewave.formats.parsing.documents import (
    DEFAULT_READ_OPTIONS,
    Columns,
    Document,
    Names,
    ReadOptions,
    ReverseLinks,
)
from slicewave.formats.parsing.yang import YangData
from slicewave.formats.table_classification import TableFile
from slicewave.grooming.flows import Flows
from slicewave.network.reported_topology import ReportedTopology
from slicewave.network.topology import Topology

if TYPE_CHECKING:
    import networkx as nx

# The values of `InputSource.format`, which `inspect` reports, are these and the keys of _GRAPH_READERS.
NAMED_NETWORK_FORMAT = "named network"
VIRNE_FORMAT = "Virne data set"
MATRIX_DIRECTORY_FORMAT = "folder of SNDlib matrices"
TABLE_FORMAT = "tables"
TAPI_FORMAT = "T-API context"
_GRAPH_READERS = {
    "GML": gml.read_gml,
    "GraphML": graphml.read_graphml,
    "SNDlib": sndlib.read_topology,
    "GNPy JSON": gnpy.read_gnpy,
    "node-link JSON": node_link.read_node_link,
    TAPI_FORMAT: tapi.read_tapi,
    "RFC 8345 network": openroadm.read_openroadm,
}


@check_columns()
@pause_garbage_collection()
def read_topology(
    source: "str | PathLike[str] | nx.Graph[Any]",
    nodes: str | PathLike[str] | None = None,
    *,
    unit: str | None = None,
    encoding: str | None = None,
    ignore: Names = (),
    columns: Columns = None,
    reverse_links: ReverseLinks | None = None,
    link_status: Names = (),
) -> Topology:
    """Read a topology, detecting its format.

    Args:
        source: A file (CSV, xlsx, GML, GraphML, SNDlib, GNPy, T-API, RFC 8345 or node-link JSON), the
            directory of a Virne data set, the name of a bundled network, or a NetworkX graph.
        nodes: A file with the node table, if `source` is a table of links.
        unit: The rate unit of an SNDlib file that states none.
        encoding: The encoding of a text file. The default is UTF-8.
        ignore: The columns or attributes to skip.
        columns: The field that each header or attribute stands for, as in `{"weight": "length_km"}`.
        reverse_links: "merge" if A-B and B-A are the two directions of one link, or "parallel" if they are
            two links.
        link_status: The values of a link's `status` that mean "in service". Other links are skipped.

    Returns:
        The topology. Its `notes` list what was skipped or assumed.

    Raises:
        InputError: If the source is unreadable, invalid or ambiguous.
    """
    options = ReadOptions(unit, encoding, ignore, columns, reverse_links, link_status)
    if isinstance(source, str | PathLike):
        return InputSource(Path(source), options).read_topology(nodes)
    return node_link.read_networkx_graph(source, options)


@check_columns()
@pause_garbage_collection()
def read_flows(
    path: str | PathLike[str],
    *,
    unit: str | None = None,
    encoding: str | None = None,
    ignore: Names = (),
    columns: Columns = None,
) -> Flows:
    """Read static traffic, detecting its format.

    Args:
        path: A CSV or xlsx file with a flow table or a traffic matrix, an SNDlib file, a directory of SNDlib
            matrices, or the name of a bundled network.
        unit: The unit of demands for which the file states none, such as "Mbps".
        encoding: The encoding of a text file. The default is UTF-8.
        ignore: The columns to skip.
        columns: The field that each header stands for, as in `{"no_demands": "count"}`.

    Returns:
        The flows, with demands in Gbps. Their `notes` list what was skipped or assumed.

    Raises:
        InputError: If the source is unreadable, invalid or ambiguous, or has no demands.
    """
    return InputSource(Path(path), ReadOptions(unit, encoding, ignore, columns)).read_flows()


def read_tapi_context(
    path: str | PathLike[str], options: ReadOptions = DEFAULT_READ_OPTIONS
) -> tapi.TapiContext:
    """Return the T-API context in the file `path`, or raise an InputError if it has none."""
    return tapi.TapiContext(Document.read(Path(path), options))


def find_tapi_context(topology: Topology, options: ReadOptions) -> tapi.TapiContext | None:
    """Return the T-API context that `topology` was read from, or None if it has another source."""
    path = Path(topology.origin)
    if not (isinstance(topology, ReportedTopology) and path.is_file()):
        return None
    return read_tapi_context(path, options) if InputSource(path, options).format == TAPI_FORMAT else None


def read_bundled_flows(topology: Topology, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Flows | None:
    """Return the demands in the source of `topology`, or None if it has none.

    SNDlib files, topohub networks and workbooks with a traffic sheet can have demands.
    """
    if topology.origin in topohub.list_topology_files():
        return topohub.read_named_flows(topology.origin, options)
    path = Path(topology.origin.partition(', sheet "')[0])
    return InputSource(path, options).read_bundled_flows() if path.is_file() else None


@dataclass(frozen=True)
class InputSource:
    """A file, a directory or the name of a bundled network. A file is loaded once for all methods."""

    path: Path
    options: ReadOptions

    @cached_property
    def format(self) -> str:
        """The name of the detected format."""
        if topohub.is_network_name(self.path):
            return NAMED_NETWORK_FORMAT
        if self.path.is_dir():
            return VIRNE_FORMAT if virne.is_data_set(self.path) else MATRIX_DIRECTORY_FORMAT
        document = self._document
        require_link_count(document)
        if sndlib.is_sndlib(document):
            return "SNDlib"
        if document.syntax == "json" and gnpy.is_gnpy(document.json):
            return "GNPy JSON"
        if document.syntax == "xml" and document.xml.tag == "graphml":
            return "GraphML"
        data = YangData.from_document(document)
        if "nodes" not in data and tapi.is_tapi_context(data):
            return TAPI_FORMAT
        if "nodes" not in data and openroadm.is_ietf_network(data):
            return "RFC 8345 network"
        if document.syntax == "json":
            return "node-link JSON"
        if document.syntax == "xml":
            root = document.xml
            name = "Net2Plan's format" if root.find("layer") is not None else f"<{root.tag}>"
            raise InputError(f"{self.path}: {name} is not supported; give GraphML or SNDlib XML")
        return "GML" if document.syntax == "gml" else TABLE_FORMAT

    @cached_property
    def table_file(self) -> TableFile:
        """The tables of a source in TABLE_FORMAT."""
        return TableFile(self._document)

    @cached_property
    def _document(self) -> Document:
        return Document.read(self.path, self.options)

    def read_topology(self, nodes: str | PathLike[str] | None = None) -> Topology:
        """Return the topology. `nodes` is a file with the node table, if this is a table of links."""
        if self.format == TABLE_FORMAT:
            node_document = None if nodes is None else Document.read(Path(nodes), self.options)
            return self.table_file.read_topology(node_document)
        if nodes is not None:
            raise InputError(
                f"{nodes}: {self.path} is not a table of links, and has its own nodes; omit --nodes"
            )
        if self.format == NAMED_NETWORK_FORMAT:
            return topohub.read_named_topology(self.path.as_posix(), self.options)
        if self.path.is_dir():
            return virne.read_substrate(self.path, self.options)
        return _GRAPH_READERS[self.format](self._document)

    def read_flows(self) -> Flows:
        """Return the flows, or raise InputError if the source has none."""
        is_network_name = topohub.is_network_name(self.path)
        if self.path.is_dir() and (not is_network_name or sndlib.list_matrix_files(self.path)):
            return sndlib.read_matrix_directory(self.path, self.options)
        if is_network_name or sndlib.is_sndlib(self._document):
            flows = self.read_bundled_flows()
            if flows is None:
                raise InputError(f"{self.path}: the network has no demands; give a file of flows")
            return flows
        if self._document.syntax not in ("csv", "xlsx"):
            raise InputError(f"{self.path}: this format holds no flows; give CSV, xlsx or SNDlib demands")
        return self.table_file.read_flows(self.options.unit)

    def read_bundled_flows(self) -> Flows | None:
        """Return the flows that the source contains in addition to a topology, or None."""
        if self.format == NAMED_NETWORK_FORMAT:
            return topohub.read_named_flows(self.path.as_posix(), self.options)
        if self.format == "SNDlib":
            return sndlib.read_embedded_flows(self._document)
        if self.format == TABLE_FORMAT and self._document.syntax == "xlsx":
            has_links_and_traffic = self.table_file.link_tables and self.table_file.traffic_tables
            return self.read_flows() if has_links_and_traffic else None
        return None
