"""What counts against a budget, and which limits apply to a token."""

import pytest
from solders.account import Account
from solders.keypair import Keypair

from remit import ConfigError
from tests.payments.kit import yes
from tests.solana.kit import RENT, SYSTEM, World


async def test_rent_that_only_the_landing_called_for_is_counted(owner, desk):
    solana, friend = owner.market.solana, Keypair().pubkey()
    solana.fund(owner.solana_address, SOL="1", USDC="10")
    solana.fund(str(friend), USDC="0")
    budget = (await desk.wallet.budget("solana"))["SOL"]
    world = World(solana)
    with world.losing():
        await owner.send(desk, to=str(friend), key="k", confirm=yes, wait_s=0)
    with solana.svm() as svm:
        svm.set_account(world.ata(friend, "USDC"), Account(0, b"", SYSTEM))
    run = await desk.resume("k")
    cost = 10**9 - solana.balance(owner.solana_address, "SOL")
    assert (run.status, run.receipt.rent_paid, run.receipt.fee + RENT) == ("confirmed", RENT, cost)
    assert (await desk.wallet.budget("solana"))["SOL"] == budget - cost


async def test_a_chains_limit_leaves_the_limits_that_it_does_not_mention(owner):
    owner.configure(limits={"USDC": {"per_transaction": 100, "ask_above": 50}, "evm:USDC": {"per_day": 400}})
    desk = await owner.desk()
    assert (await owner.send(desk, "400", confirm=yes)).problem.code == "over_transaction_limit"
    assert (await owner.send(desk, "51")).status == "waiting"


async def test_one_mint_under_two_symbols_is_a_settings_error(owner):
    tokens = owner.settings["chains"]["solana"]["tokens"]
    tokens["DOLLAR"] = tokens["USDC"]
    owner.configure()
    with pytest.raises(ConfigError, match="have one address"):
        await owner.desk()
