"""Finds the action that a key means where the focus is, and runs it."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Iterator
from typing import TYPE_CHECKING, Any

from textual import events
from textual.message import Message
from textual.widget import Widget

from septum.console.actions import Action, Offer, actions_of, remapped
from septum.console.everywhere import Everywhere, actions_everywhere
from septum.console.tones import Tone

if TYPE_CHECKING:
    from septum.console.app import ConsoleApp
    from septum.console.widgets.question import Question

_HOLD_KEYS, _HOLD_KEYS_FOR_A_CHANGE = 1.0, 4.0
"""The longest that later keys wait for an action to finish or to bring up its dialog."""


class Keyboard:
    def __init__(self, app: ConsoleApp) -> None:
        self._app = app
        self.everywhere, self._global = Everywhere(app), actions_everywhere()
        self._running: dict[str, Action] = {}
        self._may_go_on = asyncio.Event()
        self._had_dialog = self._action_has_asked = False
        self._deaf_until = 0.0

    def dialog_opens(self, dialog: Question[Any]) -> None:
        # A second Enter must not close what follows a form and is shown only once, such as a recovery key.
        if dialog.only_tells and self._action_has_asked:
            self._drop_typed_ahead()
        self._had_dialog = self._action_has_asked = True
        self._may_go_on.set()

    def key_for(self, action_id: str) -> str:
        """The key of an action that works everywhere."""
        declared = next(declared for declared in self._global if declared.id == action_id)
        return remapped(declared, self._app.context.settings.keys if self._app.is_connected else {}).key_label

    def is_mapped(self, key: str) -> bool:
        mapped = self._app.context.settings.keys.values() if self._app.is_connected else ()
        return any(key in (keys.split() if isinstance(keys, str) else keys) for keys in mapped)

    def offers(self) -> list[Offer]:
        """What can be asked for now, from the focused widget outwards. Of two with one id, the nearer is kept."""
        context = self._app.context
        found: dict[str, Offer] = {}
        for owner, declared in self._in_reach():
            if declared.id not in found and (declared.when is None or declared.when(owner)):
                found[declared.id] = Offer(remapped(declared, context.settings.keys), owner, context.read_only)
        return list(found.values())

    async def press(self, key: events.Key) -> bool:
        """Returns False for a key that means nothing here, which is left to Textual."""
        if not await self._has_its_turn(key):
            return True
        screen = self._app.screen
        focused = screen.focused
        for taker in (screen, focused):
            if (take_key := getattr(taker, "take_key", None)) is not None and take_key(key):
                return True
        if focused is not None and self._belongs_to(focused, key):
            await self._hand_to(focused, key)
            return True
        names = {key.key, key.character} if key.is_printable else {key.key}
        # A key that the operator has mapped goes before one that an action has by default.
        mapped = self._app.context.settings.keys
        meant = [offer for offer in self.offers() if names.intersection(offer.action.keys)]
        offer = min(meant, key=lambda offer: offer.action.id not in mapped, default=None)
        if offer is not None:
            await self.perform(offer)
        return offer is not None

    async def paste(self, paste: events.Paste) -> None:
        if not await self._has_its_turn(paste):
            return
        if (turn_to_typing := getattr(self._app.screen, "turn_to_typing", None)) is not None:
            turn_to_typing()
        if (focused := self._app.screen.focused) is not None:
            await self._hand_to(focused, paste)

    async def perform(self, offer: Offer) -> None:
        if obstacle := offer.obstacle:
            self._app.context.say(f"{offer.action.label}: {obstacle}", Tone.WARN)
        elif offer.action.id in self._running:
            self._drop_typed_ahead()  # It was meant for a dialog that is not coming.
            self._app.context.say(f"{offer.action.label}: The last one has not finished yet.", Tone.WARN)
        elif inspect.iscoroutine(work := offer.action.run(offer.owner)):
            self._running[offer.action.id] = offer.action
            self._had_dialog, self._action_has_asked = self._app.has_dialog, False
            self._app.run_worker(self._finish(offer.action, work))
            await self._hold_keys(offer.action)

    async def _has_its_turn(self, typed: events.Event) -> bool:
        await self._let_the_last_dialog_end()
        return typed.time >= self._deaf_until

    async def _hand_to(self, widget: Widget, typed: events.Event) -> None:
        """Returns once the widget has dealt with it.

        Textual would queue it and go on, and a key that moves or deletes takes a longer way than a letter. So Ctrl+U
        would wipe what was typed after it, and Enter would send a form before a paste had reached it.
        """
        if isinstance(typed, events.Key) and (bound := widget._bindings.key_to_bindings.get(typed.key)):
            await self._app.run_action(bound[0].action, widget)
            return
        widget._forward_event(typed)
        if widget.call_later((dealt_with := asyncio.Event()).set):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(dealt_with.wait(), _HOLD_KEYS_FOR_A_CHANGE)

    async def _let_the_last_dialog_end(self) -> None:
        """A key that follows a dialog is meant for the screen that its action leads to."""
        app = self._app
        if (submitting := getattr(dialog := app.screen, "submitting", None)) is not None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(submitting.wait(), _HOLD_KEYS_FOR_A_CHANGE)
            if app.screen is dialog:
                self._drop_typed_ahead()
        if self._had_dialog and not app.has_dialog:
            self._had_dialog = False
            await app._flush_next_callbacks()  # The dialog's removal would otherwise wait behind this key.
            await self._hold_keys(*self._running.values())
        await app.screen._mounted_event.wait()

    def _drop_typed_ahead(self) -> None:
        self._deaf_until = Message().time

    async def _hold_keys(self, *awaited: Action) -> None:
        """Else a reason typed ahead of its dialog would be taken, letter by letter, for actions."""
        longest = _HOLD_KEYS_FOR_A_CHANGE if any(action.dangerous for action in awaited) else _HOLD_KEYS
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(longest):
                while not self._had_dialog and any(action.id in self._running for action in awaited):
                    self._may_go_on.clear()
                    await self._may_go_on.wait()

    async def _finish(self, declared: Action, work: Awaitable[object]) -> None:
        try:
            await self._app.context.attempt(work)
            if declared.dangerous:
                await self._app.feed.refresh()
        finally:
            del self._running[declared.id]
            self._app.chrome.draw()
            self._may_go_on.set()

    def _in_reach(self) -> Iterator[tuple[Any, Action]]:
        app = self._app
        nearest = app.screen.focused or (None if app.has_dialog else app.view)
        for owner in nearest.ancestors_with_self if nearest else ():
            if owner is not app:
                yield from ((owner, declared) for declared in actions_of(type(owner)))
        if not app.has_dialog:
            yield from ((self.everywhere, declared) for declared in self._global)

    @staticmethod
    def _belongs_to(focused: Widget, key: events.Key) -> bool:
        if key.key in ("escape", "ctrl+p"):
            return False
        return focused.check_consume_key(key.key, key.character) or key.key in focused._bindings.key_to_bindings
