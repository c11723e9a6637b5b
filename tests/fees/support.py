"""Agents that charge, a desk that pays, and a client that signs its authorizations by hand."""

import secrets
import time
from decimal import Decimal

from remit import Agent, Client, Desk, Identity, Policy, Quote, Wallet
from remit.agents.collector import Collector
from remit.chains.evm import EvmKey
from remit.chains.evm.imports import keeping_recursion_limit
from remit.chains.evm.uniswap import v2_swap_calldata
from remit.protocol import FeeAuthorization, TextIntent
from remit.sdk.earnings import Earnings
from tests.hub.support import until

with keeping_recursion_limit():
    from eth_account import Account

TERMS = {"from": "address", "to": "address", "value": "uint256"}
TERMS |= {"validAfter": "uint256", "validBefore": "uint256", "nonce": "bytes32"}
TYPES = {"TransferWithAuthorization": [{"name": name, "type": form} for name, form in TERMS.items()]}


def address():
    return EvmKey.generate().address


def collector_on(evm, **options):
    evm.fund((key := EvmKey.generate()).address, ETH="1")
    return Collector([evm.chain], key=key, **options)


def seller(name="seller", fee="0.03", dev_fee="0.01", capabilities=("TEXT",), **options):
    """Answers with its name. `.payee` and `.developer` are paid, and `.jobs` has what it executed."""
    payees = {"pay_to": address(), "dev_pay_to": address()} | options
    agent = Agent(name=name, capabilities=capabilities, **payees)
    agent.payee, agent.developer, agent.jobs = payees["pay_to"], payees["dev_pay_to"], []

    @agent.on("intent-quote")
    async def quote(intent):
        return Quote(intent_id=intent.id, agent_fee=fee, dev_fee=dev_fee)

    @agent.on("execute")
    async def execute(job):
        agent.jobs.append(job)
        return job.text(name)

    return agent


async def sums(store):
    """Collected, pending and unpaid, over all payees."""
    async with Earnings(store) as earnings:
        totals = await earnings.totals()
    found = (
        sum((getattr(t, name) for t in totals), Decimal()) for name in ("collected", "pending", "unpaid")
    )
    return tuple(f"{each.normalize():f}" for each in found)


class HandPayer:
    def __init__(self, evm, usdc="10"):
        self.evm, self.account = evm, Account.create()
        self.asset = evm.chain.fee_asset(evm.chain.token("USDC"))
        evm.fund(self.account.address, USDC=usdc)

    def sign(self, fee, payee, value, *, life_s=600, nonce=None, signer=None):
        asset, ends = self.asset, int(time.time()) + self.evm._ledger.ahead_s + life_s
        terms = [self.account.address, payee, value, 0, ends, nonce or "0x" + secrets.token_hex(32)]
        domain = {"name": asset.name, "version": "2", "chainId": 31337, "verifyingContract": asset.token}
        made = (signer or self.account).sign_typed_data(domain, TYPES, dict(zip(TERMS, terms, strict=True)))
        names = ("payer", "payee", "value", "valid_after", "valid_before", "nonce")
        return FeeAuthorization(
            fee=fee, signature=made.signature.to_0x_hex(), **dict(zip(names, terms, strict=True))
        )

    async def buy(self, client, sign=None):
        """Ask a question, and pay what `sign` makes of each fee that is due."""
        delivery = await client.submit(TextIntent.of("hello").paying_in(self.asset))
        paid = [(sign or self.sign)(*due) for due in delivery.quote.fees_due(self.asset)]
        await client.report(delivery, "committed", fee_authorizations=[*filter(None, paid)])
        return paid


FEES = {"token": "USDC", "per_request": "0.05", "per_day": "0.1"}


def desk_on(evm, hub_url, key, store=":memory:", **policy):
    """A desk whose policy covers swaps of USDC for WETH, and pays fees. `evm` is a devnet or its chain."""
    covered = {
        "fees": FEES,
        "limits": {"USDC": {"per_day": "100000"}, "ETH": {"per_day": "100"}},
        "price_floors": {"USDC/WETH": "0.0001"},
    }
    wallet = Wallet([getattr(evm, "chain", evm)], [key], Policy(**covered | policy), store=store)
    identity = Identity(bytes.fromhex(key.address[2:]).ljust(32))
    return Desk(Client(hub_url, identity=identity, store=store), wallet)


def funded(evm, usdc="100"):
    evm.fund((key := EvmKey.generate()).address, ETH="1", USDC=usdc)
    return key


def swapper(evm, name="swapper", fee="0.03", more=0, **options):
    """Swaps through the router `alpha`, and quotes `more` wei above a price that it can keep."""
    agent = seller(name, capabilities=["SWAP"], **options)
    agent.fee = fee

    @agent.on("intent-quote")
    async def quote(intent):
        out = intent.data.amount * 10**12 // 2100 + more
        return Quote(intent_id=intent.id, agent_fee=agent.fee, dev_fee="0", amount_out=out)

    @agent.on("execute")
    async def execute(job):
        agent.jobs.append(job)
        swap, chain = job.intent.data, getattr(evm, "chain", evm)
        data = v2_swap_calldata(
            [swap.input_token, swap.output_token],
            amount_in=swap.amount,
            min_out=job.quote.amount_out,
            recipient=job.intent.user.address,
            deadline=int(time.time()) + 300,
        )
        return job.eth_tx(to=chain.router("alpha").address, data=data, gas_limit=250_000)

    return agent


async def reaches(store, *wanted):
    async def holds():
        return await sums(store) == wanted

    await until(holds, 20)
