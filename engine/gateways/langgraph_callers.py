"""Tells apart the callers of a graph that has no threads."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from langchain_core.runnables import ensure_config
from pydantic import BaseModel

_NAMES_SOMEBODY = re.compile(
    r"(.*_)?(user|customer|client|tenant|account|org|organi[sz]ation|workspace|owner|email)(_?(id|name))?", re.I
)


def caller_of(injected: Iterable[object]) -> dict[str, str]:
    """The fields of the state, the config and the context that name somebody. Nothing, where a thread does that.

    Any other field may change from one try to the next, and would make a retry look like a new write.
    """
    settings = ensure_config().get("configurable", {})
    if settings.get("thread_id") is not None:
        return {}
    states = [getattr(value, "state", value) for value in injected]
    return {
        name: str(value)
        for holder in (*states, settings, getattr(settings.get("__pregel_runtime"), "context", None))
        for name, value in _fields(holder).items()
        if isinstance(name, str) and isinstance(value, str | int | UUID) and _NAMES_SOMEBODY.fullmatch(name)
    }


def _fields(holder: object) -> Mapping[Any, object]:
    if isinstance(holder, BaseModel):
        return dict(holder)
    if dataclasses.is_dataclass(holder):
        return {field.name: getattr(holder, field.name, None) for field in dataclasses.fields(holder)}
    return holder if isinstance(holder, Mapping) else {}
