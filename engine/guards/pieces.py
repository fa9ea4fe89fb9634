"""Finds where a call's arguments were copied from a text, in time that grows with their sum and not their product."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

_MOST_OF_A_KIND = 500
_PHRASE_WORDS = 5
_DISTINCTIVE = re.compile(r"\w[\w@./:+-]{4,}\w")
_ATOM = re.compile(r"[a-z0-9]+|[^\x00-\x7f]")
_ATOMS_IN_AN_ENDING = 5
_FEW = 100
"""To search a text for so many pieces is quicker than to take it apart."""
_MOST_SEARCHES = 1001


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _pieces(text: str) -> Iterator[str]:
    """What would show an argument to be copied: all of it, an address or number in it, or a phrase of it."""
    text = folded(text)
    words = text.split()
    if len(text) >= 5 and (len(text) >= 12 or len(words) > 1 or not text.isalpha()):
        yield text
    yield from [token for token in _DISTINCTIVE.findall(text) if re.search(r"[\d@./]", token)][:_MOST_OF_A_KIND]
    phrases = max(len(words) - _PHRASE_WORDS + 1, 0)
    for start in range(0, phrases, phrases // _MOST_OF_A_KIND + 1):
        yield " ".join(words[start : start + _PHRASE_WORDS])


def _has(text: str, piece: str) -> bool:
    """Whether it stands there whole, and not as part of a longer word or number."""
    return piece in text and re.search(rf"(?<![a-z0-9]){re.escape(piece)}(?![a-z0-9])", text) is not None


class Pieces:
    """The telling pieces of some texts, each with the place of its text."""

    def __init__(self, texts: Iterable[tuple[str, str]]) -> None:
        self._pieces = list(dict.fromkeys((place, piece) for place, text in texts for piece in _pieces(text)))
        self._by_ending: dict[tuple[str, ...], list[int]] = {}
        for number, (_, piece) in enumerate(self._pieces):
            self._by_ending.setdefault(tuple(_ATOM.findall(piece)[-_ATOMS_IN_AN_ENDING:]), []).append(number)

    def found_in(self, text: str) -> dict[str, str]:
        """By place, the first of its pieces that the folded text has."""
        found: dict[str, str] = {}
        searches = 0
        for number in self._likely_in(text):
            place, piece = self._pieces[number]
            if place not in found:
                if _has(text, piece):
                    found[place] = piece
                if (searches := searches + 1) == _MOST_SEARCHES:
                    break
        return found

    def _likely_in(self, text: str) -> Sequence[int]:
        if len(self._pieces) <= _FEW:
            return range(len(self._pieces))
        atoms, endings = _ATOM.findall(text), self._by_ending.keys()
        present: set[tuple[str, ...]] = set()
        for length in set(map(len, endings)):
            present |= endings & zip(*(atoms[start:] for start in range(length)), strict=False)
        return sorted(number for ending in present for number in self._by_ending[ending])
