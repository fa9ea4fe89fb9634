"""The rate of writes with guards on, as a ratio to the rate with none. All callers share one run."""

import asyncio
import contextlib
import itertools
import tempfile
from functools import partial
from pathlib import Path

import septum
from septum import guards
from tests.benchmarks.measure import interleaved, rate, show


def stateful_guards() -> list[septum.Guard]:
    """Those that keep anything in the store."""
    return [
        guards.ScopeGuard(tools="send"),
        guards.AuthorityWindow(tools="send", until="2100-01-01T00:00:00Z"),
        guards.LoopGuard(),
        guards.UseTimeCurrency(tools="send", facts=facts),
        guards.FreshContext(tools="find", entity="order"),
        guards.UntrustedOutput(tools="fetch"),
        guards.Completion(required="publish"),
        guards.Budget(steps=10**6, seconds=10**6, tokens=10**6),
    ]


def every_guard() -> list[septum.Guard]:
    return [
        guards.SecretArgs(),
        guards.Allowlist(tools="send"),
        guards.Bounds(tools="send", patterns={"order": r"A-\d+"}),
        guards.EntityGuard(tools="send", emails="to", allow="example.com"),
        guards.DestructiveConfirm(tools="send", argument="usd", over=100),
        *stateful_guards(),
    ]


async def facts() -> dict[str, str]:
    return {"state": "open"}


def sender(engine: septum.Engine):
    """Gives a function that makes a number of writes with a number of callers."""
    orders = itertools.count()

    @engine.tool(key="order")
    async def send(order: str, to: str, usd: int) -> str:
        return order

    async def caller(writes: int) -> None:
        for order in itertools.islice(orders, writes):
            await send(f"A-{order}", "ann@example.com", 5)

    async def together(writes: int, callers: int) -> None:
        await asyncio.gather(*(caller(writes // callers) for _ in range(callers)))

    return lambda writes, callers: rate(lambda count: asyncio.run(together(count, callers)), writes)


def main(quick: bool = False) -> None:
    writes, rounds = (256, 3) if quick else (512, 7)
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.ExitStack() as stack:
        senders = {
            name: sender(
                stack.enter_context(septum.Engine(Path(folder, name), key_dir=Path(folder, "keys"), guards=chosen))
            )
            for name, chosen in (("no", []), ("the stateful", stateful_guards()), ("all", every_guard()))
        }
        for callers in (1, 64):
            rates = interleaved({name: partial(send, writes, callers) for name, send in senders.items()}, rounds)
            for name, found in rates.items():
                show(f"{name} guards, {callers} calling", found, "/s", found / rates["no"], "unguarded")


if __name__ == "__main__":
    main()
