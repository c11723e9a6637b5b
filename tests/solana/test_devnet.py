"""The devnet as any Solana client sees it: solders writes the requests and parses the replies."""

import base64
import json
import sqlite3
from contextlib import closing

import pytest
from solders.account_decoder import UiAccountEncoding
from solders.message import MessageV0
from solders.rpc import config, requests, responses
from solders.rpc.errors import SendTransactionPreflightFailureMessage
from solders.signature import Signature
from solders.transaction import VersionedTransaction
from solders.transaction_status import TransactionErrorFieldless, UiTransactionEncoding

from remit.protocol import ConfigError
from tests.solana.kit import RENT, SOL, USDC, pay_sol


def ask(world, name, *arguments, parser=None):
    request = json.loads(getattr(requests, name)(*arguments).to_json())
    reply = world.post(request["method"], *request.get("params", ()))
    return getattr(responses, f"{parser or name}Resp").from_json(reply)


def signed(world, instructions):
    blockhash = ask(world, "GetLatestBlockhash").value.blockhash
    return VersionedTransaction(
        MessageV0.try_compile(world.user, instructions, [], blockhash), [world.keypair]
    )


def send(world, transaction, **options):
    options = config.RpcSendTransactionConfig(**options)
    return ask(world, "SendVersionedTransaction", transaction, options, parser="SendTransaction")


def test_a_response_is_signed_and_sent_without_the_wallet(world):
    transaction = signed(world, world.transfer("USDC", 3 * USDC).response.to_solders())
    assert ask(world, "GetFeeForMessage", transaction.message).value == 5000
    watching = config.RpcSimulateTransactionAccountsConfig([world.user], UiAccountEncoding.Base64)
    options = config.RpcSimulateTransactionConfig(sig_verify=True, accounts=watching)
    simulation = ask(
        world, "SimulateVersionedTransaction", transaction, options, parser="SimulateTransaction"
    ).value
    assert simulation.err is None and simulation.accounts[0].lamports == 10 * SOL - RENT - 5000

    signature = send(world, transaction).value
    assert ask(world, "GetSignatureStatuses", [signature]).value[0].err is None
    assert ask(world, "GetSignaturesForAddress", world.user).value[0].signature == signature
    for encoding in UiTransactionEncoding.Json, UiTransactionEncoding.Base64:
        options = config.RpcTransactionConfig(encoding, max_supported_transaction_version=0)
        meta = ask(world, "GetTransaction", signature, options).value.transaction.meta
        assert meta.fee == 5000 and "3" in [
            each.ui_token_amount.ui_amount_string for each in meta.post_token_balances
        ]
    assert ask(world, "GetTokenAccountBalance", world.ata(world.friend, "USDC")).value.amount == "3000000"


def test_the_usual_rpc_methods_are_answered(world, net):
    ask(world, "RequestAirdrop", world.friend, SOL)
    assert ask(world, "GetBalance", world.friend).value == SOL
    assert (
        ask(
            world, "GetAccountInfo", world.mint("USDC"), config.RpcAccountInfoConfig(UiAccountEncoding.Base64)
        ).value.data[44]
        == 6
    )
    assert ask(world, "GetMultipleAccounts", [world.user, world.ata(world.user, "GOLD")]).value[1] is None
    assert ask(world, "GetMinimumBalanceForRentExemption", 165).value == RENT
    assert net.chain.id == f"solana:{str(ask(world, 'GetGenesisHash').value)[:32]}"
    assert ask(world, "GetEpochInfo").value.block_height <= ask(world, "GetBlockHeight").value
    assert ask(world, "GetFirstAvailableBlock").value < ask(world, "GetSlot").value
    assert ask(world, "GetHealth").value == "ok" and ask(world, "GetVersion").value.solana_core
    which = config.RpcTokenAccountsFilterMint(world.mint("USDC"))
    options = config.RpcAccountInfoConfig(UiAccountEncoding.JsonParsed)
    [held] = ask(
        world,
        "GetTokenAccountsByOwner",
        world.user,
        which,
        options,
        parser="GetTokenAccountsByOwnerJsonParsed",
    ).value
    assert held.account.data.parsed["info"]["tokenAmount"]["uiAmountString"] == "1000"


def test_a_duplicate_never_runs_twice(world):
    transaction = signed(world, [pay_sol(world.user, world.friend, SOL)])
    send(world, transaction)
    for _ in range(40):
        world.fund(world.thief.pubkey(), SOL="1")
    again = send(world, transaction)
    assert isinstance(again, SendTransactionPreflightFailureMessage)
    assert again.data.err == TransactionErrorFieldless.AlreadyProcessed
    send(world, transaction, skip_preflight=True)
    assert world.balance(world.friend, "SOL") == SOL


def test_a_forged_or_stale_transaction_never_runs(world, net):
    transaction = signed(world, [pay_sol(world.user, world.friend, SOL)])
    forged = VersionedTransaction.populate(transaction.message, [Signature.new_unique()])
    raw = base64.b64encode(bytes(forged)).decode()
    assert json.loads(world.post("sendTransaction", raw, {"encoding": "base64"}))["error"]["code"] == -32003
    send(world, forged, skip_preflight=True)
    assert ask(world, "IsBlockhashValid", transaction.message.recent_blockhash).value
    net.advance(151)
    assert send(world, transaction).data.err == TransactionErrorFieldless.BlockhashNotFound
    send(world, transaction, skip_preflight=True)
    assert world.balance(world.friend, "SOL") == 0


def test_bad_requests_get_errors(world, net):
    for method, *params in [("getBalance",), ("getBalance", "nobody"), ("sendTransaction", "1" * 3000)]:
        assert json.loads(world.post(method, *params))["error"]["code"] == -32602
    for address, amounts in ("0x12", {"SOL": "1"}), (net.maker.address, {"WETH": "1"}):
        with pytest.raises(ConfigError):
            net.fund(address, **amounts)


def test_running_programs_leaves_the_callers_arithmetic_whole(world):
    with closing(sqlite3.connect(":memory:")) as db:
        world.net.fund(str(world.user), USDC="1")
        assert db.execute("SELECT ? < ?", (1.5, 2)).fetchone() == (1,)
