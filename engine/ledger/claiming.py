"""Stages the claim that lets an attempt begin."""

from __future__ import annotations

import json
import os
import weakref
from typing import Any

from septum.engine.call import Call
from septum.engine.ledger import identity
from septum.engine.ledger.claim import Claim, Moment, Origin, Rule, State
from septum.engine.ledger.envelope import Boundary, Outcome
from septum.engine.ledger.identity import Slot, StepRecord
from septum.engine.ledger.ledger import LedgerTransaction
from septum.engine.ledger.owner import Process
from septum.engine.ledger.twins import Plan
from septum.engine.operation import Operation
from septum.stores.contract import Put

_LARGEST_SCHEMA = 64 << 10
_blanks: weakref.WeakKeyDictionary[Operation, Claim] = weakref.WeakKeyDictionary()


def _blank(operation: Operation) -> Claim:
    """All that a tool's first attempts have in common, validated once."""
    schema = operation.shape.output_schema()
    text = json.dumps(schema, separators=(",", ":"))
    of_one_call: dict[str, Any] = dict.fromkeys(("id", "application", "tenant", "args", "digest", "owner_token"), "")
    of_one_call |= dict.fromkeys(("lease_until", "first_started_at", "started_at"), 0.0)
    return Claim(
        **of_one_call,
        **operation.axes._asdict(),
        tool=operation.name,
        effect=operation.effect,
        origin=Origin(run="", gateway=""),
        rule=Rule.ARGUMENTS,
        boundary=Boundary.MAYBE_CROSSED if operation.marking == "claim" else Boundary.NOT_CROSSED,
        boundary_is_fenced=operation.marking == "tool",
        outcome=Outcome.IN_FLIGHT,
        fence=1,
        revision=1,
        lease=operation.lease,
        has_reconciler=operation.can_reconcile,
        # With it, a console that has never seen the tool can check a verdict's result. Every claim would carry a
        # huge one, so that result is then checked only when it is replayed.
        result_schema=text if schema and len(text) <= _LARGEST_SCHEMA else None,
    )


def next_fence(plan: Plan) -> int:
    return plan.twin.fence + 1 if plan.twin else 1


def new_attempt(call: Call, slot: Slot, plan: Plan, now: float, approval_id: str | None) -> Claim:
    operation, earlier = call.operation, plan.twin
    if (blank := _blanks.get(operation)) is None:
        blank = _blanks[operation] = _blank(operation)
    fields = call.stored_fields()
    fields.update(
        id=plan.generation.id,
        rule=slot.rule,
        owner=None if operation.marking == "client" else Process.current(),
        owner_token=os.urandom(12).hex(),
        lease_until=now + operation.lease,
        first_started_at=now,
        started_at=now,
        timeline=(Moment(now, "claimed", "attempt 1"),),
    )
    if earlier is not None:
        fields.update(_inherited(earlier, next_fence(plan), now))
    if approval_id is not None:
        fields.update(confirmed=True, approval_id=approval_id)
    if operation.uses_provider_key:
        fields["key_expires_at"] = fields["first_started_at"] + operation.provider_key_window
    return blank.but(**fields)


def _inherited(earlier: Claim, fence: int, now: float) -> dict[str, Any]:
    kept = ("first_started_at", "verdicts", "late_finishes", "reconciliations", "replays")
    fields = {name: getattr(earlier, name) for name in kept}
    timeline = (*earlier.timeline[-30:], Moment(now, "claimed", f"attempt {fence}"))
    fields.update(fence=fence, revision=earlier.revision + 1, timeline=timeline)
    if earlier.state is State.AMBIGUOUS:
        fields.update(inherits_doubt=True, boundary=Boundary.MAYBE_CROSSED, reference=earlier.reference)
    return fields


def stage(transaction: LedgerTransaction, call: Call, slot: Slot, plan: Plan, claim: Claim) -> None:
    generation = plan.generation
    transaction.save(claim, generation.claim, actor=call.scope.principal or "")
    if generation.number and generation.claim is None:
        transaction.put(slot.newest, str(generation.number).encode())
    if slot.rule is Rule.ARGUMENTS and generation.number:
        identity.remember(transaction, slot, call.run, claim.id)
    if call.scope.runless and not call.is_read:
        latest = identity.latest_write_ref(transaction.store, call.run)
        transaction.stage(Put(latest, None, claim.id.encode(), in_place=True))
    stage_step(transaction, call, claim.id)


def stage_step(transaction: LedgerTransaction, call: Call, claim_id: str) -> None:
    if (step := call.scope.step) is not None:
        record = StepRecord(tool=call.tool, digest=call.digest, claim_id=claim_id)
        transaction.put(identity.step_ref(transaction.store, step), record.encode())
