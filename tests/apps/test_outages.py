"""The wallet's store fails in the middle of a run, and another process looks on."""

import asyncio
import itertools

import pytest

from remit.actions import send_intent
from remit.storage import SqliteDatabase, StorageError


@pytest.mark.parametrize("acknowledged", [True, False])
async def test_a_run_that_could_not_record_its_end_is_interrupted_once_the_store_works(
    remit_devnet, monkeypatch, acknowledged
):
    write, count = SqliteDatabase.write, itertools.count()

    async def only_the_first_is_stored(db, work, **options):
        if next(count) == 0:
            result = await write(db, work, **options)
            if acknowledged:
                return result
        raise StorageError("the disk is full")

    async with remit_devnet.desk() as desk, remit_devnet.desk() as other:
        with monkeypatch.context() as patch, pytest.raises(StorageError):
            patch.setattr(SqliteDatabase, "write", only_the_first_is_stored)
            await desk.run(send_intent(desk.wallet, "5", "usdc", "0x" + "11" * 20), key="k")
        async with asyncio.timeout(20):
            while (run := await other.get("k")).status == "running":
                await asyncio.sleep(0.02)
    assert (run.status, run.problem.code) == ("failed", "interrupted")
