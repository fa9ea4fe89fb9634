"""A run's latest actions, as short digests.

The record is written without a version check, so callers that share a run never wait for each other. Each process
merges what it finds with what it remembers, so an action that another process overwrote comes back with the next write.
"""

from __future__ import annotations

import struct
import threading
from enum import IntEnum
from typing import NamedTuple

from septum.stores import bridge

TRAIL = "guard-trail"
_RUNS_REMEMBERED = 256
_PACKED = struct.Struct(">d6s4sB")


class Kind(IntEnum):
    READ = 0
    WRITE = 1
    FAILURE = 2
    WARNING = 3


class Action(NamedTuple):
    at: float
    call: bytes
    outcome: bytes
    kind: int


def unpacked(body: bytes | None) -> list[Action]:
    return list(map(Action._make, _PACKED.iter_unpack(body))) if body else []


class Trail:
    """One run's actions as this process knows them, oldest first."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self.actions: list[Action] = []
        self._body = b""
        self._merged: list[bytes] = []
        self.own: dict[bytes, None] = {}
        """The calls that this process has made itself."""

    def merge(self, body: bytes | None, length: int) -> list[Action]:
        with self._guard:
            if body and body != self._body and body not in self._merged:
                self.actions = sorted({*self.actions, *unpacked(body)})[-length:]
                self._body = b"".join([_PACKED.pack(*action) for action in self.actions])
                self._merged = [*self._merged[-3:], body]
            return self.actions

    def may_have(self, call: bytes) -> bool:
        """A quick no for a call that is new, as nearly all are."""
        return call in self._body

    def add(self, action: Action, length: int) -> bytes:
        """The body to store. Adding an action a second time changes nothing."""
        with self._guard:
            if action not in self.actions:
                self.actions = [*self.actions[1 - length :], action]
                self._body = (self._body + _PACKED.pack(*action))[-length * _PACKED.size :]
            self.own[action.call] = None
            if len(self.own) > 4 * length:
                del self.own[next(iter(self.own))]
            return self._body


_trails: dict[str, Trail] = {}


def trail_of(key: str) -> Trail:
    if key not in _trails and len(_trails) >= _RUNS_REMEMBERED:
        _trails.clear()
    return _trails.setdefault(key, Trail())


bridge.around_fork(in_child=_trails.clear)
