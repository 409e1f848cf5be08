"""A follower of /v1/changes across restarts, and across restores of the state file."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.service.factories import fetch_all, make_slice, make_topology, open_client

TOPOLOGY = make_topology(cpu=1000, bandwidth=1000, wavelengths=None)


class Follower:
    """The documented procedure: fetch the lists, poll the feed, and fetch them again on status 410."""

    def __init__(self, client):
        self.resync_count = 0
        self.fetch_lists(client)

    def fetch_lists(self, client):
        page = client.get("/v1/slices").json()
        self.seq = page["seq"]
        self.ids = {item["id"] for item in page["items"]}

    def poll(self, client):
        response = client.get("/v1/changes", params={"after": self.seq})
        if response.status_code == 410:
            self.resync_count += 1
            self.fetch_lists(client)
            return
        page = response.json()
        assert [change["seq"] for change in page["items"]] == list(range(self.seq + 1, page["next"] + 1))
        self.ids |= {change["id"] for change in page["items"]}
        self.seq = page["next"]


def add_slices(client, ids):
    for id in ids:
        assert client.put(f"/v1/slices/{id}", json=make_slice()).status_code == 201


def copy_database(source_path, target_path):
    with closing(sqlite3.connect(source_path)) as source, closing(sqlite3.connect(target_path)) as target:
        source.backup(target)


def assert_one_resync_after_seq_catches_up(state_path, follower, restored_ids):
    """Also check that the follower keeps its new position across a restart."""
    expected_count = follower.resync_count + 1
    with open_client(state_path, TOPOLOGY, solver="grc") as client:
        add_slices(client, "uvwx")
        follower.poll(client)
    with open_client(state_path, TOPOLOGY, solver="grc") as client:
        add_slices(client, "yz")
        follower.poll(client)
    assert follower.ids == set(restored_ids + "uvwxyz")
    assert follower.resync_count == expected_count
    assert follower.seq < 2**53


@pytest.mark.parametrize("backed_up_ids", ["", "ab"])
@pytest.mark.parametrize("destination", ["same_path", "new_path"])
def test_restored_online_backup_gives_410_each_time(state_path, tmp_path, backed_up_ids, destination):
    backup_path = tmp_path / "backup.db"
    with open_client(state_path, TOPOLOGY, solver="grc") as client:
        follower = Follower(client)
        add_slices(client, backed_up_ids)
        copy_database(state_path, backup_path)
        add_slices(client, "cd")
        follower.poll(client)
    for attempt in range(2):
        restored_path = state_path if destination == "same_path" else tmp_path / f"restored-{attempt}.db"
        copy_database(backup_path, restored_path)
        assert_one_resync_after_seq_catches_up(restored_path, follower, backed_up_ids)


def test_restored_copy_of_entire_directory_gives_410(tmp_path):
    state_path = tmp_path / "live" / "state.db"
    state_path.parent.mkdir()
    with open_client(state_path, TOPOLOGY, solver="grc") as client:
        add_slices(client, "ab")
        follower = Follower(client)
    shutil.copytree(state_path.parent, tmp_path / "backup")
    with open_client(state_path, TOPOLOGY, solver="grc") as client:
        add_slices(client, "cd")
        follower.poll(client)
    shutil.copytree(tmp_path / "backup", state_path.parent, dirs_exist_ok=True)
    assert_one_resync_after_seq_catches_up(state_path, follower, "ab")


def test_deleted_state_file_gives_410(state_path):
    with open_client(state_path, TOPOLOGY, solver="grc") as client:
        add_slices(client, "ab")
        follower = Follower(client)
    state_path.unlink()
    assert_one_resync_after_seq_catches_up(state_path, follower, "")


def test_restart_keeps_position_without_gaps_in_seq(state_path):
    with open_client(state_path, TOPOLOGY, solver="grc") as client:
        follower = Follower(client)
    for ids in ("ab", "", "cde"):
        with open_client(state_path, TOPOLOGY, solver="grc") as client:
            add_slices(client, ids)
            follower.poll(client)
            assert follower.ids == {item["id"] for item in fetch_all(client, "/v1/slices")}
    assert (follower.seq, follower.resync_count) == (5, 0)


def test_restore_keeps_failure_record(state_path, tmp_path):
    with open_client(state_path, TOPOLOGY, solver="grc") as client:
        client.put("/v1/slices/s", json=make_slice(hosts="ab"))
        client.put("/v1/failures/links/ab")
        copy_database(state_path, tmp_path / "backup.db")
    with open_client(tmp_path / "backup.db", TOPOLOGY, solver="grc") as client:
        add_slices(client, "t")
        assert [entry["id"] for entry in client.get("/v1/failures/links/ab").json()["moved"]] == ["s"]
