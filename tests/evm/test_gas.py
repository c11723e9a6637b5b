"""The gas limit that is signed has been simulated, also under the rules of the Amsterdam fork."""

import gzip
import json
import subprocess

import pytest

from remit.chains.evm.abi import APPROVE, TRANSFER, Call, Function, unhex
from remit.chains.evm.transactions import Unsigned
from tests.evm.owners import Owner, settle
from tests.evm.worlds import HERE, npm_file
from tests.support.faults import FaultyProxy
from tests.support.servers import program


class Amsterdam:
    """A copy of anvil's state on ethereumjs. It answers the simulations, and runs all that is sent."""

    def __init__(self, world, process):
        self.world, self.process = world, process
        self.simulated, self.sent = set(), {}

    def ask(self, *request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def copy_state(self):
        self.ask("load", json.loads(gzip.decompress(unhex(self.world.rpc("anvil_dumpState"))))["accounts"])
        self.now, self.sent = self.world.now(), {}

    def run(self, *calls_with_gas):
        """The last call's result, on throwaway state."""
        calls = [call.to_rpc() | {"gas": hex(gas)} for call, gas in calls_with_gas]
        return self.ask("simulate", {"calls": calls}, self.now)[-1]

    def rewrite(self, call, reply):
        if call["method"] == "eth_sendRawTransaction" and (raw := call["params"][0]) not in self.sent:
            self.sent[raw] = self.ask("send", raw, self.now)
        if call["method"] != "eth_simulateV1":
            return None
        (bundle,) = call["params"][0]["blockStateCalls"]
        results = self.ask("simulate", bundle, self.now)
        for each, result in zip(bundle["calls"], results, strict=True):
            if result["status"] == "0x1":
                self.simulated.add((each["to"].lower(), unhex(each["data"]), int(each["gas"], 16)))
        return {"id": call["id"], "result": [{"timestamp": hex(self.now), "calls": results}]}


@pytest.fixture(scope="module")
def amsterdam(anvil_chain):
    npm_file("@ethereumjs/vm")
    command, pipe = [program("node"), HERE / "amsterdam.mjs"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        yield Amsterdam(anvil_chain, process)


@pytest.fixture
async def trader(anvil_chain, tmp_path):
    owner = Owner(anvil_chain, tmp_path)
    anvil_chain.fund(owner.address, ETH=10, USDC=1000)
    yield owner
    await owner.close()


async def signed_under(amsterdam, owner, delivery):
    """Commit, and return what was signed. All of it has run on Amsterdam's rules, as it was simulated."""
    amsterdam.copy_state()
    with FaultyProxy(owner.world.url, rewrite=amsterdam.rewrite) as proxy:
        receipt = await settle(owner.wallet(rpc=proxy.url), delivery)
    assert receipt.status == "confirmed"
    assert [result["status"] for result in amsterdam.sent.values()] == ["0x1"] * len(receipt.transactions)
    signed = [Unsigned.from_raw(raw, owner.address) for raw in amsterdam.sent]
    assert {(each.call.to, each.call.data, each.gas) for each in signed} <= amsterdam.simulated
    return signed


@pytest.mark.parametrize(
    ("router", "amount", "sold", "bought"),
    [("uniswap-v2", "50", "USDC", "ETH"), ("uniswap-v3", "0.001", "ETH", "USDC")],
)
async def test_a_swap_gets_the_gas_that_its_peak_needs(amsterdam, trader, router, amount, sold, bought):
    trader.router = router
    *approvals, swap = await signed_under(amsterdam, trader, await trader.swap(amount, sold, bought))

    for approval in approvals:
        revocation = APPROVE.encode(APPROVE.decode(approval.call.data)[0], 0)
        assert (approval.call.to, revocation, approval.gas) in amsterdam.simulated
    # The VM does hide the peak: with a quarter more than it used, the same swap runs out of gas.
    again, tx = (
        [(each.call, each.gas) for each in approvals],
        (await trader.swap(amount, sold, bought)).response.tx,
    )
    call = Call(trader.address, tx.to, unhex(tx.data), tx.value)
    roomy = amsterdam.run(*again, (call, swap.gas))
    tight = amsterdam.run(*again, (call, int(roomy["gasUsed"], 16) * 5 // 4))
    assert (roomy["status"], tight["status"]) == ("0x1", "0x0")


async def test_a_mixed_route_through_permit2_gets_the_gas_that_it_needs(amsterdam, universal_owner):
    delivery = await universal_owner.swap("50", "USDC", "USDT")
    assert len(await signed_under(amsterdam, universal_owner, delivery)) == 3


async def test_a_check_takes_one_round_trip_once_the_rules_are_known(amsterdam, trader):
    amsterdam.copy_state()
    with FaultyProxy(trader.world.url, rewrite=amsterdam.rewrite) as proxy:
        wallet, delivery = trader.wallet(rpc=proxy.url), await trader.swap("50", "USDC", "ETH")
        first = await wallet.check(delivery)
        proxy.steps.clear()
        second = await wallet.check(delivery)
    assert [step.when for step in proxy.steps] == ["before", "after"]
    assert first.plan.network_fee == second.plan.network_fee


async def test_ether_sent_to_a_new_account_pays_for_that_account(amsterdam, trader):
    (first,) = await signed_under(amsterdam, trader, trader.transfer("1", "ETH"))
    (second,) = await signed_under(amsterdam, trader, trader.transfer("1", "ETH"))
    assert first.gas > 183_600 and second.gas == 21_000


async def test_a_transfers_limit_holds_if_the_recipient_has_emptied_its_balance(amsterdam, trader):
    trader.world.fund(trader.friend, USDC=1)
    (transfer,) = await signed_under(amsterdam, trader, trader.transfer("1"))

    emptying = Call(trader.friend, transfer.call.to, TRANSFER.encode(trader.address, 2 * 10**6))
    assert amsterdam.run((emptying, 500_000))["status"] == "0x1"
    assert amsterdam.run((emptying, 500_000), (transfer.call, transfer.gas))["status"] == "0x1"


@pytest.mark.parametrize("least_gas", [200_000, 900_000])
async def test_a_token_that_needs_far_more_gas_than_it_uses_gets_it(trader, least_gas):
    world, settings = trader.world, trader.with_shares(rounding=2)
    world.send(settings["tokens"][-1].address, Function("setLeastGas", "uint256").encode(least_gas))
    receipt = await settle(trader.wallet(**settings), trader.transfer("10", settings["tokens"][-1]))

    assert receipt.status == "confirmed"
    assert least_gas < Unsigned.from_raw(receipt.transactions[0].raw, trader.address).gas < 3 * least_gas
    assert receipt.transactions[0].max_fee <= receipt.plan.network_fee
