"""Seeded histories, in which each backend must agree at every step with a dictionary."""

import random
from collections import Counter
from typing import NamedTuple

import pytest

from septum.stores.contract import ABSENT, Check, Delete, KeyPage, Page, Put, Ref
from septum.stores.errors import Conflict

# Each list holds names of which one is the start of another.
KINDS = ["k", "k2", "k-"]
UNORDERED = "k-"  # Its records may be changed in place.
KEYS = ["a", "a/", "a/b", "a0", "ab", "B", "~"]
STATES = ["", "on", "only"]
GROUPS = [None, "g", "g/1"]
REFS = [Ref(kind, key) for kind in KINDS for key in KEYS]


class Kept(NamedTuple):
    ref: Ref
    version: int
    state: str
    group: str | None
    body: bytes


def kept(record):
    return record and Kept(record.ref, record.version, record.state, record.group, record.body)


class Model:
    def __init__(self):
        self.records = {}  # In order of last change.

    def version(self, ref):
        return self.records[ref].version if ref in self.records else ABSENT

    def commit(self, changes):
        if any(change.expect not in (None, self.version(change.ref)) for change in changes):
            return False
        for change in changes:
            version = self.version(change.ref)
            if not isinstance(change, Check):
                self.records.pop(change.ref, None)
            if isinstance(change, Put):
                self.records[change.ref] = Kept(change.ref, version + 1, change.state, change.group, change.body)
        return True

    def matches(self, query):
        found = [record for record in self.records.values() if record.ref.kind == query.kind]
        if isinstance(query, KeyPage):
            return sorted(record for record in found if record.ref.key.startswith(query.prefix))
        found = [record for record in found if query.state in (None, record.state)]
        found = [record for record in found if query.group in (None, record.group)]
        return found[::-1] if query.newest_first else found

    def counts(self):
        kinds = {ref.kind for ref in self.records}
        return {kind: Counter(record.state for record in self.matches(Page(kind))) for kind in kinds}


def some_change(dice, model, ref):
    expect = model.version(ref) if dice.random() < 0.85 else dice.randrange(3)
    loose = dice.choice([expect, expect, None])
    put = Put(ref, loose, dice.randbytes(dice.randrange(9)), dice.choice(STATES), dice.choice(GROUPS))
    if ref.kind == UNORDERED:
        plain = put._replace(state="", group=None) if dice.random() < 0.7 else put
        put = plain._replace(in_place=dice.random() < 0.7)
    return dice.choice([put, put, put, Delete(ref, loose), Check(ref, expect)])


def some_query(dice):
    kind, limit = dice.choice(KINDS), dice.randint(1, 4)
    if dice.random() < 0.3:
        return KeyPage, {"kind": kind, "limit": limit, "prefix": dice.choice(["", "a", "a/", "z"])}
    narrowed = dice.choice([{}, {"state": dice.choice(STATES)}, {"group": dice.choice(GROUPS[1:])}])
    return Page, {"kind": kind, "limit": limit, "newest_first": dice.random() < 0.5, **narrowed}


async def every_page(backend, query, fields):
    found, after = [], None
    while page := await backend.page(query(**fields, after=after)):
        assert len(page) <= fields["limit"] and len(found) <= len(KEYS)
        found += page
        after = page[-1].sequence if query is Page else page[-1].ref.key
    return found


@pytest.mark.parametrize("seed", range(2))
async def test_a_backend_agrees_with_the_model(backend, seed):
    dice, model, outcomes = random.Random(seed), Model(), Counter()
    for _ in range(120):
        changes = [some_change(dice, model, ref) for ref in dice.sample(REFS, dice.randrange(5))]
        try:
            await backend.commit(changes)
            applied = True
        except Conflict:
            applied = False
        assert applied == model.commit(changes), changes
        outcomes[applied] += 1
        assert [kept(record) for record in await backend.get(REFS)] == [model.records.get(ref) for ref in REFS]
        assert await backend.counts() == model.counts()
        query, fields = some_query(dice)
        arranged = sorted if fields["kind"] == UNORDERED and query is Page else list
        assert arranged(map(kept, await every_page(backend, query, fields))) == arranged(model.matches(query(**fields)))
    assert outcomes[True] > outcomes[False] > 0
