"""PostgreSQL behind PgBouncer in transaction mode, where each transaction may get another session."""

import asyncio
import subprocess
from pathlib import Path

import psycopg
import pytest

from remit.protocol import TextIntent
from remit.storage import Leases, Schema, open_database
from tests.hub.support import agent_for, market
from tests.support.servers import free_port, listening, program, wait_until

COUNTER = Schema("counter", ["CREATE TABLE counter (n BIGINT); INSERT INTO counter VALUES (0)"])


@pytest.fixture(scope="module")
def bouncer_port(postgres):
    port, settings = free_port(), Path(postgres.folder, "pgbouncer.ini")
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=remit\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
    )
    with subprocess.Popen(
        [program("pgbouncer", "/usr/sbin/pgbouncer"), settings], **postgres.options
    ) as child:
        try:
            wait_until(lambda: listening(port) or child.poll() is not None, "PgBouncer")
            assert child.poll() is None
            yield port
        finally:
            child.kill()


@pytest.fixture
def pooled(postgres, bouncer_port):
    """A database whose own default is to commit without waiting for the disk."""
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET synchronous_commit = off")
    return url.replace(f":{postgres.port}/", f":{bouncer_port}/")


async def test_repeated_statements_migrations_and_leases_work(pooled):
    async with open_database(pooled) as one, open_database(pooled) as two:
        await asyncio.gather(one.migrate(COUNTER), two.migrate(COUNTER))
        bumps = (db.write(lambda tx: tx.run("UPDATE counter SET n = n + ?", 1)) for db in [one, two] * 40)
        await asyncio.gather(*bumps)
        assert await one.read(lambda tx: tx.one("SELECT n FROM counter")) == (80,)
        leases = Leases(one)
        await leases.open()
        for _ in range(8):
            async with leases.hold("account"):
                pass
        await leases.close()


async def test_each_write_is_synced_and_no_setting_is_left_for_other_clients(pooled):
    def setting(tx):
        return tx.one("SELECT current_setting('synchronous_commit')")

    async with open_database(pooled) as db:
        for sync, level in (True, "on"), (False, "off"), (True, "on"):
            assert set(await asyncio.gather(*(db.write(setting, sync=sync) for _ in range(12)))) == {(level,)}
        assert set(await asyncio.gather(*(db.read(setting) for _ in range(12)))) == {("off",)}


async def test_a_hub_runs_its_rounds(pooled):
    async with market(agent_for(), database=pooled) as (hub, client):
        await asyncio.gather(*(client.submit(TextIntent.of("hi")) for _ in range(20)))
        assert [record.deliveries for record in await hub.fees()] == [20]
