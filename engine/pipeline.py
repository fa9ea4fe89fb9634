"""The one path of every call: validate, guards, approval, claim, effect, record.

`Call.of` has validated. `Admission` does all that comes before the effect, and this file does the rest.
"""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Coroutine
from typing import Any

from septum.engine.admission import Admission
from septum.engine.call import Call, Result
from septum.engine.errors import StoreError
from septum.engine.guard import Guards
from septum.engine.ledger import results
from septum.engine.ledger.attempt import Attempt
from septum.engine.ledger.body import Progress, running
from septum.engine.ledger.keeper import Keeper
from septum.engine.ledger.ledger import Ledger
from septum.engine.ledger.receipts import Note
from septum.engine.ledger.transitions import Ending
from septum.engine.operation import Arguments
from septum.engine.scope import Step, scope_of_body
from septum.engine.shared_reads import SharedReads
from septum.stores import bridge

log = logging.getLogger("septum")


class Pipeline:
    def __init__(self, ledger: Ledger, guards: Guards, wait: float | None) -> None:
        self.ledger, self.guards, self.wait = ledger, guards, wait
        self.keeper = Keeper(ledger)
        self._reads = SharedReads()

    def run(self, call: Call) -> Awaitable[Result]:
        if call.scope.steps is None:
            return self._run(call)

        async def as_step(step: Step) -> Result:
            call.scope = call.scope._replace(step=step)
            return await self._run(call)

        return call.scope.steps.take(call, as_step)

    async def _run(self, call: Call) -> Result:
        admitted = await self.admit(call)
        if isinstance(admitted, Result):
            result = admitted
        else:
            performing = self._read(call) if admitted is None else self._write(call, admitted)
            if call.operation.is_async or bridge.current_loop() is None:
                result = await performing
            else:
                # A thread cannot be cancelled, so the record is written from that thread, when the tool has ended.
                result = await bridge.in_thread(bridge.run_sync, performing)
        if "deliver" in self.guards.hooks:
            result = result._replace(value=await self.guards.deliver(call, result.value))
        return result

    def admit(self, call: Call) -> Coroutine[Any, Any, Attempt | Result | None]:
        """The first half alone, for a gateway whose client performs the effect. `record` is the second."""
        return Admission(self, call).decide()

    async def _write(self, call: Call, attempt: Attempt) -> Result:
        operation, arguments = call.operation, call.arguments
        if operation.provider_key:
            arguments = {**arguments, operation.provider_key: attempt.claim.provider_key}
        progress = Progress(attempt, operation)
        try:
            self.keeper.hold(attempt, attempt.renew, operation.renew_every)
            if attempt.lease_is_half_gone():
                # The commit was slow, or the event loop was blocked since. If the claim is lost, the tool must not run.
                await attempt.renew()
            value = await self._body(call, arguments, progress)
        except BaseException as error:
            await self._record_or_retry(call, attempt, progress.ending_after(error), None, error)
            raise
        else:
            ending = results.completed_with(value, operation, call.limits)
            await self._record_or_retry(call, attempt, ending, value, None)
        finally:
            # After Ctrl-C between those steps, a lease that was still renewed would keep every retry waiting.
            self.keeper.release_unless_owed(attempt)
        return Result(value, attempt.claim.id)

    async def _body(self, call: Call, arguments: Arguments, progress: Progress | None) -> Any:
        async def handler(arguments: Arguments) -> Any:
            if progress:
                progress.entered = True
            return await bridge.resolve(call.operation.handler(arguments))

        token = running.set(progress or running.get())
        try:
            with scope_of_body():
                return await self.guards.around(call, handler)(arguments)
        finally:
            running.reset(token)

    async def record(
        self, call: Call, attempt: Attempt, ending: Ending, value: Any = None, error: BaseException | None = None
    ) -> None:
        self._reads.forget()
        await attempt.end(ending, lambda transaction: self.guards.settled(call, value, error, transaction))
        self.keeper.release(attempt)
        self.keeper.wake()

    async def _record_or_retry(
        self, call: Call, attempt: Attempt, ending: Ending, value: Any, error: BaseException | None
    ) -> None:
        """The tool has run. If the store fails now, the caller still gets the outcome, and the record follows."""
        try:
            await self.record(call, attempt, ending, value, error)
        except BaseException as failure:
            self.keeper.keep_trying(lambda: self.record(call, attempt, ending, value, error), attempt)
            if not isinstance(failure, StoreError):
                raise
            log.warning(
                "septum: %s ran, and its outcome is not yet recorded: %s If this process ends before it is, the write "
                "will show as ambiguous.",
                *(call.tool, failure),
            )

    async def _read(self, call: Call) -> Result:
        async def note(value: Any, error: BaseException | None) -> None:
            detail = type(error).__name__ if error else ""
            now, actor = self.ledger.store.now(), call.scope.principal or ""
            self.keeper.note_later(Note(now, "read", call.tool, "", call.run, actor, detail))
            await self.ledger.transact(lambda transaction: self.guards.settled(call, value, error, transaction))

        try:
            result = await self._reads.run(call, lambda: self._body(call, call.arguments, None))
        except Exception as error:
            await note(None, error)
            raise
        await note(result.value, None)
        return result
