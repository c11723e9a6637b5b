"""Swaps by a program: Jupiter's routes, and targets that the owner trusts by name."""

import struct

import pytest
from solders.account import Account
from solders.instruction import Instruction

from remit.protocol import RemitError
from tests.solana.exchange import JUPITER
from tests.solana.kit import RENT, SOL, USDC, commit, pay_sol, r, w
from tests.support.deals import deliver

GOLD = 10**9


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("sold", "bought"), [("USDC", "GOLD"), ("SOL", "USDC"), ("USDC", "SOL")])
async def test_a_route_is_decoded_and_lands(world, exchange, sold, bought, shared):
    before = {symbol: world.balance(world.user, symbol) for symbol in ("SOL", "USDC", "GOLD")}
    receipt = await commit(world.wallet(), exchange.swap(sold, 10**7, bought, 2 * 10**7, shared=shared))
    plan = receipt.plan
    assert (receipt.status, receipt.received, plan.least_out) == ("confirmed", 2 * 10**7, 19_900_000)
    assert (plan.via, plan.decoded, plan.rent) == ("jupiter", True, RENT if bought == "GOLD" else 0)
    before["SOL"] -= receipt.fee + plan.rent
    moved = {symbol: world.balance(world.user, symbol) - held for symbol, held in before.items()}
    assert moved == dict.fromkeys(before, 0) | {sold: -(10**7), bought: 2 * 10**7}


@pytest.mark.parametrize("shared", [False, True])
async def test_a_route_on_other_terms_is_refused(world, exchange, shared):
    def swap(sold="USDC", amount=USDC, bought="GOLD", out=GOLD, **options):
        steps = exchange.steps(sold, amount, bought, out, shared=shared, **options)
        return exchange.swap("USDC", USDC, "GOLD", GOLD, steps)

    for code, delivery in [
        ("minimum_too_low", swap(bps=51)),
        ("minimum_too_low", swap(out=GOLD - 1000)),
        ("wrong_amount", swap(amount=USDC + 1)),
        ("wrong_token", swap(bought="SOL")),
        ("wrong_recipient", swap(to=world.ata(world.thief.pubkey(), "GOLD"))),
        ("forbidden_call", swap(fees=(1, 0))),
        ("forbidden_call", swap(fees=(0, 1))),
        ("unknown_target", swap(venue=exchange.relay)),
        ("unknown_target", exchange.swap("USDC", USDC, "GOLD", GOLD, intent={"dex": "another"})),
    ]:
        assert await world.refusal(delivery) == code
    assert (await world.inspect(exchange.swap("USDC", USDC, "GOLD", GOLD, intent={"dex": "Jupiter"}))).ok


async def test_what_is_not_one_version_2_route_is_refused(world, exchange):
    opening, route = exchange.steps("USDC", USDC, "GOLD", GOLD)
    version_1 = Instruction(
        JUPITER, bytes([229, 23, 203, 151, 122, 227, 173, 42]) + route.data[8:], route.accounts
    )
    for code, steps in [
        ("undecodable", [version_1]),
        ("undecodable", [Instruction(JUPITER, route.data[:29], route.accounts)]),
        ("undecodable", [Instruction(JUPITER, route.data, route.accounts[:9])]),
        ("forbidden_call", [opening, route, route]),
        ("forbidden_call", [opening, route, pay_sol(world.user, world.thief.pubkey(), 1000)]),
    ]:
        assert await world.refusal(exchange.swap("USDC", USDC, "GOLD", GOLD, steps)) == code
    assert await world.refusal(world.trade("USDC", USDC, "GOLD", GOLD, [opening, route])) == "undecodable"


async def test_sol_is_wrapped_exactly_and_unwrapped_to_the_wallet(world, exchange):
    world.send(world.wrap(world.user, 2 * SOL), world.keypair)
    selling, buying = exchange.route("SOL", SOL, "USDC", USDC), exchange.route("USDC", USDC, "SOL", SOL)
    for steps in [selling], [*world.wrap(world.user, 2 * SOL), selling]:
        assert await world.refusal(exchange.swap("SOL", SOL, "USDC", USDC, steps)) == "wrong_amount"
    for code, steps in [
        ("wrong_token", [buying]),
        ("forbidden_call", [buying, world.close("SOL", to=world.thief.pubkey())]),
        ("forbidden_call", [world.close("SOL"), world.open(world.user, "SOL"), buying]),
    ]:
        assert await world.refusal(exchange.swap("USDC", USDC, "SOL", SOL, steps)) == code


@pytest.mark.parametrize("trusted", [False, True])
async def test_two_wrapped_sol_do_not_pass_for_a_swap_that_yields_a_tenth(world, exchange, trusted):
    world.settings["trusted"] = {"mine": str(JUPITER)} if trusted else {}
    world.send(world.wrap(world.user, 2 * SOL), world.keypair)
    delivery = exchange.swap("USDC", USDC, "SOL", SOL)
    exchange.set_price(SOL, USDC, keeps=9 * SOL // 10)
    assert await world.refusal(delivery) == "output_too_low"


async def test_a_pool_that_takes_more_than_the_amount_is_refused(world, exchange):
    delivery = exchange.swap("USDC", USDC, "GOLD", GOLD)
    exchange.set_price(GOLD, USDC, takes_more=1)
    assert await world.refusal(delivery) == "unexpected_change"


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("bought", ["GOLD", "SOL"])
async def test_a_route_that_pays_only_in_simulation_reverts(world, exchange, bought, trusted):
    world.fund(world.user, GOLD="5")
    world.send(world.wrap(world.user, 2 * SOL), world.keypair)
    wallet = world.wallet(trusted={"mine": str(JUPITER)} if trusted else {})
    with world.losing():
        receipt = await commit(wallet, exchange.swap("USDC", USDC, bought, GOLD))
    exchange.set_price(GOLD, USDC, keeps=GOLD // 200 + 1)
    receipt = await wallet.wait(receipt)
    assert (receipt.status, receipt.detail) == ("reverted", "less than the least would have arrived")
    assert (receipt.fee, world.balance(world.user, "USDC")) == (5000, 1000 * USDC)


async def test_one_swaps_output_cannot_pass_for_anothers(world, exchange):
    wallet, second = world.wallet(), exchange.swap("USDC", USDC, "GOLD", GOLD)
    with world.losing():
        first = await commit(wallet, exchange.swap("USDC", USDC, "GOLD", GOLD))
        for later in second, world.trade("USDC", USDC, "GOLD", GOLD):
            with pytest.raises(RemitError, match="has not landed yet"):
                await commit(wallet, later)
    await wallet.wait(first)
    assert (await commit(wallet, second)).status == "confirmed"


async def test_a_trusted_program_is_judged_by_simulation_and_said_to_be(world, exchange):
    def through_relay(*steps):
        tx = world.tx([*map(exchange.relayed, [world.pay(world.user, thief, USDC, "USDC"), *steps])])
        return deliver(world.transfer_intent("USDC", USDC, thief), tx=tx)

    thief = world.thief.pubkey()
    world.fund(world.user, GOLD="1")
    own_mint = world.mint("GOLD")
    with world.net.svm() as svm:
        mint = svm.get_account(own_mint)
        data = mint.data[:4] + bytes(world.user) + mint.data[36:]
        svm.set_account(own_mint, Account(mint.lamports, data, mint.owner))
    minting = w(own_mint), w(world.ata(thief, "GOLD")), r(world.user, True)
    assert await world.refusal(through_relay()) == "unknown_target"

    wallet = world.wallet(trusted={"relay": str(exchange.relay)})
    for steps in (
        [world.approve("USDC")],
        [world.set_authority("USDC", 2)],
        [world.set_authority("GOLD", 3)],
        [world.assign()],
        [pay_sol(world.user, thief, 1)],
        [pay_sol(world.user, world.ata(world.user, "GOLD"), SOL)],
        [world.pay(world.user, thief, 1, "GOLD")],
        [world.pay(world.user, thief, 1, "USDC")],
        [world.open(world.friend, "USDC")],
        [world.open(world.user, "SOL"), world.approve("SOL")],
        [world.token("GOLD", struct.pack("<BQ", 7, 1), *minting)],
    ):
        assert await world.refusal(through_relay(*steps)) == "unexpected_change"
    assert "relay is trusted by name" in (await wallet.check(through_relay())).preview
    assert (await commit(wallet, through_relay())).received == USDC


@pytest.mark.parametrize("bought", ["GOLD", "SOL"])
async def test_a_trusted_programs_swap_is_refused_with_a_message_since_it_takes_no_guard(
    world, exchange, bought
):
    world.wallet(trusted={"mine": str(JUPITER)})
    assert (await world.inspect(exchange.swap("USDC", USDC, bought, GOLD))).ok
    tx = world.tx(exchange.steps("USDC", USDC, bought, GOLD), signers=[])
    fixed = deliver(world.swap_intent("USDC", USDC, bought), amount_out=GOLD, tx=tx)
    assert await world.refusal(fixed) == "undecodable"


@pytest.mark.parametrize("bought", ["GOLD", "SOL"])
async def test_a_trusted_programs_swap_is_refused_if_it_pays_where_the_guard_cannot_look(
    world, exchange, bought
):
    """Into another token account of the wallet's, or as plain SOL."""
    other = world.new_key().pubkey()
    world.fund(world.user, GOLD="1")
    with world.net.svm() as svm:
        svm.set_account(other, svm.get_account(world.ata(world.user, "GOLD")))
    route = exchange.route("USDC", USDC, "GOLD", GOLD)
    keys = [w(other) if key.pubkey == world.ata(world.user, "GOLD") else key for key in route.accounts]
    exchange.set_price(GOLD, USDC)
    world.wallet(trusted={"mine": str(JUPITER)})
    tx = world.tx([Instruction(JUPITER, route.data, keys)])
    verdict = await world.inspect(deliver(world.swap_intent("USDC", USDC, bought), amount_out=GOLD, tx=tx))
    assert verdict.reasons[0].code == "undecodable" and "must deliver to" in verdict.reasons[0].message
