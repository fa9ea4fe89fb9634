"""Gathers what the tasks of an event loop ask for in one turn, so that it can be served as a group."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Turns(threading.local, Generic[T]):
    """Calls `serve` on the loop once every task that was ready has had its turn. A lone item waits for nobody."""

    def __init__(self, serve: Callable[[list[T]], object]) -> None:
        self._serve = serve
        self._loop: asyncio.AbstractEventLoop | None = None
        self._group: list[T] = []

    def add(self, loop: asyncio.AbstractEventLoop, item: T) -> None:
        if loop is self._loop:
            self._group.append(item)
        else:
            self._loop, self._group = loop, [item]
            loop.call_soon(self._end, self._group)

    def _end(self, group: list[T]) -> None:
        if group is self._group:
            self._loop, self._group = None, []
        self._serve(group)
