"""An agent's API key, and a standing grant."""

from __future__ import annotations

from septum.console.demo.stage import Stage
from septum.engine.accounts.tokens import Tokens


async def prepare(stage: Stage) -> None:
    await Tokens(stage.engine.store).create_api_key(stage.session, "support")
    desk = await stage.engine.desk()
    await desk.grants.issue(stage.session, "drop_table", {"name": "scratch"}, uses=3, reason="it is rebuilt each night")
