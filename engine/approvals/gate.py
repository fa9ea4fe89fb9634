"""Where a confirmed call waits. Only a valid yes, or a standing grant, lets it through."""

from __future__ import annotations

import json
import secrets
from collections.abc import Sequence

from septum.engine.accounts.roster import BadSignature
from septum.engine.approvals import approval, grant
from septum.engine.approvals.approval import OPEN, Approval, ApprovalState, asking_ref
from septum.engine.call import Call
from septum.engine.errors import ApprovalExpired, ApprovalPending, Denied
from septum.engine.guard import Ask, Guards
from septum.engine.ledger.envelope import Effect
from septum.engine.ledger.ledger import LedgerTransaction
from septum.engine.ledger.veil import hide
from septum.engine.stored import describe_error, storable
from septum.stores import bridge

POSSIBLE_DUPLICATE = Ask("possible duplicate: the same write finished a moment ago, and others have come since")
_LONGEST_TEXT = 1 << 20


class Gate:
    """One call's passage, over however many tries it takes."""

    def __init__(self, call: Call, guards: Guards) -> None:
        self._call, self._guards = call, guards
        self._awaited: str | None = None
        self._preview: tuple[str, str] | None = None
        self.valid_until = 0.0
        """When the approval or grant that `spend` gave runs out."""

    async def asks(self) -> list[Ask]:
        """Every reason why the call needs approval."""
        operation = self._call.operation
        asks = [*filter(None, await self._guards.each("ask", self._call))] if "ask" in self._guards.hooks else []
        if operation.ask and (why := await bridge.resolve(operation.ask(self._call.arguments))):
            asks.append(Ask(why))
        if operation.needs_approval:
            why = "is irreversible" if operation.effect is Effect.IRREVERSIBLE else "always needs confirmation"
            asks.insert(0, Ask(f"the tool {why}", operation.approvers))
        return asks

    async def spend(self, transaction: LedgerTransaction, asks: Sequence[Ask], claim_id: str, fence: int) -> str:
        """Stage the use of this attempt's approval, and give its id. Without one, commit a request and raise."""
        call, store = self._call, transaction.store
        needed = max(ask.approvers for ask in asks)
        asking = asking_ref(store, claim_id, fence, call.digest)
        known = await transaction.body(asking)
        stored = await approval.load(transaction, known.decode()) if known else None
        found = stored and stored.as_of(store.now())

        if found and found.denial and found.still_denies(store.now()):
            reason = found.readable(found.denial.reason, call.operation.veil)
            message = f"{call.tool} was denied by {found.denial.by}: {reason}"
            raise Denied(f"{message} (It did not run. Do not repeat this call.)", reason=reason, approval_id=found.id)
        if found and found.state is ApprovalState.APPROVED:
            signers = await self._valid_signers(transaction, found, claim_id, fence)
            if len(signers) >= needed:
                self.valid_until = min(found.expires_at, sorted(signers.values())[-needed])
                used = found.but(state=ApprovalState.USED, revision=found.revision + 1)
                approval.save(transaction, used, "approval_used", ", ".join(sorted(signers)))
                return found.id
        if needed == 1 and call.operation.veil is None and (standing := await grant.spend(transaction, call)):
            if found and found.state in OPEN:
                used = found.but(state=ApprovalState.USED, revision=found.revision + 1, grant_id=standing.id)
                approval.save(transaction, used, "approval_used", detail="by a standing grant")
            self.valid_until = standing.expires_at
            return standing.id

        transaction.discard()
        if found and found.state is ApprovalState.PENDING and found.approvers >= needed:
            raise self._pending(found)
        if found and stored and stored.state in OPEN:
            why = None if found.state is ApprovalState.EXPIRED else "it lacks the valid signatures that the call needs"
            ended = stored.but(state=ApprovalState.EXPIRED, revision=stored.revision + 1, void_reason=why)
            approval.save(transaction, ended, "expired", detail=why or "")
        if found and found.state is ApprovalState.EXPIRED and found.id == self._awaited:
            await transaction.commit()
            why = found.void_reason or "it was not approved and used in time"
            raise ApprovalExpired(f"{call.tool} did not run: {why}. Call it again to ask anew.", approval_id=found.id)
        request = await self._request(transaction, asks, claim_id, fence)
        transaction.put(asking, request.id.encode())
        approval.save(transaction, request, "asked", call.scope.principal or "")
        await transaction.commit()
        raise self._pending(request)

    async def _valid_signers(
        self, transaction: LedgerTransaction, found: Approval, claim_id: str, fence: int
    ) -> dict[str, float]:
        """Until when each one's yes holds."""
        # The statement is made from the call in hand, so nothing in the stored request is taken on trust.
        call, store = self._call, transaction.store
        actual = found.but(**call.stored_fields(), claim_id=claim_id, fence=fence)
        signers = {}
        for yes in found.yeses:
            if store.now() >= yes.valid_until or actual.private_to not in (None, yes.signature.user):
                continue
            try:
                statement = actual.statement(store.id, "yes", yes.valid_until)
                await transaction.ledger.roster.verify(
                    statement, yes.signature, transaction=transaction, private_to=actual.private_to
                )
            except BadSignature:
                continue
            signers[yes.signature.user] = yes.valid_until
        return signers

    async def _request(
        self, transaction: LedgerTransaction, asks: Sequence[Ask], claim_id: str, fence: int
    ) -> Approval:
        call, operation = self._call, self._call.operation

        def kept(text: str) -> str:
            return hide(operation.veil, storable(text, _LONGEST_TEXT))

        warnings = [text for texts in await self._guards.each("warnings", call, transaction) for text in texts]
        preview = await self._previewed()
        keys = () if operation.key is None or callable(operation.key) else operation.key
        now = transaction.store.now()
        return Approval(
            id=secrets.token_hex(16),
            **call.stored_fields(),
            claim_id=claim_id,
            fence=fence,
            asked_at=now,
            ttl=operation.approval_ttl,
            expires_at=now + operation.approval_ttl,
            reasons=tuple(storable(ask.reason) for ask in asks),
            approvers=max(ask.approvers for ask in asks),
            target_argument=operation.target or next(iter(keys), None),
            preview=None if preview is None else kept(preview),
            warnings=tuple(map(kept, warnings)),
            context={label: kept(text) for label, text in (call.scope.context or {}).items()} or None,
        )

    async def _previewed(self) -> str | None:
        call = self._call
        if call.operation.preview is None:
            return None
        if self._preview is None or self._preview[0] != call.digest:
            try:
                shown = await bridge.resolve(await bridge.in_thread(call.operation.preview, call.arguments))
                if shown is None:
                    return None
                text = shown if isinstance(shown, str) else json.dumps(shown, indent=2, default=str, ensure_ascii=False)
            except Exception as error:
                text = f"The preview failed, so what this call would do is not known ({describe_error(error)})."
            self._preview = (call.digest, text)
        return self._preview[1]

    def _pending(self, request: Approval) -> ApprovalPending:
        self._awaited = request.id
        return ApprovalPending(
            f"{request.tool} has not run: it is waiting for an operator's approval ({request.id[:12]}). "
            "Make the same call again to pick up the decision.",
            handle=request.id,
            command=f"septum approvals approve {request.id[:12]}",
        )
