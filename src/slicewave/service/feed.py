"""Sequence numbers of the change feed, which are never reused, even after a backup is restored.

A follower sends only the last `seq` that it knows. A restored state would issue the numbers of the lost
changes again, so it continues from a higher number instead, and every earlier position gets status 410.

Two checks tell a restore from a restart. Each start records the lock file's ctime in the database, which
exposes a copy from an earlier run, and a copy of the whole directory. The file STATE-feed holds the highest
`seq` that any client has seen, which exposes a copy from the latest run.
"""

import os
import sqlite3
import time
from pathlib import Path

from slicewave.core.disk_space import explain_full_disk

_SCHEMA = "CREATE TABLE IF NOT EXISTS feed (seq_offset INTEGER, min_seq INTEGER, lock_ctime_ns INTEGER)"
_SELECT_LATEST_ROW = "SELECT coalesce(max(seq), 0) FROM changes"


class FeedSequence:
    """Maps the rows of the table `changes` to the `seq` that clients see. One thread may use it at a time.

    Attributes:
        offset: The difference between a change's `seq` and its row number.
        min_seq: The lowest position from which a client may follow the feed.
        was_reset: Whether this start found a restored or replaced state file.
    """

    def __init__(self, database: sqlite3.Connection, state_path: Path, lock_path: Path) -> None:
        """Detect a restore, and record this start in `database`. The caller holds the lock at `lock_path`."""
        self._database = database
        self._watermark_path = Path(f"{state_path}-feed")
        watermark = _read_watermark(self._watermark_path)
        database.execute(_SCHEMA)
        (latest_row,) = database.execute(_SELECT_LATEST_ROW).fetchone()
        previous_start = database.execute("SELECT * FROM feed").fetchone()
        self.offset: int = 0
        self.min_seq: int = 0
        if previous_start is None:
            self.was_reset = bool(watermark)
        else:
            self.offset, self.min_seq, lock_ctime_ns = previous_start
            self.was_reset = (
                lock_ctime_ns not in (None, lock_path.stat().st_ctime_ns)
                or watermark is None
                or watermark > latest_row + self.offset
            )
        if self.was_reset:
            # A change takes over 1 µs, so the time in µs exceeds every lost seq. It is below 2**53.
            self.min_seq = max(time.time_ns() // 1000, (watermark or 0) + 1, latest_row + self.offset + 1)
            self.offset = self.min_seq - latest_row
        self._record_start(lock_path)
        self._write_watermark(latest_row + self.offset)

    def publish_latest_seq(self) -> int:
        """Return the `seq` of the latest change, after recording that a client is about to see it."""
        latest_seq: int = self._database.execute(_SELECT_LATEST_ROW).fetchall()[0][0] + self.offset
        if latest_seq > self._watermark:
            self._write_watermark(latest_seq)
        return latest_seq

    def _record_start(self, lock_path: Path) -> None:
        """Give the lock file a new ctime. The stored one is NULL meanwhile, so a crash is no restore."""
        self._database.execute(
            "REPLACE INTO feed (rowid, seq_offset, min_seq) VALUES (1, ?, ?)", [self.offset, self.min_seq]
        )
        os.utime(lock_path)
        self._database.execute("UPDATE feed SET lock_ctime_ns = ?", [lock_path.stat().st_ctime_ns])

    def _write_watermark(self, seq: int) -> None:
        """Overwrite the file in place with a fixed width, which needs no free space and survives SIGKILL."""
        with explain_full_disk(self._watermark_path, "move the state file to another disk"):
            self._watermark_path.touch(0o600)
            with self._watermark_path.open("r+b") as file:
                file.write(b"%020d" % seq)
        self._watermark = seq


def _read_watermark(path: Path) -> int | None:
    """Return the `seq` in the file at `path`, or None if the file is missing or corrupt."""
    try:
        return int(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
