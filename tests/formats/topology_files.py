"""Writing node and link records in each topology format that has free attribute names."""

import csv
import json
from xml.etree import ElementTree

from tests.formats.samples import save_workbook

TABLE_FORMATS = ("csv", "xlsx")
FORMATS = (*TABLE_FORMATS, "json", "gml", "graphml")


def write_topology_file(directory, file_format, nodes, links):
    """Write the records, and return the `source` and `nodes` arguments of `read_topology`."""
    path = directory / f"network.{file_format}"
    node_path = None
    if file_format == "csv":
        node_path = directory / "nodes.csv"
        for table_path, records in ((path, links), (node_path, nodes)):
            with table_path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(to_rows(records))
    elif file_format == "xlsx":
        save_workbook(path, Nodes=to_rows(nodes), Links=to_rows(links))
    elif file_format == "json":
        path.write_text(json.dumps({"nodes": nodes, "links": links}), encoding="utf-8")
    else:
        path.write_text({"gml": to_gml, "graphml": to_graphml}[file_format](nodes, links), encoding="utf-8")
    return path, node_path


def to_rows(records):
    header = list(dict.fromkeys(key for record in records for key in record))
    return [header, *([record.get(key) for key in header] for record in records)]


def to_gml(nodes, links):
    lines = ["graph ["]
    for kind, records in (("node", nodes), ("edge", links)):
        for record in records:
            entries = (f"{key} {json.dumps(value, ensure_ascii=False)}" for key, value in record.items())
            lines.append(f"{kind} [ {' '.join(entries)} ]")
    return "\n".join([*lines, "]"])


def to_graphml(nodes, links):
    root = ElementTree.Element("graphml")
    graph = ElementTree.SubElement(root, "graph", edgedefault="undirected")
    for kind, records in (("node", nodes), ("edge", links)):
        for record in records:
            element = ElementTree.SubElement(graph, kind)
            for key, value in record.items():
                if key in ("id", "source", "target"):
                    element.set(key, str(value))
                else:
                    ElementTree.SubElement(element, "data", key=key).text = str(value)
    return ElementTree.tostring(root, encoding="unicode")
