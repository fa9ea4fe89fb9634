"""Validates and repairs a conversation in OpenAI's or Anthropic's form. One walk does both, so they always agree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Message = Mapping[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_OTHER_NAMES = {"human": "user", "ai": "assistant", "model": "assistant", "bot": "assistant"}
_HAD_RESULTS = "septum: had results"
NO_RESULT = "No result was recorded for this call. It may or may not have run; check before you repeat it."


class Problem(NamedTuple):
    position: int
    code: str
    text: str


class _Part(NamedTuple):
    """A tool call or a result, and the message that it was in."""

    position: int
    content: Any
    is_block: bool
    """In Anthropic's form."""
    is_in_place: bool = True


def validate_messages(messages: Sequence[Message]) -> list[Problem]:
    return sorted(_Walk(messages).problems)


def repair_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """A valid history. A missing result is filled with one that says it is unknown; nothing is made up."""
    return _Walk(messages).repaired()


def _is(block: Any, kind: str) -> bool:
    return isinstance(block, Mapping) and block.get("type") == kind


class _Turn:
    """A message without its results, and then the results of the calls in it."""

    def __init__(self, message: dict[str, Any]) -> None:
        self.message = message
        self.calls: dict[str, _Part] = {}
        self.results: dict[str, _Part] = {}


class _Walk:
    def __init__(self, messages: Sequence[Message]) -> None:
        self.problems: list[Problem] = []
        self._turns: list[_Turn] = []
        self._called_in: dict[str, tuple[_Turn, str]] = {}
        self._taken: set[str] = set()
        self._repeats = Counter[str]()
        self._early: dict[str, _Part] = {}
        for position, given in enumerate(messages):
            if (message := self._with_role(position, given)) is not None:
                self._take(position, message)
        for call_id, result in self._early.items():
            self._note(result.position, "orphaned_result", f"the result for {call_id} answers no call")
        for turn in self._turns:
            for call_id, call in turn.calls.items():
                if call_id not in turn.results:
                    self._note(call.position, "missing_result", f"call {call_id} has no result")

    def repaired(self) -> list[dict[str, Any]]:
        messages: list[dict[str, Any]] = []
        answers: dict[str, Any] | None = None
        for turn in self._turns:
            if answers is not None and turn.message["role"] == "user" and turn.message.pop(_HAD_RESULTS, False):
                answers["content"] += turn.message["content"]
            else:
                turn.message.pop(_HAD_RESULTS, None)
                messages.append(turn.message)
            blocks: list[dict[str, Any]] = []
            for call_id in dict.fromkeys([*turn.results, *turn.calls]):
                result = _result(call_id, turn.calls[call_id], turn.results.get(call_id))
                (blocks if turn.calls[call_id].is_block else messages).append(result)
            answers = {"role": "user", "content": blocks} if blocks else None
            messages += [answers] if answers else []
        return messages

    def _note(self, position: int, code: str, text: str) -> None:
        self.problems.append(Problem(position, code, text))

    def _with_role(self, position: int, given: Any) -> dict[str, Any] | None:
        if not isinstance(given, Mapping):
            self._note(position, "bad_message", f"it is a {type(given).__name__}, and not a mapping")
            return None
        role = given.get("role")
        if role in _ROLES:
            return dict(given)
        self._note(position, "bad_role", f"{role!r} is not a role")
        name = _OTHER_NAMES.get(name := str(role).strip().lower(), name)
        # Text of unknown origin gets the role with the least authority.
        return {**given, "role": name if name in _ROLES else "user"}

    def _take(self, position: int, message: dict[str, Any]) -> None:
        role, content = message["role"], message.get("content")
        if role == "tool":
            return self._answer(message.get("tool_call_id"), _Part(position, message, False))
        turn, was_changed = _Turn(message), False
        if isinstance(content, list):
            kept: list[Any] = []
            for block in content:
                if _is(block, "tool_result"):
                    self._answer(block.get("tool_use_id"), _Part(position, block, True, role == "user" and not kept))
                    message[_HAD_RESULTS] = True
                elif (
                    block := self._call(turn, position, block, True) if _is(block, "tool_use") else block
                ) is not None:
                    kept.append(block)
            message["content"], was_changed = kept, len(kept) < len(content)
        if (calls := message.get("tool_calls")) is not None:
            if not calls or not isinstance(calls, list):
                self._note(position, "bad_call", "tool_calls is not a list of calls")
            listed = calls if isinstance(calls, list) else []
            message["tool_calls"] = [made for call in listed if (made := self._call(turn, position, call, False))]
            if not message["tool_calls"]:
                del message["tool_calls"]
                was_changed = True
        if message.get("content") or turn.calls or not was_changed:
            self._turns.append(turn)
        return None

    def _call(self, turn: _Turn, position: int, call: Any, is_block: bool) -> Any:
        """The call as it is kept, or None."""
        call_id = call.get("id") if isinstance(call, Mapping) else None
        if not call_id or not isinstance(call_id, str):
            return self._note(position, "bad_call", "a tool call has no id")
        if turn.message["role"] != "assistant":
            return self._note(position, "misplaced_call", f"call {call_id} is not in a message of the assistant")
        unique = call_id
        if call_id in self._taken:
            self._note(position, "duplicate_call", f"call {call_id} is made twice")
            if call_id in turn.calls:
                return None
            while unique in self._taken:
                self._repeats[call_id] += 1
                unique = f"{call_id}_{self._repeats[call_id] + 1}"
        self._taken.add(unique)
        turn.calls[unique], self._called_in[call_id] = _Part(position, call, is_block), (turn, unique)
        if early := self._early.pop(call_id, None):
            self._answer(call_id, early._replace(is_in_place=False))
        return call if unique == call_id else {**call, "id": unique}

    def _answer(self, call_id: Any, result: _Part) -> None:
        if not isinstance(call_id, str):
            return self._note(result.position, "orphaned_result", "a result names no call")
        turn, unique = self._called_in.get(call_id, (None, ""))
        if call_id in self._early or (turn and unique in turn.results):
            return self._note(result.position, "duplicate_result", f"call {call_id} is answered twice")
        if turn is None:
            self._early[call_id] = result
            return None
        call = turn.calls[unique]
        is_next = result.position == call.position + 1 if call.is_block else turn is (self._turns or [turn])[-1]
        if not (result.is_in_place and is_next and result.is_block == call.is_block):
            self._note(result.position, "misplaced_result", f"the result for {call_id} does not follow its call")
        turn.results[unique] = result
        return None


def _result(call_id: str, call: _Part, result: _Part | None) -> dict[str, Any]:
    if result is not None and result.is_block == call.is_block:
        fields = dict(result.content)
    elif result is not None:
        fields = {"content": result.content.get("content")}
    else:
        fields = {"content": NO_RESULT} | ({"is_error": True} if call.is_block else {})
    names = (
        {"type": "tool_result", "tool_use_id": call_id} if call.is_block else {"role": "tool", "tool_call_id": call_id}
    )
    return fields | names
