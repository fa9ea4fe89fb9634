"""Tells apart the callers of a graph that has no threads."""

from __future__ import annotations

import dataclasses
import hashlib
import re
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import ensure_config
from pydantic import BaseModel

_NAMES_SOMEBODY = re.compile(
    r"(.*_)?(user|customer|client|tenant|account|org|organi[sz]ation|workspace|owner|email)(_?(id|name))?", re.I
)
_OF_LANGGRAPH = ("__", "checkpoint_")
_DEEPEST = 5
_MOST_REMEMBERED = 10_000


def has_a_thread() -> bool:
    return ensure_config().get("configurable", {}).get("thread_id") is not None


def caller_of(injected: Iterable[object]) -> dict[str, str]:
    """The fields of the state, the config and the context that name somebody.

    Any other field may change from one try to the next, and would make a retry look like a new write.
    """
    return {
        name: str(value)
        for holder in _holders(injected)
        for name, value in _fields(holder).items()
        if isinstance(name, str) and isinstance(value, str | int | UUID) and _NAMES_SOMEBODY.fullmatch(name)
    }


class Stranger(NamedTuple):
    """What there is to know of a caller whom nothing names. It can show that two are one, never that they differ."""

    conversation: str | None
    """The id of its opening message."""
    circumstances: bytes
    """A digest of that message's text, and of the plain values in the state, the config and the context."""

    @classmethod
    def of(cls, injected: Iterable[object]) -> Stranger:
        leaves = list(_leaves(_holders(injected), "", _DEEPEST))
        opening = next((leaf for _, leaf in leaves if isinstance(leaf, HumanMessage | AIMessage)), None)
        plain = sorted((path, repr(leaf)) for path, leaf in leaves if isinstance(leaf, str | int | float | UUID))
        told = opening.content if isinstance(opening, HumanMessage) else None
        return cls(opening.id if opening else None, hashlib.sha256(ascii((told, plain)).encode()).digest())

    def makes(self, claim_id: str) -> None:
        with _remembering:
            _makers[claim_id] = self
            if len(_makers) > _MOST_REMEMBERED:
                _makers.popitem(last=False)

    def may_not_have_made(self, claim_id: str) -> bool:
        """Only this process's writes are remembered. Another's is met after a restart, and is then a retry's."""
        maker = _makers.get(claim_id, self)
        is_one_conversation = maker.conversation is not None and maker.conversation == self.conversation
        return not is_one_conversation and maker.circumstances != self.circumstances


_makers: OrderedDict[str, Stranger] = OrderedDict()
_remembering = threading.Lock()


def _holders(injected: Iterable[object]) -> list[object]:
    settings = ensure_config().get("configurable", {})
    own = {name: value for name, value in settings.items() if not str(name).startswith(_OF_LANGGRAPH)}
    states = [getattr(value, "state", value) for value in injected]
    return [*states, own, getattr(settings.get("__pregel_runtime"), "context", None)]


def _leaves(value: object, path: str, depth: int) -> Iterator[tuple[str, object]]:
    parts = dict(enumerate(value)) if isinstance(value, list | tuple) else _fields(value)
    if not parts or not depth or isinstance(value, BaseMessage):
        yield path, value
    else:
        for name, part in parts.items():
            yield from _leaves(part, f"{path}/{name}", depth - 1)


def _fields(holder: object) -> Mapping[Any, object]:
    if isinstance(holder, BaseModel):
        return dict(holder)
    if dataclasses.is_dataclass(holder):
        return {field.name: getattr(holder, field.name, None) for field in dataclasses.fields(holder)}
    return holder if isinstance(holder, Mapping) else {}
