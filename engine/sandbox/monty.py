"""The default sandbox: pydantic-monty's interpreter, in worker processes.

`AsyncMonty` can abort its host at exit, so the sync pool is used, from threads that Python joins before it finalises.

Handing a turn to a thread costs more than most short programs do. So one with no loop and no function is first tried
on the caller's thread, under a watchdog; if a turn overruns, the program is replayed on another thread.
"""

from __future__ import annotations

import asyncio
import atexit
import functools
import os
import re
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pydantic_monty as monty

from septum.engine.sandbox.contract import Blocked, Program, Turn
from septum.engine.sandbox.interpreter import Interpreter, Overran
from septum.stores import bridge

_MOST_WORKERS, _MOST_QUICK = 32, 4
_QUICK_TURN = 0.025
_LONGEST_QUICK_PROGRAM = 1000
_MAY_REPEAT = re.compile(r"\b(?:for|while|def|lambda|eval|exec)\b")


class Pool:
    """Opened at its first use."""

    def __init__(self, **options: Any) -> None:
        self._options, self._opening = options, threading.Lock()
        self._pool: monty.Monty | None = None

    def __call__(self) -> monty.Monty:
        with self._opening:
            if self._pool is None:
                self._pool = monty.Monty(**self._options).__enter__()
                atexit.register(self._close, os.getpid())
            return self._pool

    def _close(self, opened_by: int) -> None:
        if self._pool is not None and opened_by == os.getpid():
            self._pool.__exit__(None, None, None)


class MontySandbox:
    def __init__(self) -> None:
        self.pool = Pool(max_processes=_MOST_WORKERS)
        self.quick_pool = Pool(max_processes=_MOST_WORKERS, request_timeout=_QUICK_TURN)
        self._quick_places = [threading.Lock() for _ in range(_MOST_QUICK)]
        # Apart, so that programs which wait for a worker cannot take every thread from those which have one.
        self.starting = ThreadPoolExecutor(_MOST_WORKERS, "septum-sandbox-start")
        self.continuing = ThreadPoolExecutor(_MOST_WORKERS, "septum-sandbox")

    def start(self, program: Program) -> MontyRun:
        return MontyRun(self, program)

    def take_quick_place(self) -> threading.Lock | None:
        for place in self._quick_places:
            if place.acquire(blocking=False):
                return place
        return None


shared = functools.cache(MontySandbox)
bridge.around_fork(in_child=shared.cache_clear)


class MontyRun:
    def __init__(self, sandbox: MontySandbox, program: Program) -> None:
        self._sandbox, self._program = sandbox, program
        is_short = len(program.code) <= _LONGEST_QUICK_PROGRAM and not _MAY_REPEAT.search(program.code)
        self._quick_place = sandbox.take_quick_place() if is_short else None
        if self._quick_place:
            self._interpreter = Interpreter(sandbox.quick_pool, program, _QUICK_TURN)
        else:
            self._interpreter = Interpreter(sandbox.pool, program)
        self._quick_turns: list[Mapping[int, Any]] = []
        self._threads = sandbox.starting
        self._is_released = False

    @property
    def output(self) -> str:
        return "".join(self._interpreter.printed)

    async def advance(self, answers: Mapping[int, Any]) -> Turn:
        if (place := self._quick_place) is None:
            return await self._in_thread([answers])
        self._quick_turns.append(answers)
        try:
            return self._interpreter.take_turn(answers)
        except (Overran, monty.MontyError):
            self._leave(place)
        self._interpreter = Interpreter(self._sandbox.pool, self._program)
        return await self._in_thread(self._quick_turns)

    def close(self) -> None:
        if self._quick_place:
            self._leave(self._quick_place)
        elif not self._is_released:
            self._sandbox.continuing.submit(self._interpreter.release)
        self._is_released = True

    def _leave(self, place: threading.Lock) -> None:
        self._quick_place = None
        self._interpreter.release()
        place.release()

    async def _in_thread(self, turns: list[Mapping[int, Any]]) -> Turn:
        interpreter = self._interpreter

        def work() -> Turn:
            for answers in turns:
                if not isinstance(turn := interpreter.take_turn(answers), Blocked):
                    interpreter.release()
                    self._is_released = True
                    break
            return turn

        working, self._threads = self._threads.submit(work), self._sandbox.continuing
        try:
            return await bridge.wait(working)
        except asyncio.CancelledError:
            self._is_released = True
            interpreter.kill()
            working.add_done_callback(lambda _: interpreter.release())
            raise
