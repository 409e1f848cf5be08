import json
from collections import Counter

import slicewave as sw
from tests.browser_assertions import open_report


def test_routing_report_shows_blocking_by_pair_cause_and_failure(browser, tmp_path):
    events = [sw.Event(150, "fail", node="5")]
    run = sw.route(
        "nsfnet", solver="ksp-ff", count=3_000, warmup=200, erlang=400, events=events, out=tmp_path
    )
    page = open_report(browser, sw.write_report(tmp_path))
    decisions = list(map(json.loads, (tmp_path / "decisions.jsonl").read_text().splitlines()))
    blocked_count = Counter(decision["accepted"] for decision in decisions[200:])[False]
    assert f"Blocking probability\n{blocked_count / 2_800:.3%}" in page.text
    assert sum(int(row[2]) for row in page.tables["Blocking by node pair"]) == blocked_count
    assert [row[0] for row in page.tables["Dropped flows"]] == run.events[0]["dropped"] != []
    assert f"{run.topology.get_node_name('5')} fails" in page.figures["Over time, after the warm-up"]
    assert all(cause in page.figures["Blocking causes"] for cause in run.causes)
    assert "Offered load" in page.text
    assert "Switched to a backup" not in page.text
    assert "Admitted unprotected" not in page.text


def test_flow_whose_backup_alone_changed_is_not_counted_as_rerouted(browser, tmp_path):
    """On the ring a-b-c-d, the failure of ab interrupts "first", and only the backup of "second"."""
    links = tuple(sw.Link(id, id[0], id[1], length_km=10) for id in ("ab", "bc", "cd", "da"))
    topology = sw.Topology(tuple(map(sw.Node, "abcd")), links, "ring", 8, 10)
    trace = tmp_path / "flows.csv"
    trace.write_text(
        "id,source,target,gbps,arrival,lifetime,protected\n"
        "first,a,b,1,0,100,yes\n"
        "second,c,d,1,1,100,yes\n"
        "during-failure,b,c,1,3,100,yes\n"
        "after-recovery,d,a,1,5,100,yes\n"
    )
    events = [sw.Event(2, "fail", link="ab"), sw.Event(4, "recover", link="ab")]
    sw.route(topology, trace, events=events, out=tmp_path / "run")
    page = open_report(browser, sw.write_report(tmp_path / "run"))
    rerouted_backup_only_dropped = [row[-3:] for row in page.tables["Failures and recoveries"]]
    assert rerouted_backup_only_dropped == [["1", "1", "0"], ["0", "3", "0"]]
    assert "Admitted unprotected\n1\n" in page.text
    assert "Switched to a backup\n1\n" in page.text
