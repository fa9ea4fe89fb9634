"""The circumstances of a call, which the host or a gateway sets and a model never does."""

from __future__ import annotations

import functools
import os
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from septum.engine.environment import Variables
from septum.engine.errors import ConfigError
from septum.engine.stored import storable
from septum.stores.transaction import Transaction

if TYPE_CHECKING:
    from septum.engine.call import Call, Result


class Step(NamedTuple):
    """A place in a composite or a sandbox program."""

    parent: str
    position: str
    still_owned: Callable[[Transaction], Awaitable[None]] | None = None
    """Reads the parent through the transaction that claims the step, and raises if another has taken it over."""
    retry_of: str | None = None
    """The position at which this same call raised. A retry is the same write, and must meet that claim."""
    is_identity: bool = True
    """If False, the other rules decide which call this is, and the position only remembers the claim that it met."""


class Steps(Protocol):
    """Numbers the calls made inside a composite."""

    async def take(self, call: Call, perform: Callable[[Step], Awaitable[Result]]) -> Result: ...


class Scope(NamedTuple):
    run: str
    run_is_named: bool = False
    """False where the run is only this process."""
    request: str | None = None
    key: str | None = None
    """An idempotency key that came with the call. A tool's own `key=` wins over it."""
    step: Step | None = None
    steps: Steps | None = None
    again: bool = False
    runless: bool = False
    """The caller has no runs, as under MCP, and `run` only names it. A finished twin is then replayed only if it was
    the caller's latest write; otherwise it goes to an operator as a possible duplicate."""
    call_id: str | None = None
    gateway: str = "python"
    principal: str | None = None
    application: str | None = None
    tenant: str | None = None
    agent: str | None = None
    restarts: int = 0
    wait: float | None = None
    """Seconds to wait for an operator, in place of the engine's setting."""
    join_wait: float | None = None
    """Seconds to wait for a running twin. None is for as long as its lease is held."""
    context: Mapping[str, str] | None = None
    """Labelled texts for the approval screen, such as the program that made the call."""
    recheck: Callable[[], Awaitable[None]] | None = None
    """Raises if the caller has lost its right to the call. Awaited at the start and again after every wait."""


_overrides: ContextVar[Mapping[str, Any] | None] = ContextVar("septum_scope", default=None)

_SUPERVISION = Variables("SEPTUM_RUN_ID", "SEPTUM_AGENT", "SEPTUM_RESTARTS")
_FOR_ONE_CALL = dict.fromkeys(("key", "step", "steps", "call_id", "context", "recheck"))


def current_scope() -> Scope:
    scope = _ambient(os.getpid(), _SUPERVISION.state())
    overrides = _overrides.get()
    return scope._replace(**overrides) if overrides else scope


@functools.cache
def _process_run(pid: int) -> str:
    return f"process-{pid}-{secrets.token_hex(3)}"


@functools.lru_cache(maxsize=8)
def _ambient(pid: int, _variables: object) -> Scope:
    run, agent = os.environ.get("SEPTUM_RUN_ID"), os.environ.get("SEPTUM_AGENT")
    restarts = os.environ.get("SEPTUM_RESTARTS", "")
    return Scope(
        run=storable(run) if run else _process_run(pid),
        run_is_named=bool(run),
        agent=storable(agent) if agent else None,
        restarts=int(restarts) if restarts.isdecimal() else 0,
    )


@contextmanager
def scoped(**changes: Any) -> Iterator[None]:
    """Set fields of `Scope` for the calls made inside the block."""
    if "run" in changes:
        changes.setdefault("run_is_named", True)
    token = _overrides.set({**(_overrides.get() or {}), **changes})
    try:
        yield
    finally:
        _overrides.reset(token)


_UNCHANGED = nullcontext()


def scope_of_body() -> AbstractContextManager[None]:
    """What identifies one call is not handed down to the tools that its body calls in turn."""
    overrides = _overrides.get()
    return scoped(**_FOR_ONE_CALL) if overrides and not overrides.keys().isdisjoint(_FOR_ONE_CALL) else _UNCHANGED


def checked_id(value: object, what: str) -> str:
    text = "" if value is None else str(value)
    if not text.strip() or len(text) > 1024 or storable(text) != text:
        raise ConfigError(f"A {what} id is 1 to 1,024 characters of text; got {storable(repr(value), 60)}.")
    return text


def _also_in_threads(**changes: Any) -> AbstractContextManager[None]:
    from septum.engine.threads import follow_into_threads

    follow_into_threads()
    return scoped(**changes)


def run(run_id: str) -> AbstractContextManager[None]:
    """Make the calls inside the block part of a named run, which guards, pauses and the console go by."""
    return _also_in_threads(run=checked_id(run_id, "run"))


def request(request_id: str) -> AbstractContextManager[None]:
    """Tie the writes inside the block to one piece of business: with this id, each of them happens once, for ever."""
    return _also_in_threads(request=checked_id(request_id, "request"))


def again() -> AbstractContextManager[None]:
    """Repeat on purpose a write that has just finished."""
    return scoped(again=True)
