"""The database fails just before or just after one of an action's writes is stored."""

import asyncio

import pytest

from remit.storage import StorageError, open_database
from tests.chat.kit import Bot, check_history, statuses


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("failing_write", range(4), ids=["message", "claim", "result", "answer"])
async def test_a_failed_write_costs_neither_a_second_payment_nor_the_result(
    store, monkeypatch, failing_write, stored
):
    database = type(open_database(store))
    write, count = database.write, iter(range(1000))

    async def flaky(db, work, **options):
        if next(count) != failing_write:
            return await write(db, work, **options)
        if stored:
            await write(db, work, **options)
        raise StorageError("the connection was lost")

    bot = Bot(store)
    async with bot.swarm() as swarm, asyncio.timeout(60):
        monkeypatch.setattr(database, "write", flaky)
        with pytest.raises(StorageError):
            await swarm.session("c").complete("pay 100", message_id="m1")
        turn = await swarm.session("c").complete("pay 100", message_id="m1")
        assert len(check_history(await swarm.session("c").history())) == 5
    assert (statuses(turn), bot.paid) == (["done"], [100])
