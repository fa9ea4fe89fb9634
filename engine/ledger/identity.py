"""Which calls are the same call, and which stored claim a call meets.

The calls that one rule makes alike share a slot. Each distinct write in a slot is a generation with a claim of its
own. The first needs no bookkeeping, which keeps the common case at one record.
"""

from __future__ import annotations

import json
from typing import NamedTuple

from septum.engine.call import Call
from septum.engine.errors import InvalidArguments, ReplayDiverged
from septum.engine.ledger import forms, values
from septum.engine.ledger.claim import Claim, Rule, claim_ref
from septum.engine.ledger.ledger import LedgerTransaction
from septum.engine.ledger.veil import keyed
from septum.engine.scope import Step
from septum.engine.stored import Stored, describe_error
from septum.stores.contract import Put, Ref
from septum.stores.store import Store


class Slot(NamedTuple):
    rule: Rule
    id: str

    @property
    def newest(self) -> Ref:
        """Holds the number of the latest generation, once there is more than one."""
        return Ref("slot", self.id)

    def claim_id(self, store: Store, generation: int) -> str:
        return store.opaque("generation", self.id, str(generation)) if generation else self.id

    def memory_of(self, store: Store, run: str) -> Ref:
        """Holds the id of the claim that this run last made or shared, unless that is the slot's first and its own."""
        return Ref("slot-run", store.opaque("slot-run", self.id, run))


def slot_of(call: Call, store: Store) -> Slot:
    scope, tool = call.scope, [call.application, call.tenant, call.tool]
    # Callers without runs are separate people: one never joins or replays another's write, but by the tool's own key.
    caller = scope.run if scope.runless and scope.principal and call.operation.key is None else ""
    if call.operation.realm or caller:
        tool += [call.operation.realm, caller]
    if call.operation.key is not None or scope.key is not None:
        return Slot(Rule.KEY, store.opaque("key", *tool, keyed(call.operation.veil, forms.digest(_key(call)))))
    if (step := scope.step) is not None and step.is_identity:
        return Slot(Rule.STEP, store.opaque("step", *tool, step.parent, step.retry_of or step.position))
    if scope.request is not None:
        return Slot(Rule.REQUEST, store.opaque("request", *tool, scope.request, call.digest))
    return Slot(Rule.ARGUMENTS, store.opaque("arguments", *tool, call.digest))


def _key(call: Call) -> object:
    key = call.operation.key
    try:
        if key is None:
            parts = [call.scope.key]
        else:
            parts = [key(call.arguments)] if callable(key) else [*map(call.arguments.get, key)]
        tree = values.to_tree(parts)
    except Exception as error:
        raise InvalidArguments(f"{call.tool} was not run: its key failed ({describe_error(error)}).") from error
    if tree.count(None) + tree.count("") == len(tree):
        raise InvalidArguments(f"{call.tool} was not run: its key is empty, which would make all such calls one.")
    return tree


class Generation(NamedTuple):
    """A place for a claim, and the claim if there is one."""

    number: int
    id: str
    claim: Claim | None


async def newest_generation(transaction: LedgerTransaction, slot: Slot) -> Generation:
    if await transaction.get(claim_ref(slot.id), check=False) is None:
        return Generation(0, slot.id, None)
    number = int(await transaction.body(slot.newest) or 0)
    claim_id = slot.claim_id(transaction.store, number)
    return Generation(number, claim_id, await transaction.claim(claim_id))


def next_generation(store: Store, slot: Slot, after: Generation) -> Generation:
    return Generation(after.number + 1, slot.claim_id(store, after.number + 1), None)


async def last_in_run(transaction: LedgerTransaction, slot: Slot, run: str) -> Claim | None:
    if remembered := await transaction.body(slot.memory_of(transaction.store, run)):
        return await transaction.claim(remembered.decode())
    first = await transaction.claim(slot.id)
    return first if first and first.origin.run == run else None


def remember(transaction: LedgerTransaction, slot: Slot, run: str, claim_id: str) -> None:
    transaction.stage(Put(slot.memory_of(transaction.store, run), None, claim_id.encode()))


def latest_write_ref(store: Store, run: str) -> Ref:
    return Ref("latest-write", store.opaque("latest-write", run))


class StepRecord(Stored):
    """What was called at one position, so that a replay which departs from it can be stopped."""

    tool: str
    digest: str
    claim_id: str


def step_ref(store: Store, step: Step) -> Ref:
    return Ref("step", store.opaque("step-record", step.parent, step.position))


async def recorded_step(transaction: LedgerTransaction, call: Call, step: Step) -> Claim | None:
    """The claim that this position made before, if any."""
    body = await transaction.body(step_ref(transaction.store, step))
    if body is None:
        return None
    record = StepRecord.decode(body)
    claim = await transaction.claim(record.claim_id)
    if (record.tool, record.digest) == (call.tool, call.digest):
        return claim
    change = f"it called {record.tool} and now calls {call.tool}"
    if record.tool == call.tool:
        change = f"in {call.tool}, {difference(call, claim) if claim else 'the arguments differ'}"
    raise ReplayDiverged.at(f"step {step.position}", change)


def difference(call: Call, earlier: Claim) -> str:
    text = None if earlier.pruned else earlier.readable(earlier.args, call.operation.veil)
    return forms.differences(json.loads(text), call.tree) if text else "the arguments differ"
