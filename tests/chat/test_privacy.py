"""Export, erasure and retention. None of them lets an action run again."""

import asyncio
import json
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from remit.chat import ActionUnderWay, ActionWaiting, ChatError, ToolCall
from remit.journal import JournalError
from remit.storage import open_database
from tests.chat.kit import Bot, outputs, pay, script, statuses, until

TABLES = ("chat_conversations", "chat_turns", "chat_messages", "chat_halts", "journal", "leases")


async def holds_a_secret(store):
    if "://" not in store:
        return any(b"secret" in file.read_bytes() for file in Path(store).parent.iterdir())
    async with open_database(store) as db:
        return "secret" in repr(await db.read(lambda tx: [tx.all(f"SELECT * FROM {t}") for t in TABLES]))


def shop(store, **options):
    async def execute(params, ctx):
        bot.paid.append(params.order)
        ctx.state["last"] = params.order
        if "lost" in params.order:
            raise TimeoutError(params.order)
        return f"receipt of {params.order}"

    def needs_approval(params, ctx):
        return params.amount > 50 and f"About {params.order}"

    bot = Bot(store, execute_action=execute, needs_approval=needs_approval, **options).given(state=dict)
    return bot


@pytest.mark.parametrize("keyed", [True, False], ids=["keyed", "unkeyed"])
async def test_a_client_is_exported_and_erased_and_nothing_runs_again(store, keyed):
    bot = shop(store, key=(lambda params, ctx: params.order) if keyed else None)
    async with bot.swarm() as swarm, bot.swarm() as other:
        session = swarm.session("secret@example.com")
        await swarm.session("bob").complete("pay 1 bobs")
        await session.complete("my secret " * 3000)
        await session.complete("pay 1 secret-1", message_id="secret-m1")
        (waiting,) = (await session.complete("pay 99 secret-2")).actions
        await session.complete("pay 1 secret-lost")
        await swarm.approve(waiting.id, by="ann")
        await swarm.pause(session.client_id, reason="secret")
        await swarm.ban(session.client_id, reason="secret")
        exported = json.loads(json.dumps(await swarm.export(session.client_id)))
        assert [each["status"] for each in exported["actions"]] == ["done", "approved", "unknown"]
        assert exported["state"] == {"last": "secret-1"} and "bob" not in str(exported)
        assert len(exported["messages"]) == len(await session.history()) and await holds_a_secret(store)

        (left,) = await other.erase(session.client_id)
        assert await session.resume() is None and await session.history() == []
        assert await swarm.pending() == [left] and left.erased and await swarm.paused() == []
        assert await other.erase(session.client_id) == [] and not await holds_a_secret(store)
        assert len(await swarm.session("bob").history()) == 5
        with pytest.raises(JournalError):
            await swarm.approve(waiting.id, by="ann")
        with pytest.raises(ChatError, match="banned"):
            await session.complete("hello")

        await swarm.unban(session.client_id)
        assert (await session.complete("pay 1 secret-1", message_id="secret-m1")).actions[0].replayed
        assert statuses(await session.complete("pay 2 secret-lost")) == ["held"]
        assert (await swarm.resolve(left.id, happened=True, result="secret")).result == "(erased)"
        if keyed:
            for text, status in (("pay 2 secret-1", "failed"), ("pay 1 secret-lost", "done")):
                assert statuses(await swarm.session("eve").complete(text)) == [status]
    assert bot.paid == ["bobs", "secret-1", "secret-lost"]


async def test_text_that_was_deleted_carelessly_is_scrubbed_too(tmp_path):
    store = str(tmp_path / "chat.db")
    async with Bot(store).swarm() as swarm:
        with closing(sqlite3.connect(store, isolation_level=None)) as db:
            db.execute("PRAGMA secure_delete = OFF")  # As most builds of SQLite have it.
            db.execute("INSERT INTO chat_turns VALUES ('c', 'm', ?)", ("secret" * 20_000,))
            db.execute("DELETE FROM chat_turns")
        await swarm.erase("c")
        assert not await holds_a_secret(store)


async def test_an_erasure_stops_a_turn_of_another_process_and_then_erases_it(store):
    erasures = []

    async def execute(params, ctx):
        bot.paid.append(params.order)
        erasures.append(asyncio.create_task(other.erase("secret")))
        async with open_database(store) as db:
            await until(lambda: db.read(lambda tx: tx.all("SELECT 1 FROM chat_halts")))
        return "secret receipt"

    bot = Bot(store, script([pay(1, order="secret-1"), pay(2)]), execute_action=execute)
    async with bot.swarm() as swarm, Bot(store).swarm() as other:
        assert (await swarm.session("secret").complete("go")).status == "interrupted"
        assert await erasures[0] == []
        assert bot.paid == ["secret-1"] and not await holds_a_secret(store)


async def test_a_result_that_comes_after_the_erasure_is_not_stored(tmp_path):
    release, store = threading.Event(), str(tmp_path / "chat.db")
    bot = Bot(store, execute_action=lambda *_: release.wait(20) and "secret", timeout_s=0.01)
    async with bot.swarm(key=lambda params, ctx: params.order) as swarm:
        await swarm.session("c").complete("pay 1 secret")
        (left,) = await swarm.erase("c")
        release.set()

        async def has_ended():
            return (await swarm.entry(left.id)).status == "done"

        await until(has_ended)
        assert not await holds_a_secret(store)
        assert statuses(await swarm.session("c").complete("pay 2 secret")) == ["failed"]


async def test_work_elsewhere_is_withdrawn_or_left_for_a_person():
    is_down = [True]

    async def execute(params, ctx):
        raise (ActionWaiting if params.amount == 1 else ActionUnderWay)("Elsewhere.")

    async def withdraw(entry):
        assert not is_down
        return entry.status == "waiting"

    bot = Bot(":memory:", script([pay(1), pay(2), pay(3)]), execute_action=execute, withdraw=withdraw)
    async with bot.swarm() as swarm:
        await swarm.session("c").complete("go")
        with pytest.raises(AssertionError):
            await swarm.erase("c")
        with pytest.raises(ChatError, match="being erased"):
            await swarm.session("c").complete("hello")
        is_down.clear()
        assert [entry.status for entry in await swarm.erase("c")] == ["unknown"] * 2
        assert (await swarm.session("c").complete("hello")).text == "ok"


async def test_a_tool_that_erases_its_own_client_is_told_how():
    async def forget(params, ctx):
        await swarm.erase(ctx.client_id)

    bot = Bot(":memory:", script(ToolCall("forget")))
    swarm = bot.swarm()
    swarm.add_tool("forget", agent="payments", execute=forget)
    async with swarm:
        assert (await swarm.session("c").complete("Forget me.")).text == "ok"
    assert "a task of its own" in outputs(bot.requests[-1])[0]


async def test_retention_takes_only_what_is_idle_and_has_ended(store, monkeypatch):
    bot = shop(store, key=lambda params, ctx: params.order)
    async with bot.swarm() as swarm:
        for client, text in {
            "secret": "pay 1 secret",
            "waits": "pay 99 big",
            "taken": "hi",
            "back": "hi",
        }.items():
            await swarm.session(client).complete(text)
        await swarm.pause("taken")
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 20)
        await swarm.session("back").complete("hi")
        await swarm.session("secret").resume()
        assert await swarm.prune(older_than_s=10, journal_older_than_s=100) == 1
        assert await swarm.prune(older_than_s=10) == 1 and not await holds_a_secret(store)
        assert [len(await swarm.session(c).history()) for c in ("waits", "taken", "back")] == [4, 2, 4]
        assert (await swarm.session("secret").complete("pay 1 secret")).actions[0].replayed
        assert len(await swarm.pending()) == 1
    assert bot.paid == ["secret"]
