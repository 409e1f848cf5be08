"""Read-only queries of the state file. They see only committed data, and never wait for a decision."""

import asyncio
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any, Literal

import orjson

from slicewave.formats.migrations.controller_states import get_follower_count
from slicewave.network.topology import drop_empty_fields
from slicewave.service.decisions import UNPROTECTED_MARKERS, iter_used_elements, lacks_backup
from slicewave.service.element_usage import ElementUsage
from slicewave.service.feed import FeedSequence
from slicewave.service.queries import EntryListQuery, SearchQuery
from slicewave.service.responses import ApiError, Document, encode_json

_ROWS_PER_SCAN_STEP = 500  # a filtered list yields to the event loop after this many, which take a few ms
_CONDITION_BY_STATUS = {
    "all": "",
    "running": " AND lost = 0",
    "lost": " AND lost = 1",
    "unprotected": " AND seq IN (SELECT value FROM json_each(?))",
}
_TABLE_BY_EVENT = {"failed": "failures", "drained": "drains"}
_CHANGE_KEYS = ("seq", "time", "kind", "id", "action", "detail")
_SELECT_CHANGES = (
    "SELECT seq + ?, time, kind, id, action, detail FROM changes WHERE seq > ? ORDER BY seq LIMIT ?"
)
_SELECT_LATEST_EVENT = (
    "SELECT seq, time, detail FROM changes WHERE kind = ? AND id = ? AND action = ? ORDER BY seq DESC LIMIT 1"
)
# For each change that follows an event: the entry's kind and id, four keys of the change, and the entry now.
_SELECT_AFFECTED_ENTRIES = """
SELECT kind, id, json_extract(CAST(detail AS TEXT), '$.reason', '$.change', '$.source', '$.target'),
    entries.seq, lost, instr(CAST(decision AS TEXT), '"backup":[')
FROM changes LEFT JOIN entries USING (kind, id) WHERE changes.seq > ? ORDER BY changes.seq LIMIT ?
"""


class ReadStore:
    """The queries behind the GET endpoints. Only the event loop's thread may use it."""

    def __init__(self, database: sqlite3.Connection, feed: FeedSequence, format_version: int) -> None:
        self._format_version = format_version
        self._database = database
        self._feed = feed
        # An entry's row is replaced at each change, so its `seq` identifies one decision.
        self._unprotected_seqs: set[int] = set()  # of the rows up to `_scanned_seq`; some may be replaced
        self._scanned_seq = 0

    def read_decision(self, kind: str, id: str) -> bytes | None:
        """Return the decision of a slice or flow as JSON, or None if `id` is not stored."""
        rows = self._fetch_all("SELECT decision FROM entries WHERE kind = ? AND id = ?", kind, id)
        return rows[0][0] if rows else None

    async def list_entries(self, kind: str, query: EntryListQuery) -> Document:
        """Return one page of the slices or flows that match `query`, in order of id."""
        # Read the feed position first, so that any change that the page misses comes after it.
        seq = self._feed.publish_latest_seq()
        rows = await self._scan_entries(kind, query)
        items = [
            orjson.loads(decision) | {"request": orjson.Fragment(body)} if body else orjson.Fragment(decision)
            for _, decision, body in rows[: query.limit]
        ]
        next_id = rows[query.limit - 1][0] if len(rows) > query.limit else None
        return {"items": items, "next": next_id, "seq": seq}

    async def count_unprotected(self) -> dict[str, int]:
        """Return the numbers of slices and of flows that lack a backup, by kind."""
        return Counter((await self._find_unprotected()).values())

    async def count_usage(self, kind: str, id: str) -> Document:
        """Return what uses the node or link `id`, separately for working routes and for backups."""
        usage = ElementUsage(kind, id)
        encoded_id = encode_json(id)
        for entry_kind in ("slice", "flow"):
            async for _, decision, body in self._iter_entries(entry_kind, EntryListQuery(requests=True)):
                if encoded_id in decision:
                    usage.add_entry(entry_kind, orjson.loads(decision), body)
        return usage.describe()

    async def read_event(self, kind: str, id: str, event: Literal["failed", "drained"]) -> Document:
        """Return whether a node or link is failed or drained, with the impact if that is still in the feed.

        Args:
            kind: "node" or "link".
            id: The element's id.
            event: The state to report, which is also the key that holds it in the result.
        """
        unprotected = await self._find_unprotected()
        select = f"SELECT 1 FROM {_TABLE_BY_EVENT[event]} WHERE kind = ? AND id = ?"
        record: Document = {kind: id, event: bool(self._fetch_all(select, kind, id))}
        events = self._fetch_all(_SELECT_LATEST_EVENT, kind, id, event) if record[event] else []
        if not events:
            return record
        seq, record["time"], encoded_detail = events[0]
        detail = orjson.loads(encoded_detail)
        affected_count = get_follower_count(self._format_version, detail)
        if affected_count is not None:
            record |= self._read_affected_entries(seq, affected_count, unprotected)
        if event == "drained":
            record["remaining"] = [
                entry for entry in detail["remaining"] if self._still_uses(entry, kind, id)
            ]
        return record

    def list_changes(self, after: int, limit: int) -> Document:
        """Return up to `limit` changes that follow the one whose `seq` is `after`.

        Raises:
            ApiError: The feed cannot continue from `after`.
        """
        rows = self._fetch_all(_SELECT_CHANGES, self._feed.offset, after - self._feed.offset, limit)
        latest_seq = self._feed.publish_latest_seq()
        cause = None
        if after < self._feed.min_seq:
            cause = f"the state file was restored or replaced after change {after}"
        elif after > latest_seq:
            cause = f"the latest change is {latest_seq}"
        elif rows and rows[0][0] != after + 1:
            cause = f"change {after + 1} is too old"
        if cause:
            raise ApiError("gone", f"{cause}; fetch the lists again, and continue from their seq")
        items = [
            dict(zip(_CHANGE_KEYS, (*columns, orjson.Fragment(detail)), strict=True))
            for *columns, detail in rows
        ]
        return {"items": items, "next": after + len(rows), "seq": latest_seq}

    def list_rejections(self, query: SearchQuery) -> Document:
        """Return the stored rejections that match `query`, newest first."""
        rows = self._fetch_all("SELECT time, kind, id, detail FROM rejections ORDER BY seq DESC")
        items = [
            {"time": rejection_time, "kind": kind, "id": id, "reason": orjson.loads(detail)["reason"]}
            for rejection_time, kind, id, detail in rows
            if query.matches_id(id)
        ]
        return {"items": items}

    async def _scan_entries(self, kind: str, query: EntryListQuery) -> list[Any]:
        """Return the matching (id, decision, body) rows. There are over `query.limit` if a page follows."""
        elements = query.get_required_elements()
        encoded_ids = [encode_json(id) for _, id in elements]

        def uses_elements(decision: bytes) -> bool:
            if not all(id in decision for id in encoded_ids):  # a substring test avoids most of the parsing
                return False
            return elements <= set(iter_used_elements(orjson.loads(decision), query.use))

        rows_per_step = _ROWS_PER_SCAN_STEP if elements or query.search else query.limit + 1
        matches = []
        async for id, decision, body in self._iter_entries(kind, query, rows_per_step):
            if query.matches_id(id) and (not elements or uses_elements(decision)):
                matches.append((id, decision, body))
            if len(matches) > query.limit:
                break
        return matches

    async def _iter_entries(
        self, kind: str, query: EntryListQuery, rows_per_step: int = _ROWS_PER_SCAN_STEP
    ) -> AsyncIterator[tuple[str, bytes, Any]]:
        """Yield the (id, decision, body) rows that match the `after`, `status` and `id` of `query`."""
        conditions = _CONDITION_BY_STATUS[query.status]
        parameters = []
        if query.status == "unprotected":
            parameters.append(encode_json(list(await self._find_unprotected())).decode())
        if query.id is not None:
            conditions += " AND id = ?"
            parameters.append(query.id)
        columns = "id, decision, body" if query.requests else "id, decision, NULL"
        select = f"SELECT {columns} FROM entries WHERE kind = ? AND id > ?{conditions} ORDER BY id LIMIT ?"
        last_id = query.after
        while True:
            rows = self._fetch_all(select, kind, last_id, *parameters, rows_per_step)
            for row in rows:
                yield row
            if len(rows) < rows_per_step:
                return
            last_id = rows[-1][0]
            await asyncio.sleep(0)

    async def _find_unprotected(self) -> dict[int, str]:
        """Return the kind of each entry that lacks a backup, by `seq`. Only new rows are examined."""
        select = "SELECT seq, decision FROM entries WHERE seq > ? ORDER BY seq LIMIT ?"
        while rows := self._fetch_all(select, self._scanned_seq, _ROWS_PER_SCAN_STEP):
            for seq, decision in rows:
                is_candidate = any(marker in decision for marker in UNPROTECTED_MARKERS)
                if is_candidate and lacks_backup(orjson.loads(decision)):
                    self._unprotected_seqs.add(seq)
            self._scanned_seq = rows[-1][0]
            if len(rows) < _ROWS_PER_SCAN_STEP:
                break
            await asyncio.sleep(0)
        select = "SELECT seq, kind FROM entries WHERE seq IN (SELECT value FROM json_each(?))"
        kinds_by_seq = dict(self._fetch_all(select, encode_json(list(self._unprotected_seqs)).decode()))
        self._unprotected_seqs = set(kinds_by_seq)
        return kinds_by_seq

    def _still_uses(self, entry: Document, element_kind: str, element_id: str) -> bool:
        decision = self.read_decision(entry["kind"], entry["id"]) or b"{}"
        return (element_kind, element_id) in iter_used_elements(orjson.loads(decision))

    def _read_affected_entries(self, event_seq: int, count: int, unprotected: dict[int, str]) -> Document:
        """Return the entries that were moved or lost in the `count` changes after row `event_seq`."""
        affected: Document = {"moved": [], "lost": []}
        rows = self._fetch_all(_SELECT_AFFECTED_ENTRIES, event_seq, count)
        for kind, id, keys, entry_seq, is_lost, has_backup in rows:
            reason, change, source, target = orjson.loads(keys)
            if change == "reason_updated":
                continue
            if entry_seq is None:
                status = "released"
            elif is_lost:
                status = "lost"
            elif entry_seq in unprotected:
                status = "unprotected"
            else:
                status = "protected" if has_backup else "running"
            fields = drop_empty_fields(reason=reason, change=change, source=source, target=target)
            affected["lost" if reason else "moved"].append({"kind": kind, "id": id, **fields, "now": status})
        return affected

    def _fetch_all(self, statement: str, *parameters: object) -> list[Any]:
        return self._database.execute(statement, parameters).fetchall()
