"""What any release has stored opens whole, and still keeps its promises."""

import sqlite3
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from remit import Client, Desk, TextIntent, Wallet
from remit.devnet.evm import EvmDevnet
from remit.hub import read_fees
from tests.stores.write import CLIENT, FRIEND, KEYS, support_swarm
from tests.support.servers import free_port


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*.sql")), ids=lambda path: path.stem)
def old(request, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript(request.param.read_text())
    return tmp_path / "old.db"


async def test_conversations_and_the_journal(old):
    paid = []
    async with support_swarm(old, paid) as swarm:
        big, lost = await swarm.pending()
        assert (big.status, lost.status) == ("needs_approval", "unknown")
        await swarm.approve(big.id, by="owner")
        for client, order in (("customer", "small"), ("another", "small"), ("another", "lost")):
            await swarm.session(client).complete(order, message_id=order)
        await swarm.session("customer").resume()
        assert (await swarm.session("customer").history())[0].content == "small"
    assert paid == ["big"]


async def test_the_wallet_the_client_and_the_history(old, monkeypatch):
    with closing(sqlite3.connect(old)) as db:
        (written_at,) = db.execute("SELECT max(updated_at) FROM hub_jobs").fetchone()
    monkeypatch.setattr(time, "time", lambda: written_at + 60)
    with EvmDevnet() as evm:
        wallet = Wallet([evm.chain], KEYS, store=old)
        async with Desk(
            Client(f"http://127.0.0.1:{free_port()}", identity=CLIENT, store=old), wallet, store=old
        ) as desk:
            assert (
                "balances" in (await desk.client.submit(TextIntent.of("hello"), key="text")).response.content
            )
            runs = {run.key: run.status for run in await desk.history()}
            assert runs == {
                "evm": "confirmed",
                "solana": "confirmed",
                "waiting": "waiting",
                "pending": "pending",
            }
            assert (await wallet.request("waiting")).bounds.recipient == FRIEND
            for receipt in await wallet.history():
                assert (await wallet.delivery(receipt)).intent.id == receipt.intent_id

            # This chain has not reached the stored nonce. The commit waits for that, and is not signed again.
            evm.fund(KEYS[0].address, ETH="1", USDC="100")
            (stored,) = (await wallet.receipt("pending")).transactions
            (receipt,) = await wallet.settle()
            assert (receipt.transactions, "waiting behind" in receipt.detail) == ((stored,), True)

            monkeypatch.setattr(time, "time", lambda: written_at + 25 * 3600)
            assert (await desk.get("waiting")).status == "expired"


async def test_the_hub(old):
    records = await read_fees(old)
    assert (sum(each.deliveries for each in records), sum(each.agent_fees for each in records)) == (
        5,
        Decimal("0.5"),
    )
