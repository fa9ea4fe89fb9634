"""The server's clock, read without a round trip."""

from __future__ import annotations

import math
import sys
import time


def ticks() -> float:
    """Seconds on a local clock that nobody can set, and that goes on while the machine sleeps, as the server's does."""
    if sys.platform == "win32":
        return time.monotonic()
    else:
        return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class ServerClock:
    def __init__(self) -> None:
        self._offset = -math.inf

    def now(self) -> float:
        return ticks() + self._offset

    def observe(self, server_time: float, asked: float) -> None:
        """Take in a time that the server read at some moment between the tick `asked` and now.

        The estimate moves only as far as the reading proves it wrong, so a slow reply or a frozen process does no harm.
        """
        self._offset = min(max(self._offset, server_time - ticks()), server_time - asked)
