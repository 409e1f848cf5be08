"""Saved runs on lightpaths, with every option combined, verify and agree with the analysis of their cuts."""

import json
from dataclasses import replace
from random import Random

import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from slicewave.api.placement_verification import read_run
from tests.placement.factories import make_eventful_case

MODES = (
    sw.Mode(name="long", gbps=1, reach_km=900, cost=1),
    sw.Mode(name="short", gbps=2, reach_km=400, slots=2, cost=1.5),
)


def make_optical_case(seed, request_count):
    """Return a topology, a trace, failures and the options of `place`, with an existing plan."""
    random = Random(seed)
    topology, trace, events = make_eventful_case(seed, SOLVERS.build_solver("search"), request_count)
    links = [link._replace(bandwidth=None, length_km=random.randint(50, 300)) for link in topology.links]
    nodes = [node._replace(transceivers=random.randint(4, 12)) for node in topology.nodes]
    topology = replace(topology, nodes=tuple(nodes), links=tuple(links), wavelengths=6)

    def vary_rates(link):
        return link._replace(bandwidth=(link.bandwidth, 0.2), reverse_bandwidth=random.choice([None, 0.4]))

    trace = [replace(request, links=list(map(vary_rates, request.links))) for request in trace]
    flows = [
        sw.Flow(link.id, link.source, link.target, [0.3, 0.5], protected=random.random() < 0.5)
        for link in links[:4]
    ]
    options = {"modes": MODES, "protect_against": random.choice(["links", "nodes"])}
    existing = sw.groom(topology, sw.Flows.from_flows(flows), solver="min-lp", **options)
    return topology, trace, events, options | {"existing": existing, "max_moves": seed % 2}


@pytest.mark.parametrize("seed", range(3))
def test_saved_run_is_read_back_unchanged(seed, tmp_path):
    topology, trace, events, options = make_optical_case(seed, request_count=40)
    run = sw.place(topology, trace, events=events, warmup=seed, out=tmp_path, **options)
    saved = read_run(tmp_path)
    assert run.transport == "lightpaths"
    assert (saved.summary(), saved.signoff, saved.table) == (run.summary(), run.signoff, run.table)
    assert saved.optical_problem.existing == options["existing"].plan
    assert sw.verify(tmp_path).transceivers == run.transceivers


def test_changed_files_fail_verification_and_report_shows_optical_layer(tmp_path):
    topology, trace, events, options = make_optical_case(0, request_count=20)
    run = sw.place(topology, trace, events=events, out=tmp_path, report=True, **options)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for title in ("Sign-off", "Transceivers", "The IP layer over the fibres", "The spectrum of each link"):
        assert f"<h2>{title}</h2>" in page
    for name, old_text, new_text in (
        ("summary.json", f'"lightpaths": {run.lightpaths}', '"lightpaths": 1'),
        ("summary.json", '"headroom": 0', '"headroom": 0.99, "unused": 0'),
        ("summary.json", '"transport": "lightpaths"', '"transport": "links"'),
        ("summary.json", '"periods": 2', '"periods": null'),
        ("decisions.jsonl", '"wavelength":', '"wavelength":10'),
        ("existing-flows.csv", "0.5", "5"),
        ("existing-plan.json", '"chains": {', '"chains": {"other": [99],'),
        ("existing-plan.json", '"lightpaths": [', '"lightpaths": [1,'),
    ):
        text = (tmp_path / name).read_text(encoding="utf-8")
        (tmp_path / name).write_text(text.replace(old_text, new_text, 1), encoding="utf-8")
        with pytest.raises(sw.VerificationError):
            sw.verify(tmp_path)
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert json.loads((tmp_path / "summary.json").read_bytes())["periods"] == 2
    assert sw.verify(tmp_path).holds


@pytest.mark.parametrize("seed", range(2))
def test_cuts_agree_with_simulated_failures(seed, tmp_path):
    topology, trace, _, options = make_optical_case(seed, request_count=12)
    trace = [replace(request, arrival=0, lifetime=None) for request in trace]
    sw.place(topology, trace, out=tmp_path, **options)
    cuts = [cut for cut in sw.verify(tmp_path, cuts=True).cuts if cut.kind != "group"]
    assert any(cut.kind == "site" for cut in cuts) == (options["protect_against"] == "nodes")
    assert any(cut.lost_slices for cut in cuts)
    for cut in cuts:
        event = sw.Event(1, "fail", **{"link" if cut.kind == "link" else "node": cut.cut})
        rows = sw.place(topology, trace, events=[event], **options).signoff
        reasons = {row["id"]: row["end_reason"] for row in rows if row["end"] == 1}
        assert [id for id in reasons if reasons[id] != "backup changed"] == cut.hit_slices
        assert [id for id in reasons if reasons[id] in ("rerouted", "moved", "dropped")] == cut.lost_slices
