"""Lets identical reads that overlap in one process share one answer."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from septum.engine.call import Call, Result
from septum.stores import bridge
from septum.stores.bridge import Reply

_FAILED = object()
_enclosing: ContextVar[tuple[object, ...]] = ContextVar("septum_reads", default=())


class _Running:
    __slots__ = ("sharers", "thread")

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.sharers: list[Reply[Any]] = []


class SharedReads:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._running: dict[object, _Running] = {}

    def forget(self) -> None:
        """A write has ended, so a read that began before it is too old to share."""
        if self._running:
            with self._guard:
                self._running.clear()

    async def run(self, call: Call, read: Callable[[], Awaitable[Any]]) -> Result:
        # An ignored argument, such as `self` or a connection, may decide what is read.
        ignored = tuple([id(call.arguments.get(name)) for name in call.operation.ignore])
        key = (call.operation, call.application, call.tenant, call.scope.principal, call.digest, ignored)
        mine = _Running()
        shared: Reply[Any] | None = None
        with self._guard:
            first = self._running.setdefault(key, mine)
            if first is not mine:
                would_block_it = first.thread == mine.thread and bridge.current_loop() is None
                if not would_block_it and key not in _enclosing.get():
                    shared = Reply()
                    first.sharers.append(shared)
        if shared is not None and (value := await shared) is not _FAILED:
            return Result(value, replayed=True)
        value = _FAILED
        token = _enclosing.set((*_enclosing.get(), key))
        try:
            value = await read()
            return Result(value)
        finally:
            _enclosing.reset(token)
            with self._guard:
                if self._running.get(key) is mine:
                    del self._running[key]
            if mine.sharers:
                bridge.deliver([reply.set(value) for reply in mine.sharers])
