"""Makes one commit of the transactions that an event loop's tasks finish in the same turn.

A backend may group commits too, but only here can they share one chain of receipts, and one round trip to a server.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from septum.engine.ledger.receipts import Journal, Note
from septum.engine.ledger.turns import Turns
from septum.stores import bridge
from septum.stores.bridge import Reply
from septum.stores.contract import Change, Ref, is_light
from septum.stores.errors import Conflict, StoreError, StoreUnavailable

_SMALLEST_SPLIT, _LARGEST_GROUP = 8, 64


class _Share(NamedTuple):
    changes: Sequence[Change]
    notes: Sequence[Note]
    committed: Reply[bool]
    """False if it is still to be tried, alone."""


class SharedCommits:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._turns: Turns[_Share] = Turns(self._end_of_turn)
        self._under_way: list[None] = []
        self._groups: dict[asyncio.Task[None], list[_Share]] = {}

    async def commit(self, changes: Sequence[Change], notes: Sequence[Note]) -> None:
        loop = bridge.current_loop() if self._under_way else None
        self._under_way.append(None)  # A list, because threads may count at the same time.
        try:
            if loop is not None and is_light(changes):
                committed: Reply[bool] = Reply()
                self._turns.add(loop, _Share(changes, notes, committed))
                if await committed:
                    return
            await self._journal.commit(changes, notes)
        finally:
            self._under_way.pop()

    def _end_of_turn(self, shares: list[_Share]) -> None:
        touched: set[Ref] = set()
        apart, overlapping = list[_Share](), list[_Share]()
        for share in shares:
            refs = [change[0] for change in share.changes]
            (apart if touched.isdisjoint(refs) else overlapping).append(share)
            touched.update(refs)
        if len(apart) == 1:
            apart, overlapping = [], shares
        # No more than half of the callers go together, so that the others have work to do while the disk has.
        size = max(_SMALLEST_SPLIT, min(-(-len(self._under_way) // 2), _LARGEST_GROUP))
        for start in range(0, len(apart), size):
            group = apart[start : start + size]
            changes = [change for share in group for change in share.changes]
            task = asyncio.create_task(self._journal.commit(changes, [note for share in group for note in share.notes]))
            self._groups[task] = group
            task.add_done_callback(self._tell_group)
        bridge.deliver([share.committed.set(False) for share in overlapping])

    def _tell_group(self, task: asyncio.Task[None]) -> None:
        replies = [share.committed for share in self._groups.pop(task)]
        error = None if task.cancelled() else task.exception()
        if task.cancelled() or not isinstance(error, Exception | None):
            error = StoreUnavailable("A commit was interrupted, and may have been made.")
        if isinstance(error, StoreError) and not isinstance(error, Conflict):
            bridge.deliver([reply.fail(error) for reply in replies])
        else:
            # A conflict, or a value that cannot be written, is the fault of one of them, and stopped the commit.
            bridge.deliver([reply.set(error is None) for reply in replies])
