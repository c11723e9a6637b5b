"""A key names one request, and an intent moves funds once."""

import asyncio

import pytest

from remit import Client, ConfigError, Delivery, Desk, Wallet
from remit.actions import ask_intent, send_intent, swap_intent
from remit.storage import StorageError
from tests.payments.kit import yes


@pytest.mark.parametrize("keys", [(None, "k", "k"), ("k", None, "other", "other")])
async def test_one_intent_is_paid_once_under_any_keys(owner, desk, keys):
    intent = send_intent(desk.wallet, "5", "USDC", owner.friend)
    runs = [await desk.run(intent, key=key) for key in keys]
    assert ({run.status for run in runs}, owner.usdc(owner.friend)) == ({"confirmed"}, 5)
    assert len(await desk.history()) == 1


async def test_one_waiting_intent_under_two_keys_is_one_request(owner, desk):
    intent = send_intent(desk.wallet, "5", "USDC", owner.stranger)
    first, second = [await desk.run(intent, key=key) for key in "ab"]
    assert first.request_id == second.request_id
    await desk.approve(first.request_id, by="ann")
    assert [(await desk.run(intent, key=key, confirm=yes)).status for key in "abc"] == ["confirmed"] * 3
    assert owner.usdc(owner.stranger) == 5


async def test_of_two_requests_at_once_under_one_key_one_is_a_conflict(owner, store):
    owner.configure(database=store)
    first, second = await owner.desk(), await owner.desk()
    results = await asyncio.gather(
        owner.send(first, "1", key="k"),
        owner.send(second, "700", owner.stranger, key="k", confirm=yes),
        return_exceptions=True,
    )
    paid, conflict = sorted(results, key=lambda each: isinstance(each, Exception))
    assert (paid.status, conflict.code) == ("confirmed", "key_conflict")
    (listed,) = await first.history()
    order = listed.receipt.order
    assert 1000 - owner.usdc() == owner.usdc(order.recipient) == order.amount / 10**6
    assert order.recipient in listed.summary


async def test_a_desk_without_a_store_knows_its_keys_after_a_restart(owner):
    def restarted():
        return Desk(Client(owner.market.hub_url), Wallet.from_config(owner.config_path))

    async with restarted() as desk:
        await owner.send(desk, key="k")
    async with restarted() as desk:
        wallet = desk.wallet
        for other in (
            send_intent(wallet, "6", "USDC", owner.friend),
            send_intent(wallet, "5", "USDC", owner.stranger),
            send_intent(wallet, "5", "ETH", owner.friend),
            swap_intent(wallet, "5", "USDC", "WETH"),
            ask_intent(wallet, "balance"),
        ):
            with pytest.raises(ConfigError) as conflict:
                await desk.run(other, key="k")
            assert conflict.value.code == "key_conflict"
        with pytest.raises(ConfigError, match="already names another request"):
            await wallet.commit(owner.delivery(wallet, "6"), key="k")
    assert owner.nonce() == 1


async def test_a_waiting_swap_asked_again_with_a_higher_minimum_is_not_signed_at_its_old_quote(owner, desk):
    swap = ("swap", "50", "USDC", "WETH", "--dex", "alpha", "--key", "k", "--yes")
    waiting = await owner.swap(desk, key="k", confirm="later")
    await desk.wallet.approve(waiting.request_id, by="ann")
    await owner.swap(desk, key="waits", confirm="later")
    for key in ("k", "waits"):
        run = await owner.json(*swap, "--key", key, "--min-out", "1", code=1)
        assert (run["status"], run["receipt"]) == ("failed", None)
    assert (await desk.settle(), await desk.pending(), owner.nonce()) == ([], [], 0)
    assert (await owner.json(*swap, "--min-out", "0.02"))["status"] == "confirmed"


async def test_a_higher_minimum_stops_a_swap_whose_approval_is_mined(owner, desk):
    await owner.swap_as_far_as_its_approval(desk)
    run = await desk.run(swap_intent(desk.wallet, "50", "USDC", "WETH", dex="alpha", min_out="1"), key="k")
    assert (run.status, owner.usdc(), owner.allowance()) == ("expired", 1000, 0)


@pytest.mark.parametrize("keys", [("k", "k ", " k"), ("k ", "k", "k ")])
async def test_spaces_around_a_key_do_not_make_it_another(owner, desk, keys):
    for key in keys:
        assert (await owner.send(desk, "5", key=key)).status == (await desk.get(key)).status == "confirmed"
    assert owner.usdc(owner.friend) == 5


@pytest.mark.parametrize("lose", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
async def test_a_used_home_whose_store_is_empty_or_gone_is_refused(owner, lose):
    send = ("send", "5", "USDC", owner.friend, "--key", "k", "--yes")
    await owner.cli(*send)
    lose(owner.home / "wallet.db")
    error = (await owner.json(*send, code=1))["error"]
    assert error["code"] == "store_lost"
    checks = (await owner.json("doctor", code=1))["checks"]
    assert "empty or gone" in next(each for each in checks if each["name"] == "records")["problems"][0]
    wallet = Wallet.from_config(owner.config_path)
    with pytest.raises(StorageError, match="empty or gone"):
        await wallet.commit(owner.delivery(wallet), key="k")
    await wallet.close()
    assert owner.usdc(owner.friend) == 5

    assert str(owner.home / "wallet.used") in error["message"]
    (owner.home / "wallet.used").unlink()
    assert await owner.json("history") == []


async def test_a_desk_works_without_async_with(owner):
    desk = Desk.from_config(owner.config_path)
    assert await desk.history() == []
    assert (await owner.send(desk)).status == "confirmed"
    await desk.close()


async def test_a_delivery_fetched_under_a_renewed_id_is_still_its_keys(owner, desk):
    assert (await owner.send(desk, "1001", key="k", confirm="later")).status == "refused"
    owner.evm.fund(owner.address, USDC="2000")
    waiting = await owner.send(desk, "1001", key="k", confirm="later")
    request = await desk.wallet.approve(waiting.request_id, by="owner")
    receipt = await desk.wallet.wait(await desk.wallet.commit(Delivery.from_json(request.delivery)))
    await desk.settle()
    assert (receipt.key, owner.usdc(owner.friend)) == ("k", 1001)


async def test_an_interruption_that_was_shown_is_not_paid_by_asking_how_it_stands(owner, desk):
    async def hang():
        signing.set()
        await asyncio.Event().wait()

    signing = asyncio.Event()
    owner.before_signing(hang)
    task = asyncio.create_task(owner.send(desk, key="k"))
    await signing.wait()
    task.cancel()
    await asyncio.wait([task])
    owner.before_signing(None)
    assert (await desk.get("k")).problem.code == "interrupted"
    assert ((await owner.send(desk, key="k", reopen=False)).status, owner.usdc(owner.friend)) == ("failed", 0)
