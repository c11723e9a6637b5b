"""Token transfers on anvil through the whole path: Desk, auction, check, commit and confirmation."""

import time
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count

import tomlkit

from benchmarks.node import CHAIN_ID, DECIMALS, DOMAIN, SECRET, anvil, payees
from benchmarks.worker import expect, main, versions
from remit import Desk
from remit.actions import send_intent
from remit.chains.evm import EvmKey
from remit.protocol import format_amount
from remit.wallet import records
from tests.support.faults import FaultyProxy

_COPIES_AT_ONCE = 5000


def open_desk(home, node, recipients, **changes):
    """Every store is in `home`, and the policy covers payments to these recipients."""
    home.mkdir()
    EvmKey(SECRET).save(home / "key.json", "", weak=True)
    (home / "password").write_text("")
    chain = {"id": f"eip155:{CHAIN_ID}", "rpc": node.url, "finality": 1}
    chain |= {"key": "key.json", "password_file": "password"}
    chain["tokens"] = {"USDC": {"address": node.token, "decimals": DECIMALS, "eip3009": DOMAIN}}
    policy = {"recipients": recipients, "limits": {name: {"per_day": "1000000"} for name in ("ETH", "USDC")}}
    policy["hosts"] = ["127.0.0.1"]
    settings = {"hub": "embedded", "environment": False, "chains": {"evm": chain | changes}, "policy": policy}
    (home / "remit.toml").write_text(tomlkit.dumps(settings))
    return Desk.from_config(home / "remit.toml")


async def send(desk, node, status="confirmed", **options):
    to, units = node.next_payment()
    run = await desk.run(send_intent(desk.wallet, format_amount(units, DECIMALS), "USDC", to), **options)
    expect(run.status, status, run.outcome)
    return run


async def add_history(desk, run, copies):
    """Store copies of a payment, as the wallet stores any, since paying so many would take an hour."""
    books = desk.wallet.books
    model, before = await books.get(run.key), (await desk.wallet.budget("evm"))["USDC"]

    def add(tx, numbers):
        for key in map(str, numbers):
            signed = (model.receipt.action.changed(hash=key),)
            receipt = model.receipt.changed(key=key, intent_id=key, transactions=signed)
            records.save(tx, None, model.changed(key=key, receipt=receipt), time.time())

    for start in range(0, copies, _COPIES_AT_ONCE):
        await books.write(lambda tx, at=start: add(tx, range(at, min(at + _COPIES_AT_ONCE, copies))))
    left = (await desk.wallet.budget("evm"))["USDC"]
    expect(before - left, copies * model.receipt.order.amount, "what the history counts against the budget")


async def count_requests(folder, pending):
    """The HTTP requests of a transfer that is the only one pending, and of one that is the last of many."""
    counts, recipients = {}, payees(1)
    for many in (1, pending):
        with anvil(EvmKey(SECRET).address, recipients) as node, FaultyProxy(node.url) as proxy:
            # Each payment has a block of its own, so at this depth each new one makes the oldest final.
            async with open_desk(folder / str(many), node, recipients, rpc=proxy.url, finality=many) as desk:
                for _ in range(many + 1):
                    proxy.steps.clear()
                    await send(desk, node, **({"status": "pending", "wait_s": 0} if many > 1 else {}))
                expect(len(await desk.wallet.unsettled()) + 1, many, "the payments that were pending")
            counts[f"HTTP requests for a transfer, with {many} pending"] = sum(
                step.when == "before" for step in proxy.steps
            )
    return counts


@asynccontextmanager
async def workload(folder, rows="0", history="0", pending="0"):
    """One transfer, or with rows=N a payout. history=N fills the day first. pending=N counts requests."""
    facts = versions("remit") | {"counts": await count_requests(folder, int(pending)) if int(pending) else {}}
    recipients, keys = payees(int(rows) or 1), count()
    async with AsyncExitStack() as stack:
        node = stack.enter_context(anvil(EvmKey(SECRET).address, recipients))
        listed = [] if int(rows) else recipients
        desk = await stack.enter_async_context(open_desk(folder / "home", node, listed))
        if int(history):
            await add_history(desk, await send(desk, node), int(history))

        async def transfer():
            await send(desk, node)

        async def approve(verdict):
            return verdict.approval("the owner")

        async def payout():
            payments = [node.next_payment() for _ in recipients]
            sheet = [{"to": to, "amount": format_amount(n, DECIMALS), "token": "USDC"} for to, n in payments]
            run = await desk.send_batch(sheet, key=f"payout {next(keys)}", confirm=approve)
            expect((run.status, run.progress.paid), ("confirmed", len(sheet)), run.outcome)

        yield {"payout": payout} if int(rows) else {"transfer": transfer}, facts


if __name__ == "__main__":
    main(workload)
