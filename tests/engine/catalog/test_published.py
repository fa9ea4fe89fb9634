from septum.engine.catalog import published
from septum.stores.contract import Delete, Page
from tests.support.catalogs import described

DAY = 86_400


async def shown(store):
    return sorted(each.module.id for each in await published.all_published(store))


async def test_a_module_that_nobody_offers_for_thirty_days_is_forgotten(engine, clock):
    store, old, kept = engine.store, described("old", {"a": "A."}), described("kept", {"b": "B."})
    await published.publish(store, [old, kept])
    clock.advance(20 * DAY)
    await published.publish(store, [kept])
    assert await shown(store) == ["kept", "old"]
    clock.advance(20 * DAY)
    assert await shown(store) == ["kept"]
    await published.publish(store, [kept])
    assert len(await store.page(Page(published.MODULE))) == 1
    await published.publish(store, [old])
    assert await shown(store) == ["kept", "old"]


async def test_a_module_stored_with_no_date_gets_thirty_days(engine, clock):
    store = engine.store
    await published.publish(store, [described("old", {"a": "A."})])
    await store.commit([Delete(entry.ref) for entry in await store.page(Page("module-offered"))])
    for expected in (["old"], []):
        clock.advance(40 * DAY)
        await published.expire(store)
        assert await shown(store) == expected
