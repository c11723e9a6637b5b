"""A seller with a collector, and a client that signs its authorizations by hand, with eth-account."""

import secrets
import time
from decimal import Decimal

from remit import Agent, Quote
from remit.agents.collector import Collector
from remit.chains.evm import EvmKey
from remit.chains.evm.authorizations import fee_asset
from remit.chains.evm.imports import keeping_recursion_limit
from remit.protocol import FeeAuthorization, TextIntent
from remit.sdk.earnings import Earnings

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
        self.asset = fee_asset(evm.chain, evm.chain.token("USDC"))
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
