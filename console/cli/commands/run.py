"""Run an agent under supervision."""

from __future__ import annotations

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Annotated

import typer

from septum.console.cli import access, output
from septum.console.ending import leave_soon
from septum.console.launch import on_a_terminal, run_console
from septum.console.signals import on_ending_signal
from septum.engine.engine import Engine
from septum.engine.errors import ConfigError, Refused
from septum.engine.supervisor.agent import Agent
from septum.engine.supervisor.agents import Agents
from septum.engine.supervisor.configured import configured_agent, configured_agents
from septum.engine.supervisor.spec import AgentSpec
from septum.engine.supervisor.supervisor import Supervisor

app = typer.Typer()

_LAST_LINES = 10


@app.command(context_settings={"allow_interspersed_args": False})
async def run(
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- CMD...]", show_default=False)] = None,
    headless: Annotated[
        bool, typer.Option("--headless", help="No console: pass on the agent's input, output and exit status.")
    ] = False,
    restart: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Restart it up to N times if it fails, as the same run.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="F", exists=True, dir_okay=False, help="Use this file as septum.yaml.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="What to call the command's agent.")] = None,
    agent: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Start this agent of septum.yaml. May be repeated.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="No console, and the output goes only to the log.")] = False,
) -> None:
    """Run a command as an agent, or with none, the agents of septum.yaml. On a terminal, the console opens too."""
    if config is not None:
        os.environ["SEPTUM_CONFIG"] = str(config.resolve())
    chosen: list[tuple[str | None, AgentSpec]] = [(wanted, configured_agent(wanted)) for wanted in agent or ()]
    if command:
        chosen.insert(0, (name, AgentSpec.checked(command=command)))
    elif not chosen:
        chosen = [(listed, spec) for listed, spec in configured_agents().items() if spec.autostart]
    if not chosen:
        raise ConfigError("Give a command, as in `septum run -- python agent.py`, or list agents: in septum.yaml.")
    if restart is not None:
        chosen = [(called, spec.model_copy(update={"restart": restart})) for called, spec in chosen]
    headless = headless or quiet or not on_a_terminal()
    async with access.open_engine() as engine:
        status = await supervise(engine, chosen, headless=headless, quiet=quiet)
    if not headless:
        leave_soon(status)
    raise typer.Exit(status)


async def supervise(engine: Engine, chosen: list[tuple[str | None, AgentSpec]], *, headless: bool, quiet: bool) -> int:
    supervisor = Supervisor(engine, passthrough=headless and not quiet)
    ended: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    def interrupt(number: int) -> None:
        supervisor.interrupt(number)
        if not ended.done():
            ended.set_result(128 + number)

    with on_ending_signal(interrupt):
        async with supervisor:
            if not headless:
                await (await engine.desk()).attend()  # Or a quick agent would find no console, and not wait for it.
            for name, spec in chosen:
                await supervisor.start(spec, name)
            if headless:
                return await supervisor.wait_for_all()
            console = asyncio.create_task(run_console(engine, supervisor=supervisor))
            ended.add_done_callback(lambda _: console.cancel())
            await asyncio.wait([console])
    if console.cancelled():
        return ended.result()
    status = console.result()
    with contextlib.suppress(Refused):
        await _recap(engine, supervisor.started)
    return status


async def _recap(engine: Engine, started: list[Agent]) -> None:
    """The console took the screen, so what the agents last wrote would otherwise never have been seen."""
    for agent in started:
        written = [line for line in await Agents(engine.store).logs(agent, pages=2) if line.stream != "septum"]
        for line in written[-_LAST_LINES:]:
            output.say(line.text)
        output.note(f"septum: {agent.name} {agent.state} ({agent.note}). Its log: septum agents logs {agent.id}")
