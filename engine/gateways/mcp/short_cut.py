"""Takes the usual tool call past the SDK's models, which would check and copy its few fields four times."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import mcp_types as types
from mcp.server.context import CallNext, HandlerResult
from mcp.shared.exceptions import MCPError
from mcp_types.methods import serialize_server_result
from mcp_types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from septum.engine.gateways.mcp.clients import Request
from septum.engine.gateways.mcp.link import Json

_OF_A_CALL = {"name": str, "arguments": dict, "_meta": dict}
_OF_A_REPLY = {"content": list, "structuredContent": dict, "isError": bool}


class ShortCut:
    """A middleware. A request or a reply that is at all unusual meets the SDK's checks as before."""

    def __init__(self, call_tool: Callable[[Request, object], Awaitable[Json]]) -> None:
        self._call_tool = call_tool

    async def __call__(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        if not _is_plain_call(ctx):
            return await call_next(ctx)
        if _is_plain_reply(reply := await self._call_tool(ctx, None)):
            return reply
        try:
            return serialize_server_result(ctx.method, ctx.protocol_version, reply)
        except ValidationError:
            raise MCPError(types.INTERNAL_ERROR, "The tool ran, and its reply is not as the protocol asks.") from None


def _is_plain_call(request: Request) -> bool:
    params = request.params or {}
    return (
        (request.method, request.protocol_version) == ("tools/call", LATEST_HANDSHAKE_VERSION)
        and request.request_id is not None
        and request.session._connection.initialize_accepted
        and "name" in params
        and ("_meta" not in params or request.meta is not None)
        and all(type(value) is _OF_A_CALL.get(name) for name, value in params.items())
    )


def _is_plain_reply(reply: Json) -> bool:
    return all(type(value) is _OF_A_REPLY.get(name) for name, value in reply.items()) and all(
        len(block) == 2 and block["type"] == "text" and type(block.get("text")) is str for block in reply["content"]
    )
