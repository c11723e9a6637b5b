"""What the wallet accepts and refuses in transfers and in swaps with a market maker."""

import base64
import struct
from types import SimpleNamespace

import pytest
from solders.account import Account
from solders.compute_budget import set_compute_unit_limit, set_compute_unit_price
from solders.hash import Hash
from solders.instruction import Instruction
from solders.keypair import Keypair
from solders.message import MessageV1, to_bytes_versioned
from solders.pubkey import Pubkey
from solders.system_program import advance_nonce_account

from remit.chains.rpc import RpcUnavailable
from remit.wallet import Refused
from tests.solana.kit import RENT, SOL, TOKEN_2022, USDC, commit, memo, pay_sol, r, w
from tests.support.deals import deliver
from tests.support.faults import FaultyProxy, Http

GOLD = 10**9


async def test_a_missing_token_account_is_opened_once_and_its_rent_shown_apart(world):
    wallet, first, second = world.wallet(), world.transfer("USDC", 5 * USDC), world.transfer("USDC", 5 * USDC)
    verdict = await wallet.check(first)
    assert (verdict.plan.rent, verdict.plan.network_fee) == (RENT, 5000)
    assert [(c.account, c.token.symbol, c.delta) for c in verdict.changes] == [
        (str(world.user), "USDC", -5 * USDC),
        (str(world.friend), "USDC", 5 * USDC),
    ]
    assert "Leaves: 5 USDC" in verdict.preview and "Account rent: 0.00203928 SOL" in verdict.preview
    assert [(await commit(wallet, each)).plan.rent for each in (first, second)] == [RENT, 0]
    assert world.balance(world.friend, "USDC") == 10 * USDC
    assert world.balance(world.user, "SOL") == 10 * SOL - RENT - 10_000


async def test_a_token_2022_mint_has_its_fee_counted_and_its_delegate_reported(world, net):
    net.add_token("FEE", decimals=6, transfer_fee_bps=100, permanent_delegate=str(world.thief.pubkey()))
    world.fund(world.user, FEE="500")
    assert world.program("FEE") == TOKEN_2022
    wallet, delivery = world.wallet(), world.transfer("FEE", 100 * USDC)
    preview = (await wallet.check(delivery)).preview
    assert "Arrives: at least 99 FEE" in preview and "transfer fee, 1 FEE" in preview
    assert f"permanent delegate, {world.thief.pubkey()}" in preview
    assert (await commit(wallet, delivery)).received == world.balance(world.friend, "FEE") == 99 * USDC


async def test_a_transfer_fee_counts_against_a_swaps_minimum(world, net):
    net.add_token("FEE", decimals=6, transfer_fee_bps=100)
    world.fund(world.maker.pubkey(), FEE="500")
    assert await world.refusal(world.trade("USDC", USDC, "FEE", 100 * USDC)) == "minimum_too_low"


async def test_a_fee_that_starts_next_epoch_is_allowed_for(world, net):
    net.add_token("FEE", decimals=6, transfer_fee_bps=100)
    world.fund(world.user, FEE="500")
    mint, epoch = world.account(world.mint("FEE")), world.rpc("getEpochInfo")["epoch"]
    for starts, least in (epoch + 2, 99 * USDC), (epoch + 1, 97 * USDC):
        data = mint.data[:260] + struct.pack("<QQH", starts, 3 * USDC, 5000)
        with net.svm() as svm:
            svm.set_account(world.mint("FEE"), Account(mint.lamports, data, mint.owner))
        assert (await world.inspect(world.transfer("FEE", 100 * USDC))).plan.least_out == least


async def test_the_program_is_the_mints_own_and_not_the_agents(world, net):
    net.add_token("NEW", decimals=6, token_2022=True)
    real = world.pay(world.user, world.friend, 1, "NEW")
    tx = world.tx([Instruction(world.program("USDC"), real.data, real.accounts)])
    assert await world.refusal(deliver(world.transfer_intent("NEW", 1), tx=tx)) == "wrong_token"


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        (lambda world: world.approve("USDC"), "Approve"),
        (lambda world: world.set_authority("USDC", 2), "SetAuthority"),
        (lambda world: world.close("USDC"), "CloseAccount"),
        (lambda world: world.close("SOL"), "CloseAccount"),
        (lambda world: world.assign(), "Assign"),
        (lambda world: pay_sol(world.user, world.thief.pubkey(), 1), "2 instructions that move funds"),
        (lambda world: world.open(Keypair().pubkey(), "USDC"), "pay to open"),
        (lambda world: world.open(world.user, "GOLD"), "pay to open"),
        (lambda world: memo(b"credit account 7"), "memo"),
    ],
)
async def test_a_correct_transfer_with_anything_more_is_refused(world, extra, named):
    with pytest.raises(Refused, match=named) as refusal:
        await world.wallet().commit(world.transfer("USDC", USDC, extra(world)))
    assert refusal.value.code == "forbidden_call" and world.landed() == []


async def test_an_account_tacked_on_to_a_transfer_justifies_nothing(world):
    opening, payment = world.transfer_steps("USDC", USDC)
    for key, chore in [
        (world.ata(world.friend, "GOLD"), world.open(world.friend, "GOLD")),
        (world.ata(world.user, "SOL"), world.close("SOL")),
    ]:
        tx = world.tx(
            [opening, Instruction(payment.program_id, payment.data, [*payment.accounts, w(key)]), chore]
        )
        assert await world.refusal(deliver(world.transfer_intent("USDC", USDC), tx=tx)) == "forbidden_call"


@pytest.mark.parametrize("symbol", ["SOL", "USDC"])
async def test_a_transfer_on_other_terms_is_refused(world, symbol):
    intent, thief = world.transfer_intent(symbol, 10**7), world.thief.pubkey()
    for code, step in {
        "wrong_amount": world.pay(world.user, world.friend, 10**7 + 1, symbol),
        "wrong_recipient": world.pay(world.user, thief, 10**7, symbol),
        "wrong_token": world.pay(world.user, world.friend, 10**7, "GOLD"),
        "unknown_target": Instruction(thief, b"", []),
    }.items():
        assert await world.refusal(deliver(intent, tx=world.tx([step]))) == code


async def test_a_token_account_or_a_mint_is_no_recipient(world):
    for to in world.ata(world.maker.pubkey(), "USDC"), world.mint("USDC"), TOKEN_2022:
        for symbol in "SOL", "USDC":
            assert await world.refusal(world.transfer(symbol, 10**7, to=to)) == "wrong_recipient"


async def test_an_associated_account_that_has_changed_hands_is_not_paid(world):
    maker = world.maker.pubkey()
    handing = bytes([6, 2, 1]) + bytes(world.thief.pubkey())
    world.send([world.token("USDC", handing, w(world.ata(maker, "USDC")), r(maker, True))], world.maker)
    tx = world.tx([world.pay(world.user, maker, USDC, "USDC")])
    assert await world.refusal(deliver(world.transfer_intent("USDC", USDC, maker), tx=tx)) == "output_too_low"


@pytest.mark.parametrize("symbol", ["SOL", "USDC"])
async def test_a_transfer_to_oneself_costs_only_its_fee(world, symbol):
    receipt = await commit(world.wallet(), world.transfer(symbol, 10**7, to=world.user))
    assert (receipt.status, receipt.received) == ("confirmed", 10**7)
    assert world.balance(world.user, "SOL") == 10 * SOL - 5000


async def test_wrapped_sol_can_be_a_token_of_its_own(world, net):
    wrapped = {"symbol": "WSOL", "address": str(world.mint("SOL")), "decimals": 9}
    net.chain = type(net.chain)(**net.chain.model_dump() | {"tokens": [*net.chain.tokens, wrapped]})
    for key in world.keypair, world.maker:
        world.send(world.wrap(key.pubkey(), 2 * SOL), key)
    receipt = await commit(world.wallet(), world.transfer("WSOL", SOL))
    assert (receipt.received, receipt.plan.rent, world.balance(world.friend, "WSOL")) == (SOL, RENT, SOL)
    assert await world.refusal(world.transfer("WSOL", SOL, world.close("SOL"))) == "forbidden_call"
    assert (await commit(world.wallets[0], world.trade("WSOL", SOL, "SOL", SOL))).received == SOL


async def test_unwrapping_what_the_user_held_is_not_output(world):
    maker = world.maker.pubkey()
    world.send(world.wrap(world.user, 2 * SOL), world.keypair)
    world.send(world.wrap(maker, 2 * SOL), world.maker)

    def swap(yields):
        legs = world.pay(world.user, maker, USDC, "USDC"), world.pay_token(maker, world.user, yields, "SOL")
        return world.trade("USDC", USDC, "SOL", SOL, [*legs, world.close("SOL")])

    assert await world.refusal(swap(SOL // 10)) == "minimum_too_low"
    receipt = await commit(world.wallets[0], swap(SOL))
    assert receipt.received == SOL and "unwraps the 2 SOL" in receipt.plan.warnings[0]


async def test_harmless_instructions_beside_another_message_are_refused(world):
    steps = world.trade_steps("USDC", USDC, "GOLD", GOLD)
    tx = world.tx([*steps, world.approve("USDC")], signers=[world.maker]) | {
        "instructions": world.tx(steps)["instructions"]
    }
    delivery = deliver(world.swap_intent("USDC", USDC, "GOLD"), amount_out=GOLD, tx=tx)
    assert await world.refusal(delivery) == "message_mismatch"


async def test_a_durable_nonce_is_refused(world):
    nonce = advance_nonce_account({"nonce_pubkey": world.friend, "authorized_pubkey": world.maker.pubkey()})
    steps = [nonce, *world.trade_steps("USDC", USDC, "GOLD", GOLD)]
    delivery = world.trade("USDC", USDC, "GOLD", GOLD, steps, blockhash=Hash.new_unique())
    assert await world.refusal(delivery) == "durable_nonce"


async def test_a_message_must_be_whole_signed_recent_and_paid_for_by_the_wallet(world):
    def trade(**options):
        return world.trade("USDC", USDC, "GOLD", GOLD, **options)

    assert (await world.inspect(trade(legacy=True))).ok
    assert await world.refusal(trade(signers=[])) == "bad_signature"
    assert await world.refusal(trade(signers=None)) == "bad_signature"
    assert await world.refusal(trade(payer=world.maker.pubkey())) == "wrong_account"
    assert await world.refusal(trade(blockhash=Hash.new_unique())) == "quote_expired"
    steps = world.trade_steps("USDC", USDC, "GOLD", GOLD)
    tx = world.tx(steps, signers=[world.maker])
    raw, newer = base64.b64decode(tx["message"]), MessageV1.try_compile(world.user, steps, world.blockhash())
    for code, change in [
        ("undecodable", world.signed(raw + b"\0", [world.maker])),
        ("undecodable", world.signed(raw[:-9], [world.maker])),
        ("undecodable", world.signed(b"", [world.maker])),
        ("undecodable", world.signed(to_bytes_versioned(newer), [world.maker])),
        ("bad_signature", {"signatures": world.signed(b"other", [world.maker])["signatures"]}),
    ]:
        delivery = deliver(world.swap_intent("USDC", USDC, "GOLD"), amount_out=GOLD, tx=tx | change)
        assert await world.refusal(delivery) == code


async def test_1232_bytes_are_signed_and_1233_are_not(world):
    def padded(size):
        steps = world.trade_steps("USDC", USDC, "GOLD", GOLD)
        short = base64.b64decode(world.tx([*steps, memo(b"x" * 200)], signers=[])["message"])
        return world.trade("USDC", USDC, "GOLD", GOLD, [*steps, memo(b"x" * (200 + size - 129 - len(short)))])

    with pytest.raises(Refused, match="1233 bytes") as refusal:
        await world.wallet().commit(padded(1233))
    assert refusal.value.code == "too_large"
    receipt = await commit(world.wallets[0], padded(1232))
    assert (receipt.status, len(base64.b64decode(receipt.transactions[0].raw))) == ("confirmed", 1232)


async def test_far_too_much_is_refused_without_asking_a_node(world):
    world.settings["rpc"] = "http://127.0.0.1:1"
    crowd = Instruction(world.friend, b"", [r(Keypair().pubkey()) for _ in range(300)])
    tables = [str(Keypair().pubkey()) for _ in range(17)]
    for delivery in (
        world.transfer("SOL", SOL, memo(bytes(70_000))),
        world.transfer("SOL", SOL, crowd),
        world.transfer("SOL", SOL, tables=tables),
    ):
        assert await world.refusal(delivery) == "too_large"


async def test_a_priority_fee_is_paid_only_up_to_the_cap(world):
    def priced(*budget):
        return world.transfer("SOL", SOL, *budget)

    limit = set_compute_unit_limit(1000)
    assert await world.refusal(priced(set_compute_unit_price(10**13))) == "network_fee_too_high"
    assert await world.refusal(priced(limit, set_compute_unit_price(1_995_000_001))) == "network_fee_too_high"
    assert await world.refusal(priced(limit, limit)) == "undecodable"
    receipt = await commit(world.wallets[0], priced(limit, set_compute_unit_price(1_995_000_000)))
    assert receipt.fee == receipt.plan.network_fee == 2_000_000
    assert world.balance(world.user, "SOL") == 9 * SOL - 2_000_000


async def test_rent_is_capped_and_a_gift_of_it_is_not_counted(world):
    world.wallet(max_rent="0.001")
    assert await world.refusal(world.trade("USDC", USDC, "GOLD", GOLD)) == "network_fee_too_high"
    gift = world.open(world.user, "GOLD", payer=world.maker.pubkey())
    steps = [gift, *world.trade_steps("USDC", USDC, "GOLD", GOLD)]
    assert (await world.inspect(world.trade("USDC", USDC, "GOLD", GOLD, steps))).plan.rent == 0


async def test_a_maker_cannot_deliver_the_users_own_funds(world):
    maker, other = world.maker.pubkey(), Keypair()
    world.fund(other.pubkey(), GOLD="5")
    world.fund(world.user, GOLD="0")
    account = world.ata(other.pubkey(), "GOLD")
    handing = world.token("GOLD", bytes([6, 2, 1]) + bytes(world.user), w(account), r(other.pubkey(), True))
    lending = world.token("GOLD", struct.pack("<BQ", 4, GOLD), w(account), r(maker), r(world.user, True))
    world.send([handing, lending], world.keypair, other)
    keys = w(account), w(world.ata(world.user, "GOLD"))
    for code, authority in ("unexpected_change", maker), ("forbidden_call", world.user):
        delivery = world.token("GOLD", struct.pack("<BQ", 3, GOLD), *keys, r(authority, True))
        steps = [world.pay(world.user, maker, USDC, "USDC"), delivery]
        assert await world.refusal(world.trade("USDC", USDC, "GOLD", GOLD, steps)) == code


async def test_lookup_tables_are_read_from_the_chain(world, net):
    used = [world.mint("USDC"), world.ata(world.user, "USDC"), world.ata(world.maker.pubkey(), "USDC")]
    table, wallet = net.add_lookup_table([*map(str, used)]), world.wallet()
    plain, short = [
        await commit(wallet, world.transfer("USDC", 1, tables=tables)) for tables in ([], [table])
    ]
    assert short.status == "confirmed" and len(short.transactions[0].raw) < len(plain.transactions[0].raw)
    assert await world.refusal(world.transfer("USDC", 1, tables=[str(world.friend)])) == "undecodable"

    delivery = world.trade("USDC", USDC, "GOLD", GOLD, tables=[table])
    assert (await world.inspect(delivery)).ok
    key = Pubkey.from_string(table)
    real = world.account(key)
    for code, data in [
        ("message_mismatch", real.data[:-32] + bytes(world.ata(world.thief.pubkey(), "USDC"))),
        ("undecodable", real.data[:-32]),
        ("undecodable", real.data[:4] + bytes(8) + real.data[12:]),
    ]:
        with net.svm() as svm:
            svm.set_account(key, Account(real.lamports, data, real.owner))
        assert await world.refusal(delivery) == code


async def test_the_cluster_the_node_and_the_mint_must_be_those_of_the_settings(world, net):
    intent, tx = world.transfer_intent("USDC", 1), world.tx(world.transfer_steps("USDC", 1))
    elsewhere = deliver(intent, tx=tx, metadata={"cluster": "mainnet", "estimatedFee": 0})
    assert await world.refusal(elsewhere) == "wrong_chain"

    world.wallet(tokens={"USDC": {"address": intent.data.token, "decimals": 9}})
    assert await world.refusal(deliver(intent, tx=tx)) == "wrong_token"
    with net.svm() as svm:
        svm.set_account(world.mint("USDC"), Account(SOL, b"", world.friend))
    assert await world.refusal(deliver(intent, tx=tx)) == "no_code"

    net.chain = net.chain.model_copy(update={"id": "solana:EtWTRABZaYq6iMfeYKouRu166VU2xqa1"})
    world.wallet()
    assert await world.refusal(world.transfer("SOL", SOL)) == "wrong_chain"


async def test_too_little_money_is_named(world):
    for symbol, amount, words in [
        ("USDC", 1001 * USDC, "holds 1000 USDC, less than 1001 USDC"),
        ("SOL", 10 * SOL, "too little to pay the network fee"),
        ("SOL", 10 * SOL - 6000, "leave this wallet with less SOL"),
        ("SOL", 1, "leave the recipient with less SOL"),
    ]:
        [reason] = (await world.inspect(world.transfer(symbol, amount))).reasons
        assert reason.code == "insufficient_funds" and words in reason.message
    [reason] = (await world.inspect(world.trade("USDC", USDC, "GOLD", 10**6 * GOLD))).reasons
    assert reason.code == "simulation_failed" and "insufficient funds" in reason.message
    assert (await commit(world.wallets[0], world.transfer("SOL", 10 * SOL - 5000))).status == "confirmed"


async def test_a_check_takes_two_round_trips_and_needs_accounts_from_the_simulation(world, net):
    def without_accounts(call, reply):
        if call["method"] == "simulateTransaction":
            reply["result"]["value"]["accounts"] = None

    with FaultyProxy(net.url) as proxy:
        world.wallet(rpc=proxy.url)
        assert (await world.inspect(world.trade("USDC", USDC, "GOLD", GOLD))).ok
        assert [step.when for step in proxy.steps].count("before") == 2
        proxy.rewrite = without_accounts
        assert await world.refusal(world.transfer("SOL", SOL)) == "simulation_unsupported"


async def test_balances_that_move_during_a_check_do_not_mislead_it(world, net):
    def paying(whom, times):
        left = iter(range(times))

        def pay(step):
            if step.when == "before" and "simulateTransaction" in step.methods and next(left, -1) >= 0:
                world.fund(whom, USDC="7")

        return pay

    world.fund(world.friend, USDC="1")
    with FaultyProxy(net.url) as proxy:
        world.wallet(rpc=proxy.url)
        for whom, times in (world.user, 2), (world.friend, 100):
            proxy.fault = paying(whom, times)
            verdict = await world.inspect(world.transfer("USDC", USDC))
            assert [change.delta for change in verdict.changes] == [-USDC, USDC]
        proxy.fault = paying(world.user, 100)
        assert await world.refusal(world.transfer("USDC", USDC)) == "simulation_failed"


async def test_a_transaction_that_the_node_calls_invalid_is_a_refusal(world):
    world.wallet(trusted={"itself": str(world.user)})
    tx = world.tx([Instruction(world.user, b"", [])])
    assert await world.refusal(deliver(world.transfer_intent("SOL", SOL), tx=tx)) == "simulation_failed"


async def test_a_deposit_between_the_calls_of_a_split_batch_does_not_hide_a_shortfall(world, net, exchange):
    delivery, stale = exchange.swap("USDC", USDC, "GOLD", GOLD), {}
    exchange.set_price(GOLD, USDC, takes_more=USDC)

    def read_the_accounts_first(request, forward):
        calls = request if isinstance(request, list) else [request]
        if not stale and any(call["method"] == "simulateTransaction" for call in calls):
            stale.update(forward(calls[-1]))
            world.fund(world.user, USDC="1")
            return Http(200, [*forward(calls[:-1]), stale])
        return Http(200, forward(request))

    with FaultyProxy(net.url, hosted=SimpleNamespace(serve=read_the_accounts_first)) as proxy:
        world.wallet(rpc=proxy.url)
        assert await world.refusal(delivery) == "unexpected_change" and stale


async def test_a_simulation_on_an_older_slot_than_the_state_is_not_believed(world, net):
    def lagging(call, reply):
        if call["method"] == "simulateTransaction":
            reply["result"]["context"]["slot"] = call["params"][1]["minContextSlot"] - 1

    with FaultyProxy(net.url, rewrite=lagging) as proxy, pytest.raises(RpcUnavailable, match="older slot"):
        await world.wallet(rpc=proxy.url).check(world.transfer("SOL", SOL))
