"""Batches: every row is checked before any is paid, and each is paid once however the rows are edited."""

import asyncio

import pytest

from remit import ConfigError
from remit.actions import BadRows, batch_intent, bundles, read_sheet
from remit.actions.results import results_of
from remit.actions.sheets import write_results
from remit.protocol import Intent
from remit.wallet import records
from tests.payments.kit import HOUR, new_address, rpc, yes


def row(to, amount="1", **more):
    return {"to": to, "amount": amount, "token": "USDC", **more}


def strangers(many):
    return [row(new_address(), str(n)) for n in range(1, many + 1)]


def paid(owner, rows):
    return [owner.usdc(each["to"]) for each in rows]


async def test_rows_are_asked_about_once_and_all_sent_before_any_block(owner, desk):
    rows, previews = strangers(12), []

    async def read_and_approve(verdict):
        previews.append(verdict.preview)
        return await yes(verdict)

    owner.evm.pause_mining()
    head = int(rpc(owner.evm.url, "eth_blockNumber"), 16)
    run = await desk.send_batch(rows, key="k", confirm=read_and_approve, wait_s=0)
    assert (run.status, run.progress.pending, len(previews)) == ("pending", 12, 1)
    assert "Total: 78 USDC on evm, in 12 rows" in previews[0]
    assert [each.key for each in await desk.pending()] == ["k"]
    owner.evm.resume_mining()

    run = await desk.resume("k")
    assert (run.outcome, paid(owner, rows)) == ("Confirmed. 12 of 12 rows paid.", [*range(1, 13)])
    assert int(rpc(owner.evm.url, "eth_blockNumber"), 16) == head + 1
    assert [each.type async for each in desk.notices(after=0, follow=False)] == ["payment.confirmed"]


async def test_a_long_batch_counts_rows_as_paid_while_it_sends_the_rest(owner, desk, monkeypatch):
    monkeypatch.setattr(bundles, "_WAVE", 2)
    monkeypatch.setattr(bundles, "_COUNT_EVERY_S", 0.01)
    rows, counts = strangers(9), []
    run = await desk.send_batch(rows, key="k", confirm=yes, on_update=lambda run: counts.append(run.progress))
    assert (run.status, paid(owner, rows)) == ("confirmed", [*range(1, 10)])
    assert any(each.paid and each.to_come for each in counts)
    assert await desk.wallet.books.read(lambda tx: records.where(tx, "unreported = 1")) == []


async def test_every_bad_row_is_named_by_its_line_and_nothing_is_paid(owner, desk):
    text = f"to,amount,token\n{owner.friend},1,USDC\nzed,1,USDC\n{owner.friend},2,usdc\n"
    text += f"{owner.stranger},1,DOGE\n{owner.stranger},0.0000001,USDC\n{owner.stranger},,USDC\n"
    with pytest.raises(BadRows) as raised:
        await desk.send_batch(read_sheet(text.encode()), key="k")
    assert [line for line, _ in raised.value.problems] == [3, 4, 5, 6, 7]
    assert "give each an id" in raised.value.problems[1][1]

    usdc = owner.evm.chain.token("USDC").address
    run = await desk.send_batch([row(owner.friend), row(usdc), row("0x" + "00" * 20)], key="k", confirm=yes)
    assert [each.message[:7] for each in run.verdict.reasons] == ["line 2:", "line 3:"]
    run = await desk.send_batch([row(owner.friend, "600"), row(owner.stranger, "600")], key="k", confirm=yes)
    assert run.problem.message == "it needs 1200 USDC on evm, and the wallet would hold 1000 USDC"
    assert owner.nonce() == 0


async def test_sorting_adding_and_removing_rows_repays_nobody(owner, desk):
    rows = strangers(4)
    await desk.send_batch(rows[:3], key="k", confirm=yes)
    sorted_run = await desk.send_batch(rows[2::-1], key="k")
    assert (sorted_run.status, [each.amount for each in sorted_run.steps]) == ("confirmed", ["3", "2", "1"])

    waiting = await desk.send_batch([rows[3], *rows[:2]], key="k")
    assert "Total: 4 USDC on evm, in 1 row" in waiting.verdict.preview
    assert f"No longer listed: Send 3 USDC on evm to {rows[2]['to']} (confirmed)" in waiting.verdict.preview
    assert "2 of 3 rows paid" in waiting.outcome
    denied = await desk.deny(waiting.request_id, by="ann")
    assert (denied.status, [each.is_gone for each in denied.steps]) == ("stopped", [False] * 3 + [True])

    assert (await desk.send_batch(rows, key="k", confirm=yes)).outcome == "Confirmed. 4 of 4 rows paid."
    assert (await desk.send_batch(rows[:1], key="k")).status == "confirmed"
    assert (paid(owner, rows), owner.nonce()) == ([1, 2, 3, 4], 4)


async def test_a_paid_row_is_known_again_under_another_name_or_is_a_conflict(owner):
    owner.configure(contacts={"bob": owner.friend})
    desk = await owner.desk()
    await desk.send_batch([row("bob"), row(owner.stranger, id="007")], key="k", confirm=yes)
    for edited, why in (
        ([row("bob", "2"), row(owner.stranger, id="007")], "line 1 has changed, and was paid as 1 USDC"),
        ([row("bob"), row(new_address(), id="007")], "line 2 has changed"),
        ([row("bob"), row(owner.stranger, id="8")], "line 2 is like a row with the id 007"),
    ):
        with pytest.raises(ConfigError, match=why):
            await desk.send_batch(edited, key="k", confirm=yes)
    assert (await desk.send_batch([row("bob"), row(owner.stranger, id="7.0")], key="k")).status == "confirmed"

    with_ids = [row(owner.friend.lower(), "3", id="b"), row("Bob", "1.0", id="a"), row(owner.stranger)]
    assert (await desk.send_batch(with_ids, key="k", confirm=yes)).status == "confirmed"
    assert (owner.usdc(owner.friend), owner.usdc(owner.stranger)) == (4, 1)

    await desk.send_batch([row("bob")], key="next")
    owner.configure(contacts={"bob": new_address()})
    with pytest.raises(ConfigError, match="is like a row that has gone"):
        await (await owner.desk()).send_batch([row("bob")], key="next", confirm=yes)


async def test_the_same_file_is_not_paid_again_on_another_chain_or_in_another_token(owner, desk, market):
    market.rollup.fund(owner.address, ETH="1", USDC="10")
    await desk.send_batch([row(owner.friend)], key="k")
    for rows, chain in (([row(owner.friend)], "rollup"), ([row(owner.friend, token="ETH")], None)):
        with pytest.raises(ConfigError, match="was paid as 1 USDC on evm"):
            await desk.send_batch(rows, key="k", chain=chain)
    assert (market.rollup.balance(owner.friend, "USDC"), owner.nonce()) == (0, 1)


async def test_a_row_is_not_paid_against_an_address_in_another_column(owner):
    owner.configure(contacts={"bob": owner.friend})
    wallet, text = (await owner.desk()).wallet, "to,{},amount,token\nbob,{},1,USDC\n"
    for cell in (owner.friend.lower(), "12 High Street", ""):
        assert batch_intent(wallet, read_sheet(text.format("address", cell).encode()))
    for column, cell in (("address", owner.stranger), ("Wallet address", f"'{owner.friend[:-1]}")):
        with pytest.raises(BadRows, match=f'line 2: "to" means {owner.friend}, but another column'):
            batch_intent(wallet, read_sheet(text.format(column, cell).encode()))


async def test_results_under_another_key_pay_nobody_again(owner, desk):
    intent = batch_intent(desk.wallet, rows := strangers(1))
    [result] = results_of(desk.wallet, intent, await desk.run(intent, key="k", confirm=yes))
    sheet = read_sheet(write_results([result]).encode())
    assert (await desk.send_batch(sheet, key="k")).status == "confirmed"
    run = await desk.send_batch(sheet, key="other", confirm=yes)
    assert (run.status, run.problem.code, paid(owner, rows)) == ("refused", "already_sent", [1])
    emptied = read_sheet(write_results([result | {"transaction": None}]).encode())
    assert (await desk.send_batch(emptied, key="other")).status == "waiting"


async def test_a_rows_own_words_name_no_contact_and_hold_nothing_up(owner):
    owner.configure(contacts={"bob": owner.friend})
    desk, memo = await owner.desk(), "\N{ZERO WIDTH JOINER}".ljust(280, "x")
    intent = batch_intent(desk.wallet, [row("bob"), row(owner.stranger)]).to_dict()
    intent["data"]["rows"][1] |= {"contact": "bob", "memo": memo}
    run = await desk.run(Intent.from_dict(intent), memo=memo, confirm=yes)
    assert (run.status, [each.contact for each in run.steps]) == ("confirmed", ["bob", None])


async def test_a_failed_row_holds_up_no_other_and_is_taken_up_by_asking_again(owner, desk):
    rows = [row(new_address(), "100"), row(new_address(), "800"), row(new_address(), "50")]
    waiting = await desk.send_batch(rows, key="k")
    await owner.send(desk, "500")
    run = await desk.approve(waiting.request_id, by="ann")
    assert (run.status, [each.status for each in run.steps]) == (
        "stopped",
        ["confirmed", "refused", "confirmed"],
    )
    assert run.outcome.startswith("Stopped: line 2: ")

    owner.evm.fund(owner.address, USDC="1000")
    assert (await desk.send_batch(rows, key="k", confirm=yes)).status == "confirmed"
    assert paid(owner, rows) == [100, 800, 50]


async def test_other_rows_withdraw_what_was_approved_and_not_signed(owner, skip_ahead):
    owner.configure(limits={"USDC": {"per_day": "1000"}})
    desk, rows = await owner.desk(), strangers(30)

    async def down():
        raise OSError("the signer is down")

    owner.before_signing(down)
    run = await desk.send_batch(rows, key="k", confirm=yes)
    assert (run.status, run.problem.code, run.progress.to_come) == ("pending", "signer_failed", 14)
    assert (await desk.wallet.budget("evm"))["USDC"] == (1000 - 465) * 10**6

    owner.before_signing(None)
    rows[0]["amount"] = "7"
    assert (await desk.send_batch(rows[:2], key="k")).status == "waiting"
    await desk.settle()
    assert (owner.nonce(), (await desk.wallet.budget("evm"))["USDC"]) == (0, 1000 * 10**6)
    await desk.send_batch(rows[:2], key="k", confirm=yes)
    skip_ahead(2 * HOUR)
    await desk.settle()
    assert paid(owner, rows[:3]) == [7, 2, 0]


async def test_cancelling_races_what_hangs_and_only_a_retry_takes_it_up(owner, desk):
    rows = strangers(3)
    owner.evm.pause_mining()
    await desk.send_batch(rows, key="k", confirm=yes, wait_s=0)
    await desk.cancel("k", by="ann")
    owner.evm.resume_mining()
    assert (await desk.send_batch(rows, key="k", confirm=yes)).outcome.endswith("Nothing was paid.")
    assert paid(owner, rows) == [0, 0, 0]
    assert (await desk.retry("k", by="ann", confirm=yes)).status == "confirmed"
    assert paid(owner, rows) == [1, 2, 3]


async def test_two_processes_with_the_rows_in_another_order_pay_each_once(owner):
    rows, desks = strangers(10), [await owner.desk(), await owner.desk()]
    runs = await asyncio.gather(
        *(
            desk.send_batch(rows[::way], key="k", confirm=yes)
            for desk, way in zip(desks, (1, -1), strict=True)
        )
    )
    assert ([each.status for each in runs], paid(owner, rows)) == (["confirmed"] * 2, [*range(1, 11)])


async def test_rows_may_be_on_several_chains(owner, desk, market):
    market.solana.fund(owner.solana_address, SOL="1", USDC="10")
    there = market.solana_key.address
    before = market.solana.balance(there, "USDC")
    run = await desk.send_batch([row(there, "2"), row(owner.friend, "3")], key="k", confirm=yes)
    assert (run.status, [each.chain for each in run.steps]) == ("confirmed", ["solana", "evm"])
    assert market.solana.balance(there, "USDC") == before + 2 * 10**6


async def test_a_batch_that_is_all_paid_stays_confirmed_though_asking_again_is_refused(owner, desk):
    rows = [row(owner.friend), row(owner.stranger)]
    await desk.send_batch(rows, key="k", confirm=yes)
    await desk.wallet.control.freeze(by="ann")
    run = await desk.send_batch(rows[:1], key="k")
    assert (run.status, run.problem) == ("confirmed", None)
    assert (await desk.send_batch([*rows, *strangers(1)], key="k")).problem.code == "frozen"
    assert (await desk.send_batch(rows, key="k")).outcome == "Confirmed. 2 of 2 rows paid."


async def test_a_batch_is_pending_while_a_row_can_land_though_its_new_rows_are_refused(owner, desk):
    owner.evm.pause_mining()
    await desk.send_batch([row(owner.friend)], key="k", wait_s=0)
    run = await desk.send_batch([row(owner.friend), row(owner.stranger, "5000")], key="k", wait_s=0)
    assert (run.status, run.problem.code) == ("pending", "insufficient_funds")
    assert [each.key for each in await desk.pending()] == ["k"]
    owner.evm.resume_mining()
    run = await desk.resume("k")
    assert (run.status, run.progress.paid, run.can_retry) == ("stopped", 1, True)


@pytest.mark.parametrize("stop", ["freeze", "cancel"])
async def test_nothing_is_signed_after_a_stop_in_the_middle_of_a_wave(owner, desk, monkeypatch, stop):
    monkeypatch.setattr(bundles, "_WAVE", 4)
    rows, other, signed = strangers(12), await owner.desk(), []

    async def stop_at_the_sixth():
        signed.append(None)
        if len(signed) == 6:
            await (other.cancel("k", by="me") if stop == "cancel" else other.wallet.control.freeze(by="me"))

    owner.before_signing(stop_at_the_sixth)
    run = await desk.send_batch(rows, key="k", confirm=yes, wait_s=5)
    assert (run.status, owner.nonce(), sum(map(bool, paid(owner, rows)))) == ("stopped", 5, 5)


async def test_a_row_that_an_interrupted_process_leaves_is_paid_by_one_that_runs_on(owner, monkeypatch):
    monkeypatch.setattr(bundles, "_AT_ONCE", 1)
    rows, desks, calls = strangers(4), [await owner.desk(), await owner.desk()], []

    async def let_another_join_and_then_interrupt():
        if len(calls) == 1:
            calls.append(asyncio.create_task(desks[1].send_batch(rows, key="k", confirm=yes)))
            await asyncio.sleep(0.3)
        elif not calls[0].cancelling():
            calls[0].cancel()
            await asyncio.sleep(0.1)

    owner.before_signing(let_another_join_and_then_interrupt)
    calls.append(asyncio.create_task(desks[0].send_batch(rows, key="k", confirm=yes)))
    await asyncio.wait(calls[:1])
    assert ((await calls[1]).status, paid(owner, rows)) == ("confirmed", [1, 2, 3, 4])
