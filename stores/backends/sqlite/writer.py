"""Takes commits to the file: together where they come together, and by the shortest way where one comes alone."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Awaitable, Callable, Sequence

from septum.stores import bridge
from septum.stores.backends.sqlite import queries, schema
from septum.stores.backends.sqlite.connections import Connect, Lane
from septum.stores.bridge import Reply
from septum.stores.contract import Change, is_light
from septum.stores.turns import Turns

Batch = Sequence[Change]

_QUICK_SECONDS = 0.002


class Writer(Lane[Batch]):
    """A lone, small commit is made on the caller's event loop if the lock is free and such commits have been quick.

    Going to the connection's thread and back would take as long as the commit. A slow disk, another process's lock
    and company all send it there, so the loop is never kept waiting for any of them.
    """

    def __init__(
        self, connect: Connect, namespace: str, timeout: float, explain: Callable[[Exception], Exception]
    ) -> None:
        super().__init__(connect, self._apply, explain)
        self._namespace, self._timeout = namespace, timeout
        self._usual_seconds = _QUICK_SECONDS
        self._turns: Turns[tuple[Batch, Reply[bool]]] = Turns(self._end_of_turn)

    def commit(self, batch: Batch) -> Awaitable[bool]:
        """Whether the batch's conditions held, once it is durable."""
        if (loop := bridge.current_loop()) is None:
            return self.submit(batch)
        reply: Reply[bool] = Reply()
        self._turns.add(loop, (batch, reply))
        return reply

    def _end_of_turn(self, group: list[tuple[Batch, Reply[bool]]]) -> None:
        batch, reply = group[0]
        if len(group) == 1 and self._usual_seconds < _QUICK_SECONDS and self.is_idle and is_light(batch):
            try:
                if applied := self.use_if_free(self._apply, (batch,), False):
                    return bridge.deliver([reply.set(applied[0])])
            except Exception as error:
                if not (isinstance(error, sqlite3.Error) and schema.is_busy(error)):
                    return bridge.deliver([reply.fail(self._explain(error))])
        return self.hand_over(group)

    def _apply(self, connection: sqlite3.Connection, batches: Sequence[Batch], may_wait: bool = True) -> list[bool]:
        started = time.monotonic()
        applied = schema.write(connection, self._timeout * may_wait, queries.apply, self._namespace, batches)
        if len(batches) == 1 and applied[0]:
            self._usual_seconds += (time.monotonic() - started - self._usual_seconds) / 8
        return applied
