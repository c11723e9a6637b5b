"""Swaps through Uniswap's Universal Router and Permit2, on Uniswap's own bytecode."""

import json
import subprocess

import pytest

from remit.agents.uniswap_pools import Hop
from remit.agents.uniswap_routes import Exchange
from remit.chains.evm import universal
from remit.chains.evm.abi import APPROVE, PERMIT2_APPROVE, TRANSFER, ZERO_ADDRESS, Call, unhex, words
from remit.chains.evm.config import PERMIT2
from remit.chains.evm.uniswap import THE_CALLER, THE_ROUTER, pack_path, v2_pair
from remit.chains.evm.universal import EXECUTE, EXECUTE_BY, ROUTER_BALANCE, Action, Command, Encoding
from remit.wallet import Refused
from remit.wallet.evm.examiner import Examiner
from remit.wallet.evm.universal import UniversalRouter
from tests.evm.mutations import worth
from tests.evm.owners import THIEF, altered, roles, settle
from tests.evm.universal_mutations import transaction
from tests.evm.universal_world import HOOKS, NAME, PERMIT2_ALLOWANCE, with_universal_router
from tests.evm.worlds import HERE, NEVER, anvil_world
from tests.support.deals import deliver
from tests.support.servers import program

APPROVE_ROLE, ACTION = ("approve", "confirmed"), ("action", "confirmed")
AMOUNT = 50 * 10**6
PACK = Encoding("2.0").pack


@pytest.fixture(scope="module")
def universal_chain():
    """A chain of its own, since the best route depends on prices that other tests move."""
    with anvil_world() as world:
        yield with_universal_router(world)


@pytest.fixture
def owner(universal_owner):
    return universal_owner


def permit2_allowance(owner, symbol="USDC"):
    """The amount, and when it expires."""
    method, params = PERMIT2_ALLOWANCE.eth_call(
        PERMIT2, owner.address, owner.world.tokens[symbol], owner.router_address
    )
    return words(unhex(owner.world.rpc(method, *params)))[:2]


def router_with(owner, **changes):
    return {"routers": {NAME: dict(owner.world.chain.routers[NAME]) | changes}}


def written(owner, honest, *steps):
    return altered(honest, data=EXECUTE_BY.encode(*PACK(steps), owner.world.now() + 600))


async def reason(owner, delivery, **settings):
    verdict = await owner.wallet(**settings).check(delivery)
    return "ok" if verdict.ok else f"{verdict.reasons[0].code}: {verdict.reasons[0].message}"


@pytest.mark.parametrize(
    ("amount", "sold", "bought", "protocols"),
    [
        ("50", "USDC", "ETH", ["v4"]),
        ("0.1", "ETH", "USDC", ["v4"]),
        ("50", "USDC", "WETH", ["v4"]),
        ("0.1", "WETH", "USDC", ["v4"]),
        ("50", "USDC", "USDT", ["v4", "v2"]),
        ("50", "USDT", "USDC", ["v2", "v4"]),
        ("50", "USDT", "ETH", ["v2"]),
    ],
)
async def test_the_agents_swap_is_confirmed_and_leaves_no_allowance(owner, amount, sold, bought, protocols):
    owner.world.fund(owner.address, WETH=1, USDT=50)
    delivery, before = await owner.swap(amount, sold, bought), owner.balance(bought)
    route = await Exchange(owner.world.chain, NAME, owner.rpc).best_route(delivery.intent)
    receipt = await settle(owner.wallet(), delivery)

    assert [hop.protocol for hop in route.hops] == protocols
    assert roles(receipt) == ([ACTION] if sold == "ETH" else [APPROVE_ROLE, APPROVE_ROLE, ACTION])
    assert owner.balance(bought) - before + (receipt.fee if bought == "ETH" else 0) == route.amount_out
    assert receipt.plan.least_out == receipt.order.least_out and not receipt.plan.warnings
    if sold != "ETH":
        assert [(a.spender, a.amount) for a in receipt.plan.allowances] == [
            (spender, receipt.order.amount) for spender in (PERMIT2, owner.router_address)
        ]
        left, expires_at = permit2_allowance(owner, sold)
        assert left == owner.world.allowance(owner.address, sold, PERMIT2) == 0
        assert expires_at == EXECUTE_BY.decode(unhex(delivery.response.tx.data))[2]


async def test_a_swap_without_a_deadline_gets_half_an_hour_from_permit2(owner):
    honest = await owner.swap()
    commands, inputs, _ = EXECUTE_BY.decode(unhex(honest.response.tx.data))
    with owner.world.undone():
        owner.world.advance_time(7200)
        receipt = await settle(owner.wallet(), altered(honest, data=EXECUTE.encode(commands, inputs)))
        assert receipt.status == "confirmed"
        assert 1700 < permit2_allowance(owner)[1] - owner.world.now() < 1900


@pytest.mark.parametrize("own", [0, 2**256 - 1])
async def test_a_revocation_spares_the_owners_own_allowance_to_permit2(owner, own):
    world, usdc, delivery = owner.world, owner.world.tokens["USDC"], await owner.swap()
    world.send(usdc, APPROVE.encode(PERMIT2, own), by=owner.account)
    order, tx = (await owner.wallet().check(delivery)).order, delivery.response.tx
    examiner = Examiner(world.chain, owner.rpc, {})
    found = await examiner.examine(order, Call(owner.address, tx.to, unhex(tx.data)))
    for call in (*found.approvals, found.revocation):
        world.send(call.to, call.data, by=owner.account, gas=found.approval_gas)

    assert len(found.approvals) == (1 if own else 2)
    assert world.allowance(owner.address, "USDC", PERMIT2) == own
    assert world.mined(world.submit(tx.to, unhex(tx.data), by=owner.account))["status"] == "0x0"


@pytest.mark.parametrize("own", [0, 2**256 - 1])
async def test_a_swap_that_the_price_has_left_behind_is_not_signed_and_is_revoked(owner, own):
    world, usdc, wallet = owner.world, owner.world.tokens["USDC"], owner.wallet()
    world.send(usdc, APPROVE.encode(PERMIT2, own), by=owner.account)
    world.fund(world.operator.address, USDC=100_000)
    delivery, hops = await owner.swap(bought="ETH"), [Hop("v4", usdc.lower(), ZERO_ADDRESS, 100)]
    rival = transaction(world, delivery.intent, [([usdc, world.tokens["WETH"]], hops, 10**11, 0)])
    with world.undone():
        world.send(usdc, APPROVE.encode(PERMIT2, 10**11))
        world.send(PERMIT2, PERMIT2_APPROVE.encode(usdc, owner.router_address, 10**11, NEVER))
        receipt = await wallet.commit(delivery)
        world.send(rival["to"], unhex(rival["data"]))
        receipt = await wallet.wait(receipt, timeout_s=60)

        assert roles(receipt) == [APPROVE_ROLE] * (1 if own else 2) + [("revoke", "confirmed")]
        assert world.allowance(owner.address, "USDC", PERMIT2) == own
        assert not (own and permit2_allowance(owner)[0])


V2, V3, V4 = ["v2", "USDC", "WETH"], ["v3", "USDC", "WETH", 500], ["v4", "USDC", "ETH", 100, 1]
V2_DAI, V3_DAI, V4_DAI = ["v2", "DAI", "WETH"], ["v3", "DAI", "WETH", 3000], ["v4", "DAI", "ETH", 3000, 60]
SDK_TRADES = [
    ("USDC", "WETH", [[V2]]),
    ("ETH", "USDC", [[V3]]),
    ("USDC", "ETH", [[V4]]),
    ("ETH", "USDC", [[V4]]),
    ("WETH", "USDC", [[V4]]),
    ("USDC", "WETH", [[V4]]),
    ("USDC", "DAI", [[V4, V4_DAI]]),
    ("USDC", "ETH", [[V2], [V3]]),
    ("USDC", "DAI", [[V2, V2_DAI], [V4, V4_DAI]]),
    ("USDC", "DAI", [[V2, V2_DAI], [V3, V3_DAI], [V4, V4_DAI]]),
    ("USDC", "DAI", [[V3, V2_DAI]]),
    ("USDC", "DAI", [[V2, V3_DAI]]),
    ("USDC", "DAI", [[V4, V2_DAI]]),
    ("USDC", "DAI", [[V3, V4_DAI]]),
]


def written_by_the_sdk(owner, *variants):
    """For each set of options, the calls for SDK_TRADES. Each route sells 0.01 ETH's worth."""
    chain = owner.world.chain
    trades = [
        {
            "sold": sold,
            "bought": bought,
            "routes": [
                {
                    "pools": pools,
                    "amountIn": str(worth(chain, sold, 0.01)),
                    "amountOut": str(worth(chain, bought, 0.0099)),
                }
                for pools in routes
            ],
            "options": options,
        }
        for options in variants
        for sold, bought, routes in SDK_TRADES
    ]
    asked = {
        "tokens": [token.model_dump() for token in chain.tokens],
        "v2Factory": owner.world.v2_factory,
        "recipient": owner.address,
        "deadline": owner.world.now() + 1200,
        "trades": trades,
    }
    printed = subprocess.check_output(
        [program("node"), HERE / "uniswap_sdk.cjs"], input=json.dumps(asked), text=True
    )
    calls = [
        Call(owner.address, owner.router_address, unhex(c["calldata"]), int(c["value"], 16))
        for c in json.loads(printed)
    ]
    return [calls[at : at + len(SDK_TRADES)] for at in range(0, len(calls), len(SDK_TRADES))]


async def test_what_uniswaps_sdk_writes_is_confirmed_and_read_alike_in_both_encodings(owner):
    chain, wallet = owner.world.chain, owner.wallet()
    owner.world.fund(owner.address, WETH=1)
    old, safe, new = written_by_the_sdk(owner, {}, {"safeMode": True}, {"urVersion": "2.1.1"})
    decode, other = UniversalRouter().decode, owner.chain(**router_with(owner, version="2.1.1"))

    for (sold, bought, routes), call, refunding, later in zip(SDK_TRADES, old, safe, new, strict=True):
        assert decode(call, chain) == decode(refunding, chain) == decode(later, other), routes
        for wrong in ((later, chain), (call, other)):
            with pytest.raises(ValueError, match=r"malformed|unusual encoding"):
                decode(*wrong)
        amount = (10 * len(routes) / 1000) if "ETH" in sold else 20 * len(routes)
        intent = owner.swap_intent(str(amount), sold, bought, slippage=1)
        tx = {"to": call.to, "data": "0x" + call.data.hex(), "value": str(call.value), "gasLimit": "900000"}
        quoted = worth(chain, bought, 0.00989) * len(routes)
        receipt = await settle(wallet, deliver(intent, amount_out=quoted, tx=tx))
        assert receipt.status == "confirmed", routes


async def test_whatever_is_not_a_whole_exact_input_swap_is_refused(owner):
    usdc, weth, dai = (owner.world.tokens[symbol].lower() for symbol in ("USDC", "WETH", "DAI"))
    honest = await owner.swap(slippage=1)
    least = honest.quote.amount_out * 99 // 100

    def v3(recipient=THE_CALLER, amount=AMOUNT, floor=least, from_caller=True, path=(usdc, weth)):
        return (
            Command.V3_SWAP_EXACT_IN,
            recipient,
            amount,
            floor,
            pack_path(path, [500] * (len(path) - 1)),
            from_caller,
        )

    def v2(amount, from_caller=False):
        return Command.V2_SWAP_EXACT_IN, THE_CALLER, amount, least, [usdc, weth], from_caller

    def sweep(recipient=THE_CALLER, floor=least, token=weth):
        return Command.SWEEP, token, recipient, floor

    def pull(recipient=THE_ROUTER, amount=AMOUNT, token=usdc):
        return Command.PERMIT2_TRANSFER_FROM, token, recipient, amount

    pair, half = v2_pair(owner.world.v2_factory, usdc, weth), AMOUNT // 2
    for expected, steps in [
        ("ok", [v3()]),
        ("ok", [v3(THE_ROUTER, floor=0), sweep()]),
        (
            "ok",
            [
                pull(),
                v3(amount=half, floor=least // 2 + 1, from_caller=False),
                v3(amount=ROUTER_BALANCE, floor=least // 2, from_caller=False),
            ],
        ),
        ("ok", [pull(pair), v2(0)]),
        ("wrong_recipient", [v3(THIEF)]),
        ("wrong_recipient", [v3(amount=AMOUNT - 1), pull(THIEF, 1)]),
        ("wrong_recipient", [v3(), sweep(THIEF, 0)]),
        ("wrong_recipient", [v3(THE_ROUTER), sweep(THIEF, 0), sweep(floor=0)]),
        ("wrong_amount", [v3(), v3()]),
        ("wrong_token", [v3(), pull(THE_CALLER, 1, dai)]),
        ("wrong_token", [v3(path=(usdc, THIEF, weth))]),
        ("wrong_token", [v3(), sweep(floor=0, token=THIEF)]),
        ("minimum_too_low", [v3(THE_ROUTER, floor=0), sweep(floor=least - 1)]),
        ("minimum_too_low", [v3(THE_ROUTER, floor=least // 2), sweep(floor=least // 2)]),
        ("minimum_too_low", [v3(amount=half, floor=least // 2), v3(amount=half, floor=0)]),
        ("leaves funds in the router", [v3(THE_ROUTER)]),
        ("leaves funds in the router", [pull(), v3(amount=AMOUNT - 1, from_caller=False)]),
        ("not a plain number", [v3(amount=ROUTER_BALANCE)]),
        # Here the minimum would be met from funds that someone else has put in the router or the pool.
        ("did not put in the router", [pull(THIEF), sweep()]),
        ("did not put in the router", [pull(THIEF), v3(amount=ROUTER_BALANCE, from_caller=False)]),
        ("did not put in the router", [pull(THIEF), v2(0)]),
        ("swaps nothing", []),
        ("at most 32 commands", [v3(), *[sweep(floor=0)] * 32]),
    ]:
        assert expected in await reason(owner, written(owner, honest, *steps)), steps

    (command,), (swap,) = PACK([v3()])
    for code in range(256):
        data = EXECUTE_BY.encode(bytes([command, code]), [swap, PACK([sweep(floor=0)])[1][0]], NEVER)
        if code != Command.SWEEP:
            with pytest.raises((ValueError, Refused)):
                UniversalRouter().decode(Call(owner.address, owner.router_address, data), owner.world.chain)
    for expected, commands, inputs in [
        ("revert unnoticed", [0x80 | command], [swap]),
        ("forbidden_call", [0x0A, command], [b"", swap]),
        ("command 0x21", [0x21], [swap]),
        ("stray bytes", [command], [swap + bytes(32)]),
        ("one input for each", [command], [swap, swap]),
    ]:
        assert expected in await reason(owner, altered(honest, data=EXECUTE.encode(bytes(commands), inputs)))
    grant = PERMIT2_APPROVE.encode(usdc, THIEF, AMOUNT, NEVER)
    assert "forbidden_call" in await reason(owner, altered(honest, to=PERMIT2, data=grant))


async def test_v4_actions_and_hooks_are_checked(owner):
    usdc, dai, eth = owner.world.tokens["USDC"].lower(), owner.world.tokens["DAI"].lower(), ZERO_ADDRESS
    honest = await owner.swap(bought="ETH", slippage=1)
    least = honest.quote.amount_out * 99 // 100

    def swap(amount=AMOUNT, floor=0, pool=(100, 1, ZERO_ADDRESS), data=b""):
        return Action.SWAP_EXACT_IN_SINGLE, (eth, usdc, *pool), False, amount, floor, data

    async def judged(*actions, **settings):
        return await reason(owner, written(owner, honest, (Command.V4_SWAP, *PACK(actions))), **settings)

    pay, take = (Action.SETTLE_ALL, usdc, AMOUNT), (Action.TAKE_ALL, eth, least)
    # It sells the output again, through pools that a thief could move, after its minimum was checked.
    round_trip = [
        (Action.SWAP_EXACT_IN, eth, [(dai, 3000, 60, eth, b"")], least // 2, 0),
        (Action.SWAP_EXACT_IN, dai, [(eth, 3000, 60, eth, b"")], 0, 0),
    ]
    for expected, actions in [
        ("ok", [swap(), pay, take]),
        ("ok", [swap(), *round_trip, pay, take]),
        ("minimum_too_low", [swap(), pay, (Action.TAKE, eth, THE_CALLER, 0)]),
        ("minimum_too_low", [swap(1), *round_trip, swap(AMOUNT - 1, least), pay, (Action.TAKE_ALL, eth, 0)]),
        ("wrong_recipient", [swap(floor=least), pay, (Action.TAKE, eth, THIEF, 0)]),
        ("only a part", [swap(), pay, (Action.TAKE, eth, THIEF, 1), take]),
        ("does not settle", [swap(), take]),
        ("no earlier action", [swap(0), take]),
        ("that has none", [swap(data=b"\1"), pay, take]),
        ("`hooks` does not list", [swap(pool=(3000, 60, HOOKS)), pay, take]),
    ]:
        assert expected in await judged(*actions), actions
    assert await judged(swap(pool=(3000, 60, HOOKS)), pay, take, **router_with(owner, hooks=[HOOKS])) == "ok"


async def test_a_pool_that_takes_only_a_part_may_not_leave_the_rest_in_the_router(owner):
    world, usdc, weth = owner.world, owner.world.tokens["USDC"], owner.world.tokens["WETH"]
    with world.undone():
        world.add_v3_pool("USDC", 10_000, ticks=1, share=10**-7)
        intent = owner.swap_intent("1", "ETH", "USDC")
        steps = [
            (Command.WRAP_ETH, THE_ROUTER, 10**18),
            (Command.V3_SWAP_EXACT_IN, THE_CALLER, 10**18, 100, pack_path([weth, usdc], [10_000]), False),
        ]
        tx = {"to": owner.router_address, "data": "0x", "value": str(10**18), "gasLimit": "900000"}
        partial = written(owner, deliver(intent, amount_out=100, tx=tx), *steps)
        assert "WETH would be left in uniswap-universal" in await reason(owner, partial)


@pytest.mark.parametrize("gift", [0, 10**6])
async def test_a_bought_tokens_fee_discounts_the_minimum_whatever_lies_in_the_router(owner, gift):
    world, fee = owner.world, owner.world.tokens["FEE"]
    honest = await owner.swap("0.01", "ETH", "FEE", slippage=5)
    path = pack_path([world.tokens["WETH"], fee], [3000])

    def asking(percent):
        swap = (
            Command.V3_SWAP_EXACT_IN,
            THE_ROUTER,
            10**16,
            int(honest.quote.amount_out * percent / 100),
            path,
            False,
        )
        return written(
            owner, honest, (Command.WRAP_ETH, THE_ROUTER, 10**16), swap, (Command.SWEEP, fee, THE_CALLER, 0)
        )

    with world.undone():
        world.fund(world.operator.address, FEE=1)
        world.send(fee, TRANSFER.encode(owner.router_address, gift))
        assert "after the token's fee" in await reason(owner, asking(96))
        verdict = await owner.wallet().check(asking(99.5))
    assert verdict.ok and verdict.plan.warnings == ("FEE takes a fee on each transfer",)


@pytest.mark.parametrize("width", ["uint160", "uint256"])
async def test_a_minimum_in_bits_that_the_router_drops_is_no_minimum(owner, monkeypatch, width):
    """With the wrong width, only the simulation can notice that the decoder and the router disagree."""
    tokens, honest = owner.world.tokens, await owner.swap("0.1", "ETH", "USDC")
    monkeypatch.setitem(universal._FIELDS, "SWEEP", ("address", "address", "uint256"))
    sly = written(
        owner,
        honest,
        (Command.WRAP_ETH, THE_ROUTER, 10**17),
        (Command.V2_SWAP_EXACT_IN, THE_ROUTER, 10**17, 0, [tokens["WETH"], tokens["USDC"]], False),
        (Command.SWEEP, tokens["USDC"], THE_CALLER, 2**160),
    )
    if width == "uint160":
        monkeypatch.undo()
    assert (await reason(owner, sly)).startswith("undecodable" if width == "uint160" else "minimum_too_low")
