"""What the preview says about a recipient, and contacts in the policy."""

import pytest

from remit import ConfigError, Policy, Wallet
from remit.actions import Desk, send_intent
from remit.chains.evm import EvmKey
from remit.chains.rpc import Rpc
from remit.chains.solana import SolanaKey
from remit.devnet import Playground
from remit.sdk import Client

BOB, CAROL, DAVE, FRESH, HOLDER = (EvmKey(letter * 32).address for letter in (b"b", b"c", b"d", b"f", b"h"))
SAL, SOL_FRESH, SOL_HOLDER = (SolanaKey(letter * 32).address for letter in (b"s", b"f", b"h"))
LIMITS = {symbol: {"per_day": "1000"} for symbol in ("ETH", "SOL", "USDC")}
UNUSED = "no sign of use"


def forged(address):
    return (address[:6] + "0" * 32 + address[-4:]).lower()


@pytest.fixture(scope="module")
def devnet(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("chains")) as playground:
        for address in (CAROL, forged(CAROL), forged(DAVE), forged(playground.evm_key.address)):
            playground.evm.fund(address, ETH="1")
        playground.evm.fund(HOLDER, USDC="1")
        playground.solana.fund(SAL, SOL="1")
        playground.solana.fund(SOL_HOLDER, USDC="1")
        yield playground


def wallet_on(devnet, recipients=("BOB", DAVE), **contacts):
    return Wallet(
        [devnet.evm.chain, devnet.solana.chain],
        [devnet.evm_key, devnet.solana_key],
        Policy(limits=LIMITS, recipients=recipients),
        store=":memory:",
        contacts={"bob": BOB, "carol": CAROL, "sal": SAL} | contacts,
    )


async def verdict_on(devnet, to, token="USDC", wallet=None):
    async with wallet or wallet_on(devnet) as wallet, Client(devnet.hub_url) as client:
        return await wallet.check(await client.submit(send_intent(wallet, "1", token, to)))


async def test_a_contact_is_named_in_the_preview_and_paid_unasked_only_if_listed(devnet):
    listed, unlisted = await verdict_on(devnet, BOB.lower()), await verdict_on(devnet, "carol")
    assert (listed.ok, f"Recipient: bob, {BOB.lower()}" in listed.preview) == (True, True)
    assert (unlisted.needs_approval, f"Recipient: carol, {CAROL}" in unlisted.preview) == (True, True)
    assert [reason.code for reason in unlisted.reasons] == ["recipient_not_listed"]


async def test_a_contact_is_listed_only_on_the_chains_where_it_has_that_address(devnet):
    wallet = wallet_on(devnet, ["safe"], safe={"evm": CAROL})
    twin = devnet.evm.chain.model_copy(update={"id": "eip155:7", "name": "twin"})
    order = (await verdict_on(devnet, "safe", wallet=wallet)).order
    for chain, codes in ((devnet.evm.chain, []), (twin, ["recipient_not_listed"])):
        assert [reason.code for reason in wallet.policy.uncovered(chain, order, {}, wallet.contacts)] == codes


def test_the_policy_cannot_list_a_name_that_is_no_contact(devnet):
    with pytest.raises(ConfigError, match="names bobb, which is neither a contact nor an address"):
        wallet_on(devnet, ["bobb"])


@pytest.mark.parametrize(
    ("to", "token", "warning"),
    [
        *((to, "USDC", None) for to in ("carol", HOLDER, "sal", SOL_HOLDER)),
        *((to, token, UNUSED) for to, token in ((FRESH, "ETH"), (FRESH, "USDC"), (SOL_FRESH, "SOL"))),
        (SOL_FRESH, "USDC", UNUSED),
        (forged(CAROL), "ETH", f"looks like the contact carol, {CAROL}, but is another address"),
        (forged(DAVE), "ETH", f"looks like a listed recipient, {DAVE}"),
    ],
)
async def test_the_preview_warns_of_an_unused_or_look_alike_address(devnet, to, token, warning):
    verdict = await verdict_on(devnet, to, token)
    warnings = [line.text for line in verdict.lines if line.label == "Warning"]
    assert verdict.needs_approval
    assert [warning in text for text in warnings] == ([True] if warning else [])


async def test_the_preview_warns_of_an_address_like_the_wallets_own(devnet):
    assert "looks like this wallet" in (await verdict_on(devnet, forged(devnet.evm_key.address))).preview


async def test_only_an_unlisted_recipient_costs_a_round_trip(devnet, monkeypatch):
    asked, batch = [], Rpc.batch

    async def watched(rpc, *calls):
        asked.extend(params[0] for method, params in calls if method == "eth_getCode")
        return await batch(rpc, *calls)

    monkeypatch.setattr(Rpc, "batch", watched)
    for to in ("bob", DAVE, devnet.evm_key.address, FRESH):
        await verdict_on(devnet, to)
    assert asked == [FRESH]


async def test_remit_toml_lists_a_contact(devnet):
    text = devnet.config_path.read_text().replace("[policy]\n", '[policy]\nrecipients = ["bob"]\n')
    (path := devnet.home / "with-contacts.toml").write_text(f'{text}\n[contacts]\nbob = "{BOB}"\n')
    async with Desk.from_config(path) as desk:
        assert (await desk.run(send_intent(desk.wallet, "2", "USDC", "bob"))).status == "confirmed"
