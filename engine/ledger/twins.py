"""Finds a call's earlier twin, and applies the recovery table to it."""

from __future__ import annotations

from typing import NamedTuple

from septum.engine.call import Call
from septum.engine.errors import ArgsDrift, Refused
from septum.engine.ledger import identity
from septum.engine.ledger.claim import Claim, Rule, State, claim_ref
from septum.engine.ledger.identity import Generation, Slot
from septum.engine.ledger.ledger import LedgerTransaction, observed
from septum.engine.ledger.recovery import Decision, decide


class Plan(NamedTuple):
    decision: Decision
    """RUN_AFRESH never appears here: it becomes RUN, in the next generation."""
    generation: Generation
    twin: Claim | None = None
    """The earlier claim as it stands now, which may be ahead of what is stored."""
    possible_duplicate: bool = False


async def plan(transaction: LedgerTransaction, call: Call, slot: Slot, awaited: str | None) -> Plan:
    """`awaited` is the claim that this call has been waiting on. It shares that result, whatever its run."""
    if awaited is None and call.scope.step is None and transaction.lacks(claim_ref(slot.id)):
        return Plan(Decision.RUN, Generation(0, slot.id, None))
    now = transaction.store.now()
    own = await identity.recorded_step(transaction, call, call.scope.step) if call.scope.step else None
    own = own or (await transaction.claim(awaited) if awaited else None)
    newest = await identity.newest_generation(transaction, slot)
    if own and own.state is State.COMPLETED and own.digest == call.digest:
        return Plan(Decision.REPLAY, newest, own)
    if newest.claim is None:
        return Plan(Decision.RUN, newest)

    twin = observed(newest.claim, now)
    is_anothers = call.scope.runless and call.scope.principal not in (None, twin.origin.principal)
    if is_anothers and call.operation.key is not None and twin.state is not State.FAILED:
        raise Refused(f"{call.tool} was not run: another caller has already made this write.", code="made_by_another")
    if twin.digest != call.digest and twin.state is not State.FAILED and not call.is_read:
        raise ArgsDrift(
            f"{call.tool} was not run: its key was already used with other arguments "
            f"({identity.difference(call, twin)}). Repeat the first call exactly, or use a new key for a new write.",
            claim_id=twin.id,
        )
    decision = decide(twin, call.operation.axes, now)
    afresh = Plan(Decision.RUN, identity.next_generation(transaction.store, slot, newest))
    if decision is Decision.RUN_AFRESH:
        return afresh
    if slot.rule is not Rule.ARGUMENTS or twin.state in (State.RUNNING, State.AMBIGUOUS) or twin.uncollected:
        return Plan(decision, newest, twin)

    # Nothing is open, and only the arguments make these calls alike: the run and the window decide.
    otherwise = afresh if twin.state is State.COMPLETED else Plan(decision, newest, twin)
    finished = await identity.last_in_run(transaction, slot, call.run)
    if finished is None or decide(finished, call.operation.axes, now) is not Decision.REPLAY:
        return otherwise
    if not _is_within_window(call, finished, now):
        return otherwise
    if call.scope.runless:
        latest = await transaction.body(identity.latest_write_ref(transaction.store, call.run))
        if latest != finished.id.encode():
            return otherwise._replace(possible_duplicate=True)
    return Plan(Decision.REPLAY, newest, finished)


def _is_within_window(call: Call, finished: Claim, now: float) -> bool:
    window = call.operation.dedupe_window
    if call.scope.again or window == 0:
        return False
    before_a_restart = finished.origin.restarts < call.scope.restarts or finished.origin.run != call.run
    learnt_at = finished.collected_at or finished.ended_at or now
    return (call.scope.restarts > 0 and before_a_restart) or now - learnt_at < window
