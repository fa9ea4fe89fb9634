"""Takes a call to the point where it may run, or has its answer: holds, twins, guards, approval, claim."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING

from septum.engine.accounts.roster import BadSignature
from septum.engine.approvals.gate import POSSIBLE_DUPLICATE, Gate
from septum.engine.call import Call, Result
from septum.engine.errors import AmbiguousWrite, Refused, StillRunning, StoreError, Waiting
from septum.engine.ledger import body, claiming, holds, identity, reconciling, results, twins
from septum.engine.ledger.attempt import Attempt
from septum.engine.ledger.claim import Claim, Finding, Rule, State, claim_ref
from septum.engine.ledger.identity import Slot
from septum.engine.ledger.ledger import LedgerTransaction
from septum.engine.ledger.receipts import Note
from septum.engine.ledger.recovery import Decision, reconciler_may_free_at
from septum.engine.ledger.transitions import Ending
from septum.engine.patience import Patience
from septum.stores.errors import Conflict
from septum.stores.transaction import retrying

if TYPE_CHECKING:
    from septum.engine.pipeline import Pipeline

log = logging.getLogger("septum")

_LATE_COMMIT_SECONDS = 60.0
_HOW_TO_REPEAT = " To repeat it on purpose, use `with septum.again():`."


class Admission:
    def __init__(self, pipeline: Pipeline, call: Call) -> None:
        self._call = call
        self._ledger, self._keeper, self._guards = pipeline.ledger, pipeline.keeper, pipeline.guards
        self._wait, self._began = pipeline.wait, time.monotonic()
        self._gate = Gate(call, pipeline.guards)
        self._transaction = LedgerTransaction(self._ledger)
        self._awaited: str | None = None
        self._has_reconciled = False

    async def decide(self) -> Attempt | Result | None:
        """A claimed attempt, a stored result, or None for a read that may simply run."""
        call, patience = self._call, None
        while True:
            try:
                if "inspect" in self._guards.hooks:
                    await self._guards.each("inspect", call)
                try:
                    return await self._try()
                except Conflict:
                    pass
                return await retrying(self._try_afresh)
            except StoreError:
                raise
            except Waiting as waiting:
                await self._tell_guards(waiting)
                patience = patience or Patience(call, self._wait, self._began)
                await patience.endure(waiting, self._transaction)
                self._transaction = self._ledger.begin()
                call.capture()
            except Refused as refusal:
                await self._tell_guards(refusal)
                self._keeper.note_later(self._note("refused", detail=refusal.code))
                raise

    async def _try_afresh(self) -> Attempt | Result | None:
        self._transaction = self._ledger.begin()
        return await self._try()

    async def _try(self) -> Attempt | Result | None:
        call, transaction = self._call, self._transaction
        scope, store = call.scope, transaction.store
        if scope.recheck:
            await scope.recheck()
        asks = await self._gate.asks()
        slot = None if call.is_read and not asks and scope.step is None else identity.slot_of(call, store)
        pauses = (holds.EVERY_RUN, holds.hold_ref(self._ledger, scope.run), holds.ROLLBACK)
        claims = (claim_ref(slot.id), slot.newest) if slot else ()
        await transaction.load((*pauses, *claims, *self._guards.records(call, store)))
        if may_be_paused := not transaction.lacks(*pauses):
            await holds.require_unpaused(transaction, scope.run)
        if scope.step and scope.step.still_owned:
            await scope.step.still_owned(transaction)
        if slot is None:
            await self._guards.each("admit", call, transaction)
            await self._guards.each("before_effect", call, transaction)
            await transaction.commit()
            return None

        plan = await twins.plan(transaction, call, slot, self._awaited)
        if twin := plan.twin:
            await self._require_genuine_verdict(twin)
            if plan.decision is Decision.REPLAY:
                return await self._replay(slot, twin)
            if plan.decision is not Decision.RUN:
                await self._wait_for(plan, twin)

        call.is_retry = twin is not None
        if may_be_paused and not call.is_read:
            await holds.require_history_intact(transaction)
        await self._guards.each("admit", call, transaction)
        if plan.possible_duplicate:
            asks.append(POSSIBLE_DUPLICATE)
        approval_id = None
        if asks:
            # Twins share the request, and so the result of whichever of them spends it.
            self._awaited = plan.generation.id
            approval_id = await self._gate.spend(transaction, asks, plan.generation.id, claiming.next_fence(plan))
        await self._guards.each("before_effect", call, transaction)
        return await self._claim(slot, plan, approval_id)

    async def _claim(self, slot: Slot, plan: twins.Plan, approval_id: str | None) -> Attempt:
        call, transaction = self._call, self._transaction
        now = transaction.store.now()
        if approval_id and now >= self._gate.valid_until:
            raise Conflict("The approval ran out while the last guards were at work.")
        claim = claiming.new_attempt(call, slot, plan, now, approval_id)
        claiming.stage(transaction, call, slot, plan, claim)
        attempt = Attempt(self._ledger, claim, transaction.version(claim_ref(claim.id)) + 1)
        try:
            await transaction.commit()
        except Conflict:
            raise
        except BaseException:
            self._release_if_committed(attempt)
            raise
        return attempt

    def _release_if_committed(self, attempt: Attempt) -> None:
        """The commit was cancelled or its reply lost. If it went through, say that the tool never started."""
        give_up_at = time.monotonic() + _LATE_COMMIT_SECONDS
        ending = Ending(Finding.NOT_EXECUTED)

        async def release() -> None:
            stored = await self._ledger.begin().claim(attempt.claim.id)
            if stored and stored.fence >= attempt.fence:
                if stored.owner_token == attempt.claim.owner_token:
                    await Attempt(self._ledger, stored).end(ending)
            elif time.monotonic() < give_up_at:
                self._keeper.keep_trying(release)

        self._keeper.keep_trying(release)

    async def _replay(self, slot: Slot, twin: Claim) -> Result:
        call, transaction, step = self._call, self._transaction, self._call.scope.step
        waited = twin.id == self._awaited
        is_recorded_step = step is not None and await transaction.get(identity.step_ref(transaction.store, step))
        if not waited and not is_recorded_step and not twin.uncollected:
            await self._guards.each("replaying", call, transaction)
        if twin.uncollected:
            transaction.save(twin.but(uncollected=False, collected_at=transaction.store.now()), twin)
        if slot.rule is Rule.ARGUMENTS and (waited or twin.uncollected) and twin.origin.run != call.run:
            identity.remember(transaction, slot, call.run, twin.id)
        if not is_recorded_step:
            claiming.stage_step(transaction, call, twin.id)
        await transaction.commit()
        if not call.is_read:
            self._keeper.note_later(self._note("replayed", twin.id))
        if slot.rule is Rule.ARGUMENTS and not waited:
            log.warning(
                "septum: %s was not run again: the same call has already finished (%s), so this is a replay of its "
                "result.%s",
                *(call.tool, twin.id[:12], "" if call.scope.runless else _HOW_TO_REPEAT),
            )
        return Result(results.stored_result(twin, call.operation), twin.id, replayed=True)

    async def _wait_for(self, plan: twins.Plan, twin: Claim) -> None:
        """Always raises: `Waiting`, or `Conflict` once the claim has changed and the plan must be made again."""
        call, transaction, short = self._call, self._transaction, twin.id[:12]
        self._awaited = twin.id
        if plan.decision is Decision.JOIN:
            if body.is_inside(twin.id):
                raise Refused(f"{call.tool} called itself as the same write, and would never end.", code="recursion")
            raise StillRunning(f"The same call of {call.tool} is still running ({short}).", handle=twin.id)
        if twin is not plan.generation.claim:
            transaction.save(twin, plan.generation.claim)
            await transaction.commit()
            raise Conflict("The claim has become ambiguous.")
        now, operation = transaction.store.now(), call.operation
        if operation.can_reconcile and (not self._has_reconciled or twin.reconcile_at <= now):
            self._has_reconciled = True
            await self._reconcile(twin)
            raise Conflict("The reconciler has answered.")
        said_no = bool(twin.reconciliations) and twin.reconciliations[-1].finding is Finding.NOT_EXECUTED
        raise AmbiguousWrite(
            f"An earlier attempt at {call.tool} may or may not have happened ({short}), so it was not run again. "
            "An operator must say which. Do not work around it; make the same call again to pick up the verdict.",
            handle=twin.id,
            command=f"septum claims resolve {short} (--completed --result JSON | --not-executed) --reason TEXT",
            settling=said_no and reconciler_may_free_at(twin, operation.settle_delay, now) is not None,
        )

    async def _reconcile(self, twin: Claim) -> None:
        call = self._call
        seconds = None if call.scope.join_wait is None else max(call.scope.join_wait, 1.0)
        if await reconciling.reconcile_within(seconds, self._ledger, twin.id, call.operation, call.limits) is None:
            raise StillRunning(f"The reconciler of {call.tool} has yet to answer.", handle=twin.id)

    async def _require_genuine_verdict(self, twin: Claim) -> None:
        verdict = twin.verdict
        if verdict is None or verdict.signature is None or twin.pruned or twin.state is State.AMBIGUOUS:
            return
        statement = twin.verdict_statement(self._ledger.store.id, verdict.finding, twin.result, verdict.reason)
        if (verdict.finding is Finding.COMPLETED) != (twin.state is State.COMPLETED):
            raise BadSignature(f"Claim {twin.id[:12]} disagrees with its verdict. Run `septum audit verify`.")
        await self._ledger.roster.verify_past(statement, verdict.signature)

    async def _tell_guards(self, refusal: Refused) -> None:
        async def work(transaction: LedgerTransaction) -> None:
            await self._guards.each("refused", self._call, refusal, transaction)

        await self._ledger.transact(work)

    def _note(self, event: str, subject: str = "", detail: str = "") -> Note:
        call = self._call
        return Note(self._ledger.store.now(), event, call.tool, subject, call.run, call.scope.principal or "", detail)
