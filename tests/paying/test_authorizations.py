"""An EIP-3009 authorization is a payment like any other, and the token is its judge."""

import pytest

from remit.chains.evm import EvmKey
from remit.chains.evm.abi import Function, unhex
from remit.chains.evm.authorizations import Authorization, domain_of
from remit.chains.rpc import Rpc
from remit.protocol import ConfigError, RemitError
from remit.wallet import kinds
from remit.wallet.authorizing import authorize, payload_of
from tests.payments import signers
from tests.payments.kit import Account


class Tip(kinds.AuthorizedKind):
    name = verb = "tip"


@pytest.fixture(autouse=True)
def _tips(monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", (*kinds.KINDS, Tip()))


async def tip(owner, desk, usdc=5, key="k", **options):
    terms = {"chain": "evm", "token": "USDC", "amount": usdc * 10**6, "payee": owner.friend}
    return await authorize(desk.wallet, Tip(), key=key, **terms | options)


def collect(owner, payment):
    data = Authorization.from_dict(payload_of(payment)).calldata()
    return owner.sign_elsewhere(owner.nonce(), owner.evm.chain.token("USDC").address, "0x" + data.hex())


async def test_it_is_signed_once_and_pending_until_the_token_has_used_it(owner, desk):
    before = (await desk.wallet.budget("evm"))["USDC"]
    payment = await tip(owner, desk, life_s=86_400)
    assert (payment.status, payment.receipt.plan.life_s) == ("pending", 600)
    assert payload_of(await tip(owner, await owner.desk())) == payload_of(payment)
    assert (await desk.wallet.budget("evm"))["USDC"] == before - 5 * 10**6
    assert payload_of(payment)["signature"] not in str((await desk.get("k")).to_dict())
    with pytest.raises(ConfigError, match="another request"):
        await tip(owner, desk, usdc=6)
    with pytest.raises(RemitError, match="can still tell"):
        await desk.resolve("k", happened=False, by="me")

    sent = collect(owner, payment)
    (run,) = await desk.settle()
    assert (run.status, run.receipt.action.hash, owner.usdc(owner.friend)) == ("confirmed", sent, 5)


async def test_it_ends_only_when_a_final_block_is_past_its_end(owner, desk, skip_ahead):
    before = await desk.wallet.budget("evm")
    first = payload_of(await tip(owner, desk, life_s=60))
    assert (await desk.cancel("k", by="me")).status == "pending"
    assert payload_of(await tip(owner, desk, life_s=60)) is None
    skip_ahead(120)
    assert (await desk.resume("k", wait_s=0)).status == "pending"
    owner.evm.mine()
    assert (await desk.resume("k", wait_s=0)).status == "cancelled"
    assert await desk.wallet.budget("evm") == before
    assert (await desk.retry("k", by="me", wait_s=0)).status == "pending"
    assert payload_of(await tip(owner, desk, life_s=60)) not in (None, first)


async def test_one_that_another_wallet_cancels_is_not_taken_for_paid(owner, desk):
    given, usdc = Authorization.from_dict(payload_of(await tip(owner, desk))), owner.evm.chain.token("USDC")
    fields = [{"name": "authorizer", "type": "address"}, {"name": "nonce", "type": "bytes32"}]
    domain, values = (
        domain_of(owner.evm.chain.number, usdc),
        {"authorizer": given.payer, "nonce": given.nonce},
    )
    signed = Account.sign_typed_data(owner.secret, domain, {"CancelAuthorization": fields}, values)
    cancel = Function("cancelAuthorization", "address", "bytes32", "bytes")
    data = cancel.encode(given.payer, unhex(given.nonce), signed.signature)
    owner.sign_elsewhere(0, usdc.address, "0x" + data.hex())
    (run,) = await desk.settle()
    assert (run.status, run.can_retry) == ("cancelled", True)


async def test_many_take_few_round_trips_and_a_node_without_logs_still_ends_them(owner, desk, monkeypatch):
    for key in "abcde":
        collect(owner, await tip(owner, desk, key=key))
    trips, batch = [], Rpc.batch

    async def without_logs(rpc, *calls):
        trips.append(calls)
        return await batch(rpc, *((name.replace("getLogs", "refused"), params) for name, params in calls))

    monkeypatch.setattr(Rpc, "batch", without_logs)
    runs = await desk.settle()
    assert [run.status for run in runs] == ["confirmed"] * 5 and len(trips) <= 4
    assert "not by which transaction" in runs[0].outcome


async def test_an_open_authorization_is_owed_and_a_used_one_is_not_owed_twice(owner, desk):
    payment = await tip(owner, desk, usdc=600)
    assert (await tip(owner, desk, usdc=500, key="b")).problem.code == "insufficient_funds"
    assert (await owner.send(desk, "500")).problem.code == "insufficient_funds"
    collect(owner, payment)
    assert (await tip(owner, desk, usdc=400, key="c")).status == "pending"


async def test_what_the_policy_does_not_cover_waits_for_a_person(owner, desk):
    payment = await tip(owner, desk, payee=owner.stranger)
    assert (payment.status, payload_of(payment)) == ("waiting", None)
    assert (await desk.approve(payment.request.id, by="me", wait_s=0)).status == "pending"
    with pytest.raises(ConfigError, match="only the wallet itself"):
        await desk.run(payment.intent, key="other")


@pytest.mark.parametrize("code", ["unsupported", "bad_signer", "wrong_domain", "wrong_token", "frozen"])
async def test_nothing_is_stored_that_should_not_or_could_not_be_used(owner, monkeypatch, code):
    if code == "unsupported":
        monkeypatch.delattr(signers.Steered, "sign_typed_data")
    elif code == "bad_signer":
        monkeypatch.setattr(signers.Steered, "sign_typed_data", EvmKey.generate().sign_typed_data)
    elif code == "wrong_domain":
        owner.settings["chains"]["evm"]["tokens"]["USDC"]["eip3009"]["name"] = "USDC"
        owner.configure()
    desk = await owner.desk()
    if code == "frozen":
        owner.before_signing(lambda: desk.wallet.control.freeze(by="me"))
    payment = await tip(owner, desk, token="WETH" if code == "wrong_token" else "USDC")
    assert (payment.problem.code, payment.receipt) == (code, None)
