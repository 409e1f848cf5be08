"""A small network, with its traffic, in each format that no installed library can write."""

import json
from itertools import pairwise

import openpyxl

SNDLIB_XML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<network xmlns="http://sndlib.zib.de/network" version="1.0">
 <meta><time>20260105-0000</time><unit>MBITPERSEC</unit></meta>
 <networkStructure>
  <nodes coordinatesType="geographical">
   <node id="a"><coordinates><x>0.5</x><y>0.0</y></coordinates></node>
   <node id="b"><coordinates><x>1.5</x><y>0.0</y></coordinates></node>
   <node id="c"><coordinates><x>1.5</x><y>2.0</y></coordinates></node>
  </nodes>
  <links>
   <link id="ab"><source>a</source><target>b</target>
    <preInstalledModule><capacity>2500.0</capacity><cost>0</cost></preInstalledModule></link>
   <link id="bc"><source>b</source><target>c</target>
    <additionalModules><addModule><capacity>40000.0</capacity></addModule></additionalModules></link>
  </links>
 </networkStructure>
 <demands>
  <demand id="a_c"><source>a</source><target>c</target><demandValue> 33.3 </demandValue></demand>
  <demand id="c_b"><source>c</source><target>b</target><demandValue>1200</demandValue></demand>
 </demands>
</network>
"""

SNDLIB_NATIVE = """?SNDlib native format; type: network; version: 1.0
# three nodes

META (
  time = 20260105-0000
  unit = MBITPERSEC
)
NODES (
  a ( 0.5 0.0 )
  b ( 1.5 0.0 )
  c (1.5 2.0)
)
LINKS (
  ab ( a b ) 2500.00 0.00 0.00 0.00 ( )
  bc ( b c ) 0.00 0.00 0.00 0.00 ( 40000.00 1.00 )
)
DEMANDS (
  a_c ( a c ) 1 33.3 UNLIMITED
  c_b ( c b ) 1 1200 UNLIMITED
)
ADMISSIBLE_PATHS (
)
"""

GML = """Creator "a tool"
graph [
  label "three" # with a lone " in a comment
  node [ id 0 label "Zürich" Longitude 0.5 Latitude 0.0 Internal 1 Country "CH" cpu 8 ]
  node [ id 1 label "Twin" Longitude 1.5 Latitude 0.0 Internal 1 ]
  node [ id 2 label "Twin" Internal 1 ]
  edge [ source 1 target 2 id "e1" LinkSpeedRaw 2.5e9 ]
  edge [ source 0 target 1 LinkSpeedRaw 1e10 LinkLabel "a [fast] link" ]
  edge [ source 0 target 1 LinkSpeedRaw 155000000.0 ]
  edge [ source 2 target 2 ]
]
"""

GRAPHML = """<?xml version="1.0" encoding="utf-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
 <key id="l" for="all" attr.name="label" attr.type="string"/>
 <key id="x" for="node" attr.name="Longitude" attr.type="double"/>
 <key id="y" for="node" attr.name="Latitude" attr.type="double"/>
 <key id="i" for="node" attr.name="Internal" attr.type="int"><default>1</default></key>
 <key id="c" for="node" attr.name="Country" attr.type="string"/>
 <key id="p" for="node" attr.name="cpu" attr.type="int"/>
 <key id="s" for="edge" attr.name="LinkSpeedRaw" attr.type="double"><default>1e10</default></key>
 <graph edgedefault="undirected"><data key="l">three</data>
  <node id="0"><data key="l">Zürich</data><data key="x">0.5</data><data key="y">0</data>
   <data key="c">CH</data><data key="p">8</data></node>
  <node id="1"><data key="l">Twin</data><data key="x">1.5</data><data key="y">0</data></node>
  <node id="2"><data key="l">Twin</data></node>
  <edge id="e1" source="1" target="2"><data key="s">2.5e9</data></edge>
  <edge source="0" target="1"/>
  <edge source="0" target="1"><data key="s">155000000</data></edge>
  <edge source="2" target="2"/>
 </graph>
</graphml>
"""


def _build_fibre(uid, length, unit="km"):
    return {"uid": uid, "type": "Fiber", "params": {"length": length, "length_units": unit}}


_LINES = [
    ["trx A", "roadm A", "span 1", "amplifier", "span 2", "roadm B", "back", "roadm A", "trx A"],
    ["roadm B", "spur", "trx C"],
]
GNPY = json.dumps(
    {
        "elements": [
            {"uid": "roadm A", "type": "Roadm", "metadata": {"location": {"city": "A"}}},
            {"uid": "roadm B", "type": "Roadm"},
            {"uid": "trx A", "type": "Transceiver"},
            {"uid": "trx C", "type": "Transceiver"},
            {"uid": "amplifier", "type": "Edfa"},
            _build_fibre("span 1", 60.1),
            _build_fibre("span 2", 40200, "m"),
            _build_fibre("back", 100.3),
            _build_fibre("spur", 7),
        ],
        "connections": [
            {"from_node": tail, "to_node": head} for line in _LINES for tail, head in pairwise(line)
        ],
    },
    indent=1,
)

NODE_LINK = json.dumps(
    {
        "graph": {"wavelengths": 4, "wavelength_gbps": 10},
        "nodes": [{"id": 0, "cpu": 4, "pos": [1, 2], "tags": ["edge"]}, {"id": "b", "name": "B", "ram": 2.5}],
        "links": [{"source": 0, "target": "b", "bw": 10, "dist": 3.5}],
    }
)

VIRNE_REQUEST = """graph [
  node_attrs_setting [ name "cpu" type "resource" ]
  topology___type "random"
  id {id} arrival_time {id}.0 lifetime 9.5
  node [ id 0 label "0" cpu 2 ]
  node [ id 1 label "1" cpu 0 ]
  edge [ source 0 target 1 bw 7 ]
]
"""
VIRNE_SUBSTRATE = """graph [
  node [ id 0 label "0" pos 0.25 pos 0.5 cpu 94 max_cpu 94 ]
  node [ id 1 label "1" pos 0.75 pos 0.5 cpu 50 max_cpu 50 ]
  edge [ source 0 target 1 bw 77 max_bw 77 ]
]
"""


def save_virne(directory, requests=3):
    (directory / "v_nets").mkdir(parents=True)
    (directory / "p_net.gml").write_text(VIRNE_SUBSTRATE)
    events = [f"- id: {index}\n  type: {index % 2}\n" for index in range(2 * requests)]
    (directory / "events.yaml").write_text("".join(events))
    for index in range(requests):
        (directory / "v_nets" / f"v_net-{index}.gml").write_text(VIRNE_REQUEST.format(id=index))
    return directory


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path
