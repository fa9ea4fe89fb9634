import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from septum.engine.gateways.mcp.lines import Peer
from septum.engine.gateways.mcp.pipes import Lines

VALUES = st.sampled_from([None, True, 1, 1.5, "", "1", "2.0", "\ud800", "ping", "notifications/cancelled", [], {}])
PARAMS = VALUES | st.dictionaries(st.sampled_from(["requestId", "progressToken", "_meta", "code"]), VALUES)
MESSAGES = st.dictionaries(st.sampled_from(["jsonrpc", "id", "method", "params", "result", "error"]), PARAMS)
LINES = st.binary(max_size=20) | MESSAGES.map(lambda message: json.dumps({"jsonrpc": "2.0"} | message).encode())


async def echo(context, method, params):
    return {"method": method}


@given(st.lists(LINES, max_size=6))
async def test_no_line_stops_the_next_request_from_being_answered(lines):
    peer = Peer((written := []).append)
    peer.feed(b"\n".join([*lines, b'\xef\xbb\xbf{"jsonrpc": "2.0", "id": "last", "method": "\\ud800"}\r\n']))
    peer.feed(b"")
    await peer.run(echo, echo, parting=60)
    assert {"jsonrpc": "2.0", "id": "last", "result": {"method": "\ud800"}} in [*map(json.loads, written)]


@pytest.mark.parametrize(
    ("answer", "error"),
    [(b'{"id": 1, "result": 7}\n', MCPError), (b'{"id": 2, "result": {}}\n{"id": 1, "res', ConnectionClosedError)],
)
async def test_a_request_with_no_proper_answer_fails_and_does_not_hang(answer, error):
    peer = Peer(lambda line: (peer.feed(answer), peer.feed(b"")), lambda line: None)
    running = asyncio.create_task(peer.run(echo, echo))
    with pytest.raises(error):
        await peer.send_raw_request("tools/call", {})
    await running


@given(st.lists(st.sampled_from([b"a", b"bc", b"\n", b"d\ne", b"\n\n"]), max_size=20))
def test_lines_are_the_same_wherever_the_chunks_are_cut(chunks):
    lines = Lines(4)
    cut = [line for chunk in [*chunks, b""] for line in lines.of(chunk)]
    assert cut == [
        line if len(line) <= 4 else b"(a line of more than 4 bytes)" for line in b"".join(chunks).split(b"\n")
    ]


async def test_requests_sent_with_the_handshake_wait_for_its_end():
    async def answer(context, method, params):
        await asyncio.sleep(0.01 if method == "initialize" else 0)
        return {}

    peer = Peer((written := []).append)
    peer.feed(b'{"jsonrpc": "2.0", "id": 1, "method": "initialize"}\n{"jsonrpc": "2.0", "id": 2, "method": "ping"}')
    peer.feed(b"")
    await peer.run(answer, echo, parting=60)
    assert [json.loads(line)["id"] for line in written] == [1, 2]
