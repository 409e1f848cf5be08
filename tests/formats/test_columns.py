"""`--column HEADER=FIELD`, and the errors about headers that offer it."""

import pytest

import slicewave as sw

OPTICAL = {"wavelengths": 8, "wavelength_gbps": 100}


def test_column_option_selects_count_field(write_file):
    path = write_file("f.csv", "no_demands,data_rate,source,destination\n3,100,A,B\n2,400,B,C\n")
    with pytest.raises(sw.InputError, match="--column no_demands=count"):
        sw.read_flows(path)
    assert sw.read_flows(path, columns={"no_demands": "count"}).gbps.sum() == 1100


@pytest.mark.parametrize(
    ("headers", "cells", "header", "length_km"),
    [
        ("weight", "800", "weight", 800),
        ("Span (m)", "800", "span", 0.8),
        ("spanMiles", "1000", "spanMiles", 1609.344),
        ("miles_total", "1000", "miles_total", 1609.344),
        ("radius", "800", "radius", 800),
        ("span,span_unit", "800,m", "span", 0.8),
    ],
)
def test_column_option_keeps_header_unit(write_file, headers, cells, header, length_km):
    path = write_file("l.csv", f"source,target,{headers}\nA,B,{cells}\n")
    assert sw.read_topology(path, columns={header: "length_km"}).links[0].length_km == length_km


def test_column_option_applies_to_node_table(write_file):
    links = write_file("l.csv", "source,target\nA,B\n")
    nodes = write_file("n.csv", "Standort,Kerne\nA,8\nB,4\n")
    with pytest.raises(sw.InputError, match=r'no header names an "id" column; .* --column Standort=id'):
        sw.read_topology(links, nodes)
    topology = sw.read_topology(links, nodes, columns={"Standort": "id", "Kerne": "cpu"})
    assert [(node.id, node.resources) for node in topology.nodes] == [("A", {"cpu": 8}), ("B", {"cpu": 4})]


def test_column_option_applies_only_to_inputs_with_its_field(write_file):
    links = write_file("l.csv", "source,target,length,weight\nA,B,120,1\n")
    flows = write_file("f.csv", "source,target,weight\nA,B,70\n")
    modes = write_file("m.csv", "name,gbps,length,cost\nx,100,900,1\n")
    lightpaths = write_file("existing.csv", "Weg,slot,mode\nA > B,3,x\n")
    columns = {"length": "reach_km", "weight": "demand", "Weg": "path"}
    problem = sw.grooming_problem(
        links, flows, modes=modes, existing=lightpaths, wavelengths=8, columns=columns
    )
    assert problem.topology.links[0].length_km == 120
    assert problem.rules.modes[0].reach_km == 900
    assert problem.flows.gbps.tolist() == [[70]]
    assert [lightpath.path for lightpath in problem.existing.lightpaths] == [("A", "B")]


def build_job_loaders(write_file):
    """Return a loader for each job. Its traffic or request file has the header `extra`."""
    links = write_file("l.csv", "source,target,bandwidth\nA,B,10\n")
    flows = write_file("f.csv", "source,target,gbps,extra\nA,B,10,7\n")
    trace = write_file("t.csv", "source,target,gbps,arrival,lifetime,extra\nA,B,10,0,1,7\n")
    requests = write_file("r.jsonl", '{"extra": 7, "nodes": [{"id": "a", "cpu": 1}]}\n')
    return {
        "inspect": lambda columns: sw.inspect(flows, columns=columns),
        "read_flows": lambda columns: sw.read_flows(flows, columns=columns),
        "groom": lambda columns: sw.grooming_problem(links, flows, columns=columns, **OPTICAL),
        "route": lambda columns: sw.routing_problem(links, trace, columns=columns, **OPTICAL),
        "place": lambda columns: sw.placement_problem(links, requests, columns=columns, cpu=4),
    }


@pytest.mark.parametrize("job", ["inspect", "read_flows", "groom", "route", "place"])
def test_unknown_field_and_absent_header_are_rejected(write_file, job):
    load = build_job_loaders(write_file)[job]
    load({"extra": "id"})
    with pytest.raises(sw.InputError, match='there is no field "cuont"; did you mean "count"'):
        load({"extra": "cuont"})
    with pytest.raises(sw.InputError, match='no input that takes the field "id" has the header "absent"'):
        load({"extra": "id", "absent": "id"})


def test_very_large_unitless_demands_require_a_unit(write_file):
    path = write_file("c.csv", "Circuit ID,Side A,Side Z,Commit Rate\nW-1,A,B,10000000\nW-2,B,C,100000000\n")
    with pytest.raises(sw.InputError, match=r'row 2, column "Commit Rate": .* --unit kbps'):
        sw.inspect(path)
    flows = sw.inspect(path, unit="kbps").flows
    assert (flows.sources, flows.targets, flows.gbps.tolist()) == (("A", "B"), ("B", "C"), [[10], [100]])


def test_large_demands_read_back_in_gbps(write_file, tmp_path):
    flows = sw.read_flows(write_file("f.csv", "source,target,h00,h01\nA,B,3000000,1\n"), unit="Gbps")
    sw.write_flows(flows, tmp_path / "saved.csv")
    assert sw.read_flows(tmp_path / "saved.csv").gbps.tolist() == [[3_000_000, 1]]


@pytest.mark.parametrize("header", ["Computed Length (km)", "weight"])
def test_edge_list_without_demands_is_inspected_as_links(write_file, header):
    inspection = sw.inspect(
        write_file("e.csv", f"Edge_ID,Source,Destination,{header}\n1,1,2,410\n2,2,3,260\n")
    )
    assert (len(inspection.topology.links), inspection.flows) == (2, None)


def test_edge_list_with_unknown_headers_is_not_a_matrix(write_file):
    path = write_file("l.csv", "Origem,Destino,km\nAlder,Birch,120.5\nAlder,Cedar,80.25\nBirch,Cedar,95\n")
    with pytest.raises(
        sw.InputError, match=r"no header names .* --column Origem=source --column Destino=target"
    ):
        sw.inspect(path)


def test_unused_alias_columns_are_reported(write_file):
    flows = sw.read_flows(write_file("f.csv", "id,flow,source,target,gbps,latency_unit\n1,web,A,B,10,ms\n"))
    assert 'columns that are not used: "flow", "latency_unit"' in flows.notes
