"""What the LangGraph and CrewAI gateways share: a framework's own tool, as an operation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

from septum.engine.call import Result
from septum.engine.default import default_engine
from septum.engine.engine import Engine
from septum.engine.errors import ConfigError, Refused
from septum.engine.ledger.envelope import Effect
from septum.engine.operation import Arguments
from septum.engine.tool import ToolOptions, declare, operation_of
from septum.stores import bridge

T = TypeVar("T")
Options = Mapping[str, ToolOptions]
Invoke = Callable[[dict[str, Any]], Any]

_INVOKE = "septum invoke"
"""Travels as an ignored argument. With its space, no tool can have a parameter of that name."""


def require_known(options: Options, names: Collection[str]) -> None:
    """A misspelt name would leave its tool with less protection than was meant."""
    if unknown := sorted(options.keys() - set(names)):
        raise ConfigError(f"There are options for {unknown[0]!r}, and no such tool. There are: {', '.join(names)}.")
    if len(set(names)) < len(names):
        raise ConfigError("Two tools have one name, and their writes could not be told apart.")


def for_the_model(refusal: Refused) -> str:
    return f"Septum refused this call ({refusal.code}). {refusal.message}"


def overriding(instance: T, methods: Mapping[str, Callable[..., Any]]) -> T:
    """A copy of a pydantic object, of a subclass with these methods, so that the framework treats it as before."""
    cls: Any = type(instance)
    copy = cast(Any, instance).model_copy()
    subclass = type(cls)(cls.__name__, (cls,), {"__module__": cls.__module__, **methods})
    object.__setattr__(copy, "__class__", subclass)
    return cast(T, copy)


def _handle(**arguments: Any) -> Any:
    return arguments.pop(_INVOKE)(arguments)


class FrameworkTool:
    def __init__(
        self,
        name: str,
        description: str,
        parameters: Collection[str],
        function: object,
        options: ToolOptions | None,
        engine: Engine | None,
    ) -> None:
        self._engine = engine
        self._decorated = operation_of(function)
        if self._decorated and options:
            raise ConfigError(f"{name} is already a Septum tool. Give its options to @septum.tool.")
        declared = declare(_handle, **cast(ToolOptions, {"name": name, "description": description, **(options or {})}))
        keys = declared.key if isinstance(declared.key, tuple) else ()
        for argument in (*keys, *filter(None, [declared.target])):
            if argument not in parameters:
                raise ConfigError(f"{name} has no argument {argument!r}. It takes {', '.join(parameters)}.")
        operation = replace(declared, ignore=declared.ignore | {_INVOKE}, source=None)
        self._operations = {False: operation, True: replace(operation, is_async=True)}

    @property
    def engine(self) -> Engine:
        return self._engine or default_engine()

    @property
    def only_reads(self) -> bool:
        return self.engine.effective(self._decorated or self._operations[False]).effect is Effect.READ

    async def call(self, arguments: Arguments, invoke: Invoke, *, is_async: bool) -> Result:
        if self._decorated:  # It goes through the pipeline by itself, and a second claim would wait on the first.
            return Result(await bridge.resolve(invoke(dict(arguments))))
        return await self.engine.call(self._operations[is_async], {**arguments, _INVOKE: invoke})
