"""Exporting lightpaths as T-API connectivity services."""

import json

import pytest

from slicewave import (
    InputError,
    Lightpath,
    Link,
    Mode,
    Node,
    Topology,
    export_tapi,
    groom,
    read_topology,
    verify,
)
from slicewave.cli.main import main
from slicewave.formats.dispatch import read_tapi_context
from slicewave.formats.results.tapi_services import build_tapi_services
from slicewave.grooming.rules import Rules
from tests.formats.sdn_samples import ContextBuilder, list_services, make_line_context, summarise_service

LINE = Topology(tuple(map(Node, "abc")), (Link("ab", "a", "b", length_km=80), Link("bc", "b", "c")))
BYPASS = Lightpath(1, ("a", "b", "c"), ("ab", "bc"))
SINGLE_HOP = Lightpath(0, ("a", "b"), ("ab",))


def build_services(builder, directory, lightpaths, topology=LINE, **rules):
    """Return the services of `lightpaths`, whose ids count from 7."""
    document = build_tapi_services(
        read_tapi_context(builder.write(directory)),
        topology,
        Rules.parse({"grid": "fixed:50:191.35"} | rules),
        {str(id): lightpath for id, lightpath in enumerate(lightpaths, 7)},
    )
    return list_services(document)


def save_plan(directory, network, **options):
    flows_path = directory / "flows.csv"
    flows_path.write_text("source,target,gbps\nroadm a,roadm c,100\n", encoding="utf-8")
    groom(network, flows_path, wavelength_gbps=100, out=directory / "plan", **options)
    return directory / "plan"


def test_plan_on_a_context_avoids_occupied_spectrum_and_is_exported(tmp_path):
    builder = make_line_context()
    builder.set_spectrum("bc@c", occupied=[(191_325, 191_400)])
    context_path = builder.write(tmp_path)
    directory = save_plan(tmp_path, context_path)
    with pytest.raises(SystemExit) as exit_info:
        main(["export-tapi", str(directory), "--context", str(context_path)])
    assert exit_info.value.code == 0
    (service,) = list_services(json.loads((directory / "tapi-services.json").read_text(encoding="utf-8")))
    expected = (["sip-trx-a", "sip-trx-c"], ["uuid-a", "uuid-b", "uuid-c"], (191_425, 191_475))
    assert summarise_service(service) == expected
    verify(directory)

    exported = (directory / "tapi-services.json").read_bytes()
    del builder.points["trx-c"]
    with pytest.raises(InputError, match="cannot express lightpath 0"):
        export_tapi(directory, builder.write(tmp_path))
    assert (directory / "tapi-services.json").read_bytes() == exported


def test_plan_without_a_grid_needs_one(tmp_path):
    nodes = tuple(node._replace(label=f"roadm {node.id}") for node in LINE.nodes)
    directory = save_plan(tmp_path, Topology(nodes, LINE.links), wavelengths=4)
    context_path = make_line_context().write(tmp_path)
    with pytest.raises(InputError, match="--grid fixed"):
        export_tapi(directory, context_path)
    path = export_tapi(directory, context_path, "fixed:100:193.1")
    (service,) = list_services(json.loads(path.read_text(encoding="utf-8")))
    assert summarise_service(service)[2] == (193_050, 193_150)


@pytest.mark.parametrize(
    ("name", "expected"), [("400G DP-16QAM", "MT_DP-QAM16"), ("pm-qpsk", "MT_DP-QPSK"), ("400G", None)]
)
def test_mode_gives_the_width_and_only_a_stated_modulation(tmp_path, name, expected):
    rules = {"grid": "flex:12.5:191.325", "modes": [Mode(name=name, gbps=400, slots=5)]}
    (service,) = build_services(make_line_context(), tmp_path, [BYPASS._replace(mode=name)], **rules)
    assert (service["uuid"], summarise_service(service)[2]) == ("lightpath-7", (191_337.5, 191_400))
    (layer,) = service["end-point"][0]["layer-protocol-constraint"]
    spec = layer.get("tapi-photonic-media:otsia-connectivity-service-end-point-spec")
    assert (spec and spec["otsi-config"][0]["modulation"]["standard-modulation-technique"]) == expected


def test_route_over_parallel_links_names_the_links_of_its_direction(tmp_path):
    builder = make_line_context()
    builder.add_fibre_pair("long", "a", "b")
    builder.set_spans("long@a", {"length": "120"})
    services = build_services(builder, tmp_path, [BYPASS, BYPASS.reversed()], one_way=True)
    assert [summarise_service(service)[1] for service in services] == [["ab>", "bc>"], ["bc<", "ab<"]]
    assert services[0]["direction"] == "UNIDIRECTIONAL"
    builder.set_spans("ab@a", {"length": "80"})
    builder.add_fibre_pair("twin", "a", "b")
    builder.set_spans("twin@a", {"length": "80"})
    with pytest.raises(InputError, match=r"lightpath 7 .* has a parallel link"):
        build_services(builder, tmp_path, [BYPASS])


def test_single_channel_ports_are_assigned_by_their_spectrum(tmp_path):
    builder = ContextBuilder("abc", has_transponders=False)
    builder.add_link("ab", "a", "b")
    builder.add_transponder("b", "trx-b")
    for key in ("trx-1", "trx-2"):
        builder.add_transponder("a", key, capacity=1)
    builder.set_spectrum("patch-trx-2@trx-2", supported=(191_325, 191_375))
    lightpaths = [SINGLE_HOP._replace(wavelength=wavelength) for wavelength in range(3)]
    services = build_services(builder, tmp_path, lightpaths[:2])
    assert [summarise_service(service)[0][0] for service in services] == ["sip-trx-2", "sip-trx-1"]
    with pytest.raises(InputError, match=r"lightpath 9 .* is taken"):
        build_services(builder, tmp_path, lightpaths)


def test_provisioned_service_occupies_its_route_and_is_exported_again(tmp_path):
    builder = make_line_context()
    builder.services = build_services(builder, tmp_path, [BYPASS])
    assert [link.reserved for link in read_topology(builder.write(tmp_path)).links] == [(4, 5, 6, 7)] * 2
    assert build_services(builder, tmp_path, [BYPASS]) == builder.services
    with pytest.raises(InputError, match='already has a service "lightpath-7"'):
        build_services(builder, tmp_path, [SINGLE_HOP])


def remove_links(builder, *uuids):
    for uuid in uuids:
        del builder.links[uuid]


@pytest.mark.parametrize(
    ("change_context", "expected"),
    [
        (lambda builder: builder.nodes["c"].pop("name"), 'node "c" is not in the context'),
        (lambda builder: remove_links(builder, "bc>", "bc<"), "link b - c is not in the context"),
        (lambda builder: remove_links(builder, "bc<"), "only one direction"),
        (lambda builder: builder.links["bc<"].update({"administrative-state": "LOCKED"}), "is LOCKED"),
        (lambda builder: builder.points.pop("trx-c"), "no photonic service interface point"),
        (lambda builder: builder.links["patch-trx-c"].update({"lifecycle-state": "PLANNED"}), "in service"),
        (
            lambda builder: builder.set_spectrum("bc@c", occupied=[(191_400, 191_500)]),
            "occupied on link b - c",
        ),
        (lambda builder: builder.set_spectrum("bc@c", supported=(191_400, 196_000)), "outside the supported"),
        (lambda builder: builder.set_spectrum("patch-trx-c@c", occupied=[(191_400, 191_500)]), "occupied at"),
        (lambda builder: builder.forbid_forwarding("b", "ab@b", "bc@b"), "forbids this bypass"),
    ],
)
def test_inexpressible_lightpath_is_named(tmp_path, change_context, expected):
    builder = make_line_context()
    change_context(builder)
    with pytest.raises(
        InputError, match=rf"context\.json cannot express lightpath 8 \(a - b - c\).*{expected}"
    ):
        build_services(builder, tmp_path, [SINGLE_HOP, BYPASS])
