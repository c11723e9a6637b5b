import asyncio
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from remit.protocol import ConfigError
from remit.storage import LeaseLost, Leases, Schema, StorageError, open_database
from tests.support.servers import Postgres, free_port

COUNTERS = Schema("counters", ["CREATE TABLE counters (seq SERIAL_KEY, name TEXT UNIQUE, n BIGINT)"])
HOLDER = """
import asyncio, sys
from remit.storage import Leases, open_database

async def main():
    leases = Leases(open_database(sys.argv[1]), ttl_s=float(sys.argv[2]))
    await leases.open()
    async with leases.hold("account"), leases.hold("other"):
        print("held", flush=True)
        await asyncio.sleep(60)

asyncio.run(main())
"""


def bump(tx):
    (n,) = tx.one("SELECT n FROM counters WHERE name = ?", "a") or (0,)
    tx.run(
        "INSERT INTO counters (name, n) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET n = ?",
        "a",
        n + 1,
        n + 1,
    )


def count(tx):
    return tx.one("SELECT n FROM counters")[0]


async def test_concurrent_writers_lose_no_update(store):
    async with open_database(store) as first, open_database(store) as second:
        await asyncio.gather(first.migrate(COUNTERS), second.migrate(COUNTERS))
        await asyncio.gather(*(db.write(bump) for db in (first, second) for _ in range(40)))
        assert await first.read(count) == 80


async def test_a_failed_write_leaves_nothing_and_spares_its_neighbours(store):
    def fail(tx):
        bump(tx)
        raise KeyError("no")

    async with open_database(store) as db:
        await db.migrate(COUNTERS)
        results = await asyncio.gather(db.write(bump), db.write(fail), db.write(bump), return_exceptions=True)
        assert isinstance(results[1], KeyError)
        assert await db.read(count) == 2
        with pytest.raises(KeyError):
            await db.write(fail)
        await db.write(bump)
        assert await db.read(count) == 3


async def test_migrations_keep_data_and_a_newer_store_is_refused(store):
    newer = Schema("counters", [*COUNTERS.steps, "ALTER TABLE counters ADD COLUMN note TEXT"])
    async with open_database(store) as db:
        await db.migrate(COUNTERS)
        await db.write(bump)
        await db.migrate(newer)
        assert await db.read(lambda tx: tx.all("SELECT n, note FROM counters")) == [(1, None)]
        with pytest.raises(StorageError, match="upgrade Remit"):
            await db.migrate(COUNTERS)


async def test_a_sqlite_file_is_private_and_synced(tmp_path):
    path = tmp_path / "new" / "store.db"
    async with open_database(path) as db:
        for sync, level in ((True, 2), (False, 1), (True, 2), (False, 1)):
            assert await db.write(lambda tx: tx.one("PRAGMA synchronous"), sync=sync) == (level,)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert sqlite3.connect(path).execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_store_outlives_an_event_loop_that_ended_during_a_write(tmp_path):
    db = open_database(tmp_path / "store.db")
    asyncio.run(db.migrate(COUNTERS))

    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(db.write(bump), 0.01)

    async def carry_on():
        async with asyncio.timeout(10), db:
            await db.write(bump)
            return await db.read(count)

    with closing(sqlite3.connect(tmp_path / "store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        asyncio.run(give_up())
    assert asyncio.run(carry_on()) == 1


@pytest.mark.parametrize("wait", ["none", "lock", "disk"])
async def test_writes_share_a_commit_and_a_cancelled_one_is_still_stored(tmp_path, monkeypatch, wait):
    monkeypatch.setattr("remit.storage.sqlite._QUICK_SYNC_S", 0 if wait == "disk" else 60)
    statements = []
    async with open_database(tmp_path / "store.db") as db:
        await db.migrate(COUNTERS)
        await db.write(lambda tx: tx.set_trace_callback(statements.append))
        statements.clear()
        with closing(sqlite3.connect(tmp_path / "store.db")) as other:
            if wait == "lock":
                other.execute("BEGIN IMMEDIATE")
            first, *rest = [asyncio.create_task(db.write(bump)) for _ in range(5)]
            await asyncio.sleep(0)
            first.cancel()
            await asyncio.wait([first])
        await asyncio.gather(*rest)
        assert (await db.read(count), statements.count("COMMIT")) == (5, 1)


async def test_bad_stores_are_named_without_their_passwords(tmp_path):
    (tmp_path / "notes.db").write_text("these are notes, not a database\n" * 100)
    with pytest.raises(StorageError, match=r"notes\.db"):
        await open_database(tmp_path / "notes.db").migrate(COUNTERS)
    with pytest.raises(ConfigError):
        open_database("mysql://db")
    for url in (f"postgresql://u:hunter2@127.0.0.1:{free_port()}/db", "postgresql://u:hunter2@[127.0.0.1/db"):
        async with open_database(url) as db:
            with pytest.raises(StorageError) as caught:
                await db.migrate(COUNTERS)
        assert "hunter2" not in str(caught.value)


async def test_postgresql_is_reconnected_after_a_crash():
    with Postgres() as server:
        async with open_database(server.new_database()) as db:
            await db.migrate(COUNTERS)
            await db.write(bump)
            server.kill()
            with pytest.raises(StorageError):
                await db.write(bump)
            server.start()
            assert await db.read(count) == 1


@pytest.fixture
async def leases(store):
    async with open_database(store) as db:
        holder = Leases(db)
        await holder.open()
        yield db, holder
        await holder.close()


@pytest.fixture
def rival(store):
    children = []

    def start(ttl_s):
        children.append(
            child := subprocess.Popen(
                [sys.executable, "-c", HOLDER, store, str(ttl_s)], stdout=subprocess.PIPE
            )
        )
        assert child.stdout.readline() == b"held\n"
        return child

    yield start
    for child in children:
        child.kill()
        child.communicate()


async def test_the_leases_of_a_killed_process_are_free_at_once(leases, rival):
    db, holder = leases
    child = rival(ttl_s=3600)
    assert await db.write(lambda tx: holder.take(tx, "account")) is None
    child.kill()
    child.wait()
    assert await db.write(lambda tx: holder.take(tx, "account"))
    assert await db.write(lambda tx: holder.take(tx, "other"))


async def test_a_frozen_process_is_waited_out(leases, rival):
    db, holder = leases
    child = rival(ttl_s=1)
    await db.write(lambda tx: child.send_signal(signal.SIGSTOP))  # Not while it holds SQLite's lock.
    async with holder.hold("account") as lease:
        await db.write(lease.check)


async def test_a_lease_that_was_taken_over_is_fenced_off(leases):
    db, holder = leases
    slow = Leases(db)
    await slow.open()
    stale = await db.write(lambda tx: slow.take(tx, "account"))
    await slow.close()
    async with holder.hold("account"):
        with pytest.raises(LeaseLost):
            await db.write(stale.check)
