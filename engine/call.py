"""One call of one operation: validated, bounded, and in the form that is stored and signed."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from septum.engine.errors import ConfigError, InvalidArguments
from septum.engine.ledger import forms, values
from septum.engine.ledger.claim import Origin
from septum.engine.ledger.veil import hide, keyed
from septum.engine.limits import Limits
from septum.engine.operation import Arguments, Operation
from septum.engine.scope import Scope
from septum.engine.stored import storable


class Result(NamedTuple):
    value: Any
    claim_id: str | None = None
    """None for a read, which needs no claim."""
    replayed: bool = False


@dataclass(slots=True, eq=False)
class Call:
    operation: Operation
    scope: Scope
    application: str
    tenant: str
    limits: Limits
    arguments: dict[str, Any]
    """All that the handler receives, the ignored arguments too."""
    tree: dict[str, Any] = field(init=False)
    """The arguments that count, in their stored form."""
    text: str = field(init=False)
    digest: str = field(init=False)
    is_retry: bool = False
    """An earlier attempt at this same write ended without completing."""
    notes: dict[str, Any] = field(default_factory=dict)
    """For a guard to carry something from one of its hooks to the next, under its own name."""

    @classmethod
    def of(
        cls, operation: Operation, arguments: Arguments, scope: Scope, application: str, tenant: str, limits: Limits
    ) -> Call:
        valid = operation.shape.validate(arguments)
        call = cls(operation, scope, scope.application or application, scope.tenant or tenant, limits, valid)
        call.capture()
        return call

    def capture(self) -> None:
        """Take the arguments' stored form. A mutable argument can change afterwards, so a wait ends with this too."""
        name, ignored, limits = self.operation.name, self.operation.ignore, self.limits
        counted = self.arguments
        if ignored:
            counted = {argument: value for argument, value in counted.items() if argument not in ignored}
        try:
            self.tree = values.to_tree(counted, deepest=limits.nesting + 1, largest=limits.argument_bytes)
        except values.TooDeep:
            raise limits.exceeded("nesting", f"The depth of the arguments of {name}") from None
        except values.TooLarge:
            raise limits.exceeded("argument_bytes", f"The size of the arguments of {name}") from None
        except values.Unstorable as error:
            culprit = next(argument for argument, value in counted.items() if not _is_storable(value))
            raise InvalidArguments(
                f"{name} was not run: in {culprit}, {error}. If it is a client or a connection and not part of what "
                f'the call does, declare the tool with ignore="{culprit}".'
            ) from None
        self.text = values.to_text(self.tree)
        if len(self.text) > limits.argument_bytes:
            size = len(json.dumps(self.tree, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))
            limits.enforce("argument_bytes", size, f"The size of the arguments of {name}")
        self.digest = keyed(self.operation.veil, forms.digest(self.tree))

    @property
    def tool(self) -> str:
        return self.operation.name

    @property
    def run(self) -> str:
        return self.scope.run

    @property
    def is_read(self) -> bool:
        return self.operation.is_read

    @property
    def plain(self) -> dict[str, Any]:
        """The arguments that count, as ordinary JSON."""
        if forms.is_flat(self.tree):
            return dict(self.tree)
        return {name: forms.plain(value) for name, value in forms.arguments_of(self.tree).items()}

    def stored_fields(self) -> dict[str, Any]:
        """The fields of `StoredCall`, but for the id."""
        scope, veil = self.scope, self.operation.veil
        if not (isinstance(self.application, str) and isinstance(self.tenant, str)):
            raise ConfigError(f"{self.tool} was not run: its application and its tenant must be text.")
        return {
            "tool": self.operation.name,
            "application": self.application,
            "tenant": self.tenant,
            "effect": self.operation.effect,
            "args": hide(veil, self.text),
            "digest": self.digest,
            "private_to": veil.owner if veil else None,
            "origin": _origin(
                scope.run, scope.gateway, scope.agent, scope.restarts, scope.principal, scope.request, scope.call_id
            ),
        }


@functools.lru_cache(maxsize=64)
def _origin(
    run: str,
    gateway: str,
    agent: str | None,
    restarts: int,
    principal: str | None,
    request: str | None,
    call_id: str | None,
) -> Origin:
    call_id = call_id and storable(call_id, 200)
    return Origin(
        run=run, gateway=gateway, agent=agent, restarts=restarts, principal=principal, request=request, call_id=call_id
    )


def _is_storable(value: Any) -> bool:
    try:
        values.to_tree(value)
    except values.Unstorable:
        return False
    return True
