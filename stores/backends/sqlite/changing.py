"""The SQL that changes records. Each function runs inside a write transaction."""

from __future__ import annotations

import functools
import sqlite3
from collections.abc import Sequence
from itertools import chain
from typing import Any

from septum.stores.backends.sqlite.queries import NAMES_PER_QUERY, PAST_ASCII, named, selecting
from septum.stores.contract import ABSENT, Change, Check, Put

_Row = tuple[Any, ...]

_PLACES = "name, version, list, party"
_NO_ROW = (None, ABSENT, None, None)
_AND_LAST_SEQUENCE = " UNION ALL SELECT NULL, n, NULL, NULL FROM tallies WHERE list = ''"
_ROWS_PER_STATEMENT = 128

_REPLACE = "REPLACE INTO records VALUES {}"
_UPDATE = "UPDATE records SET version = ?, body = ? WHERE name = ?"
_TALLY = "INSERT INTO tallies VALUES {} ON CONFLICT (list) DO UPDATE SET n = n + excluded.n"


def apply(connection: sqlite3.Connection, namespace: str, batches: Sequence[Sequence[Change]]) -> list[bool]:
    """Apply each batch whose conditions hold, in order, and say which did.

    The conditions are judged in memory, so a group of any size takes the same few statements.
    """
    names = {(ref := change[0]): f"{namespace}/{ref[0]}/{ref[1]}" for batch in batches for change in batch}
    current, first = _places(connection, [*names.values()])
    sequence = first
    moved: dict[str, _Row | None] = {}
    in_place: dict[str, _Row] = {}
    tallies: dict[str, int] = {}
    applied = []
    for batch in batches:
        for change in batch:
            if change[1] is not None and change[1] != current.get(names[change[0]], _NO_ROW)[1]:
                applied.append(False)
                break
        else:
            applied.append(True)
            for change in batch:
                if isinstance(change, Check):
                    continue
                sequence += 1
                name, row = names[change[0]], None
                _, version, was_listed, was_party = current.pop(name, _NO_ROW)
                if isinstance(change, Put):
                    (kind, _), _, body, state, group, may_stay = change
                    listed, party = f"{namespace}/{kind}/{state}", group and f"{namespace}/{kind}/{group}"
                    current[name] = (name, version + 1, listed, party)
                    if may_stay and listed == was_listed and party == was_party and name not in moved:
                        in_place[name] = (version + 1, body, name)
                        continue
                    row = (sequence, name, version + 1, listed, party, body)
                    tallies[listed] = tallies.get(listed, 0) + 1
                if was_listed is not None:
                    tallies[was_listed] = tallies.get(was_listed, 0) - 1
                moved[name] = row
    if sequence > first:
        # A record that is in both was changed in place first.
        if in_place:
            connection.executemany(_UPDATE, in_place.values())
        if len(kept := [*filter(None, moved.values())]) < len(moved):
            connection.executemany("DELETE FROM records WHERE name = ?", [(name,) for name in moved if not moved[name]])
        _insert(connection, _REPLACE, kept)
        _insert(connection, _TALLY, [("", sequence - first), *tallies.items()])
    return applied


def _places(connection: sqlite3.Connection, names: Sequence[str]) -> tuple[dict[str, _Row], int]:
    """Name, version, list and party of those records that exist, and the last sequence."""
    first = names[:NAMES_PER_QUERY] or [""]
    rows = connection.execute(selecting(_PLACES, len(first), _AND_LAST_SEQUENCE), first).fetchall()
    if len(names) > NAMES_PER_QUERY:
        rows += named(connection, _PLACES, names[NAMES_PER_QUERY:])
    found = {row[0]: row for row in rows}
    return found, found.pop(None)[1]


@functools.lru_cache(maxsize=256)
def _with_rows(statement: str, count: int, width: int) -> str:
    return statement.format(",".join([f"({','.join('?' * width)})"] * count))


def _insert(connection: sqlite3.Connection, statement: str, rows: Sequence[_Row]) -> None:
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        part = rows[start : start + _ROWS_PER_STATEMENT]
        connection.execute(_with_rows(statement, len(part), len(part[0])), [*chain(*part)])


def drop(connection: sqlite3.Connection, namespace: str) -> None:
    bounds = (f"{namespace}/", f"{namespace}/{PAST_ASCII}")
    connection.execute("DELETE FROM records WHERE name >= ? AND name < ?", bounds)
    connection.execute("DELETE FROM tallies WHERE list >= ? AND list < ?", bounds)
    connection.execute("UPDATE tallies SET n = n + 1 WHERE list = ''")
