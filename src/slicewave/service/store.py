"""The state file: one SQLite database with the network, its slices, flows and failures, and the feed."""

import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import orjson

from slicewave.core.disk_space import DiskFullError, explain_full_disk
from slicewave.core.errors import InputError
from slicewave.core.output_directory import build_format_header, require_supported_format
from slicewave.service.feed import FeedSequence
from slicewave.service.read_store import ReadStore
from slicewave.service.responses import ApiError, Change, Document, Entry, encode_json

_MAX_STORED_REJECTIONS = 200
_APPLICATION_ID = int.from_bytes(b"SlWv")
_ROWS_PER_STATEMENT = 128  # at 6 parameters per row, this is within the limit of 999 in any SQLite version
_REMEDY_BY_SQLITE_ERROR = {
    sqlite3.SQLITE_NOTADB: "give a new file, or a controller's state file",
    sqlite3.SQLITE_FULL: "free space on that disk and retry",
    sqlite3.SQLITE_CORRUPT: "restore it from a backup",
}
_DEFAULT_REMEDY = "check that its directory is writable and has free space"

_SCHEMA = """
CREATE TABLE setup (document BLOB NOT NULL);
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY,  -- of its latest change; slices are restored in this order after a failure
    kind TEXT NOT NULL, id TEXT NOT NULL, lost INTEGER NOT NULL,
    decision BLOB NOT NULL, body BLOB NOT NULL,
    UNIQUE (kind, id)
);
CREATE INDEX lost_entries ON entries (kind, id) WHERE lost = 1;
CREATE TABLE failures (kind TEXT, id TEXT, PRIMARY KEY (kind, id)) WITHOUT ROWID;
CREATE TABLE changes (seq INTEGER PRIMARY KEY, time REAL, kind TEXT, id TEXT, action TEXT, detail BLOB);
CREATE TABLE rejections (seq INTEGER PRIMARY KEY, time REAL, kind TEXT, id TEXT, detail BLOB);
"""
# A state file gets these tables when it is opened without them.
_OPTIONAL_SCHEMA = """
CREATE TABLE IF NOT EXISTS drains (kind TEXT, id TEXT, PRIMARY KEY (kind, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS network (document BLOB NOT NULL);  -- has at most one row
"""
# Python releases the GIL at each statement, and must then wait to reacquire it. So a group of changes is a
# single INSERT into the view `journal`, whose triggers update the tables.
_JOURNAL_SCHEMA = """
CREATE TEMP VIEW journal (time, kind, id, action, detail, body) AS SELECT 0, 0, 0, 0, 0, 0;
CREATE TEMP TRIGGER reject INSTEAD OF INSERT ON journal WHEN new.action = 'rejected' BEGIN
    INSERT INTO rejections VALUES (NULL, new.time, new.kind, new.id, new.detail);
    DELETE FROM rejections WHERE seq <= last_insert_rowid() - {max_rejections:d};
END;
CREATE TEMP TRIGGER apply INSTEAD OF INSERT ON journal WHEN new.action != 'rejected' BEGIN
    INSERT INTO changes VALUES (NULL, new.time, new.kind, new.id, new.action, new.detail);
    DELETE FROM changes WHERE seq <= last_insert_rowid() - {max_changes:d};
    DELETE FROM entries WHERE kind = new.kind AND id = new.id AND new.action != 'updated';
    INSERT INTO entries
        SELECT last_insert_rowid(), new.kind, new.id, new.action = 'lost', new.detail, new.body
        WHERE new.action IN ('accepted', 'resized', 'moved', 'lost');
END;
CREATE TEMP TRIGGER update_entry INSTEAD OF INSERT ON journal WHEN new.action = 'updated' BEGIN
    UPDATE entries SET decision = new.detail WHERE kind = new.kind AND id = new.id;
END;
CREATE TEMP TRIGGER update_element INSTEAD OF INSERT ON journal WHEN new.kind IN ('node', 'link') BEGIN
    DELETE FROM failures WHERE kind = new.kind AND id = new.id AND new.action IN ('restored', 'removed');
    REPLACE INTO failures SELECT new.kind, new.id WHERE new.action = 'failed';
    DELETE FROM drains WHERE kind = new.kind AND id = new.id AND new.action IN ('undrained', 'removed');
    REPLACE INTO drains SELECT new.kind, new.id WHERE new.action = 'drained';
END;
CREATE TEMP TRIGGER update_network INSTEAD OF INSERT ON journal WHEN new.kind = 'network' BEGIN
    DELETE FROM network;
    INSERT INTO network VALUES (new.body);
END;
"""


class Store:
    """Opens or creates a state file, and locks it against other processes.

    One thread may use it at a time, except that `reader` and `read_entry` each have a separate connection,
    and so may each be used by another thread.

    Args:
        path: The state file.
        setup: The setup document to store if the file is new.
        max_changes: The number of changes to retain in the feed.
        initial_changes: The changes that a new file is created with.

    Attributes:
        setup: The setup document that the file was created with.
        feed: The sequence numbers of the change feed.
        reader: The read-only queries.

    Raises:
        InputError: The file cannot be opened, is in use, or is not a controller's state file.
    """

    def __init__(
        self, path: Path, setup: Document, max_changes: int, initial_changes: Sequence[Change] = ()
    ) -> None:
        path = path.resolve()
        self.path = path
        if not path.parent.is_dir() or path.is_dir():
            raise InputError(f"{path}: give the path of a file, in a directory that exists")
        if not path.exists():
            with explain_full_disk(path):
                path.touch(0o600)
        lock_path = Path(f"{path}-lock")
        try:
            with ExitStack() as connections:
                self._database = connections.enter_context(closing(_open_connection(path)))
                self._require_state_file()  # before locking, so that a foreign file gets no lock file
                connections.enter_context(closing(_acquire_lock(path, lock_path)))
                self.setup = self._initialise_database(setup, max_changes, initial_changes)
                reader_database = connections.enter_context(closing(_open_connection(path)))
                self.feed = FeedSequence(reader_database, path, lock_path)
                self.reader = ReadStore(reader_database, self.feed, self.setup["format_version"])
                self._lookup_database = connections.enter_context(closing(_open_connection(path)))
                self._connections = connections.pop_all()
        except sqlite3.Error as error:
            remedy = _REMEDY_BY_SQLITE_ERROR.get(error.sqlite_errorcode, _DEFAULT_REMEDY)
            raise InputError(f"{path}: {error}; {remedy}") from None

    def close(self) -> None:
        """Close all connections, and release the lock."""
        self._connections.close()

    def write(self, changes: Sequence[Change]) -> None:
        """Commit `changes` atomically and durably."""
        with self._database as database:
            if len(changes) > _ROWS_PER_STATEMENT:  # a single statement is atomic without it
                database.execute("BEGIN")
            self._insert_changes(changes)

    def replace_decisions(self, kind: str, decisions: Iterable[tuple[str, Document]]) -> None:
        """Overwrite the stored decision of each (id, decision) pair, without adding to the change feed."""
        rows = [(encode_json(decision), kind, id) for id, decision in decisions]
        with self._database as database:
            database.execute("BEGIN")
            database.executemany("UPDATE entries SET decision = ? WHERE kind = ? AND id = ?", rows)

    def read_entry(self, kind: str, id: str) -> Entry:
        """Return the slice or flow `id`, which must be stored."""
        select = "SELECT body, decision, lost FROM entries WHERE kind = ? AND id = ?"
        ((body, decision, lost),) = self._lookup_database.execute(select, [kind, id]).fetchall()
        return Entry(body, decision, bool(lost))

    def read_entries(self, kind: str, ids: Collection[str] | None = None) -> Iterator[tuple[str, Entry]]:
        """Return (id, entry) for those of `ids` that are stored, or for all of `kind`, oldest first."""
        select = "SELECT id, body, decision, lost FROM entries"
        if ids is None:
            # The unary plus disables the index on `kind`, so the rows are read in order and need no sort.
            rows = self._database.execute(f"{select} WHERE +kind = ? ORDER BY seq", [kind])
        else:
            condition = "kind = ? AND id IN (SELECT value FROM json_each(?))"
            encoded_ids = encode_json(list(ids)).decode()
            rows = self._database.execute(f"{select} WHERE {condition}", [kind, encoded_ids])
        return ((id, Entry(body, decision, bool(lost))) for id, body, decision, lost in rows)

    def read_ordered_ids(self, kind: str) -> list[str]:
        """Return the ids of all slices or flows, oldest first."""
        rows = self._database.execute("SELECT id FROM entries WHERE kind = ? ORDER BY seq", [kind])
        return [id for (id,) in rows]

    def read_failures(self) -> set[tuple[str, str]]:
        """Return the (kind, id) of each failed node and link."""
        return set(self._database.execute("SELECT kind, id FROM failures"))

    def read_drains(self) -> set[tuple[str, str]]:
        """Return the (kind, id) of each drained node and link."""
        return set(self._database.execute("SELECT kind, id FROM drains"))

    def read_network(self) -> Document | None:
        """Return the network document, or None if the network is the one that the file was created with."""
        rows = self._database.execute("SELECT document FROM network").fetchall()
        return dict(orjson.loads(rows[0][0])) if rows else None

    def _insert_changes(self, changes: Sequence[Change]) -> None:
        now = time.time()
        for start in range(0, len(changes), _ROWS_PER_STATEMENT):
            chunk = changes[start : start + _ROWS_PER_STATEMENT]
            placeholders = ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(chunk))
            values = [value for change in chunk for value in (now, *change)]
            self._database.execute(f"INSERT INTO journal VALUES {placeholders}", values)

    def _is_empty(self) -> bool:
        (object_count,) = self._database.execute("SELECT count(*) FROM sqlite_master").fetchone()
        return object_count == 0

    def _require_state_file(self) -> None:
        """Raise an InputError if the database belongs to another application."""
        application_id, object_count = self._database.execute(
            "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        ).fetchone()
        if application_id != _APPLICATION_ID and (application_id or object_count):
            raise InputError(f"{self.path}: this database is not a controller's state; give another file")

    def _initialise_database(
        self, setup: Document, max_changes: int, initial_changes: Sequence[Change]
    ) -> Document:
        """Create the tables if the file is new, create the journal, and return the stored setup document."""
        database = self._database
        database.execute("PRAGMA temp_store = MEMORY")
        journal_schema = _JOURNAL_SCHEMA.format(
            max_rejections=_MAX_STORED_REJECTIONS, max_changes=max_changes
        )
        is_new = self._is_empty()
        if is_new:
            with database:
                database.executescript(
                    f"BEGIN; PRAGMA application_id = {_APPLICATION_ID};"
                    f"{_SCHEMA}{_OPTIONAL_SCHEMA}{journal_schema}"
                )
                document = encode_json(build_format_header("controller") | setup)
                database.execute("INSERT INTO setup VALUES (?)", [document])
                self._insert_changes(initial_changes)
        stored_setup = _read_setup_table(database, self.path)
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216")
        if not is_new:
            database.executescript(_OPTIONAL_SCHEMA + journal_schema)
        return stored_setup


def read_setup(path: Path) -> Document | None:
    """Return the setup document of the state file at `path`, without locking the file.

    Returns:
        The document, or None if `path` is not a readable state file. `Store` then creates it or says why.

    Raises:
        InputError: The document is corrupt, or has a newer format.
    """
    if not path.is_file():
        return None
    with suppress(sqlite3.Error), closing(_open_connection(path)) as database:
        if database.execute("PRAGMA application_id").fetchone() == (_APPLICATION_ID,):
            return _read_setup_table(database, path)
    return None


def _read_setup_table(database: sqlite3.Connection, path: Path) -> Document:
    try:
        setup = dict(orjson.loads(database.execute("SELECT document FROM setup").fetchall()[0][0]))
    except (TypeError, ValueError, IndexError):
        raise InputError(f"{path}: its setup table is corrupt; restore it from a backup") from None
    require_supported_format(setup, path)
    return setup


def build_storage_error(error: Exception) -> ApiError:
    """Return the API error for a failed read or write of the state file."""
    if isinstance(error, DiskFullError) or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return ApiError("storage_full", "the state file's disk is full, so nothing changed; free some space")
    return ApiError(
        "storage_failed",
        f"the state file could not be accessed ({error}), so nothing changed; check its disk, and retry",
    )


def _open_connection(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        database.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
    except sqlite3.Error:
        database.close()
        raise
    return database


def _acquire_lock(state_path: Path, lock_path: Path) -> sqlite3.Connection:
    """Return a connection with an exclusive transaction on `lock_path`, which ends if the process dies."""
    lock = sqlite3.connect(lock_path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise InputError(
            f"{state_path}: another server is using it; stop that server, or give another file"
        ) from None
    return lock
