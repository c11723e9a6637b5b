"""Contacts, and recipients as people type them."""

import pytest

from remit import ConfigError, ProtocolError, Wallet
from remit.actions import send_intent
from remit.chains import evm, solana
from remit.wallet.contacts import looks_like

BOB, SAFE = evm.EvmKey(b"b" * 32).address, evm.EvmKey(b"s" * 32).address
SAL = solana.SolanaKey(b"s" * 32).address
CONTACTS = {"Bob": BOB, "sal": SAL, "team safe": {"Arbitrum": SAFE}, "zoë.eth": {"base": BOB, "solana": SAL}}


def wallet_on(names="base arbitrum solana", default_chain="base", contacts=CONTACTS):
    chains = [
        (solana.SolanaChain if name == "solana" else evm.EvmChain)(
            **{**evm.PRESETS, **solana.PRESETS}[name], rpc="http://127.0.0.1:1"
        )
        for name in names.split()
    ]
    keys = [evm.EvmKey(b"k" * 32), solana.SolanaKey(b"k" * 32)]
    return Wallet(chains, keys, store=":memory:", default_chain=default_chain, contacts=contacts)


def read(typed, wallet=None, token="USDC", **options):
    wallet = wallet or wallet_on()
    intent = send_intent(wallet, "1", token, typed, **options)
    return wallet.account(intent.user.chain).chain.name, intent.data.to


@pytest.mark.parametrize(
    ("typed", "chain", "address"),
    [
        *((typed, "base", BOB) for typed in ("bob", " BOB\n", "b\u200bob", "zoe\u0308.eth", BOB, BOB[2:])),
        *(
            (typed, "base", BOB)
            for typed in (f"0X{BOB[2:]}", f"\u202a{BOB}\u202c\u00a0", f"<{BOB}>", f"{BOB}.")
        ),
        *((typed, "base", BOB) for typed in (f"{BOB[:22]} {BOB[22:]}", f"ethereum:{BOB}", f"base:{BOB}")),
        *((f"{prefix}:{BOB}", "arbitrum", BOB) for prefix in ("arb1", "Arbitrum", "eip155:42161")),
        (f"ethereum:pay-{BOB}@42161", "arbitrum", BOB),
        ("Team\u00a0Safe", "arbitrum", SAFE),
        *((typed, "solana", SAL) for typed in ("sal", SAL, f"\ufeff{SAL} ", f"solana:{SAL}")),
        (f"{solana.PRESETS['solana']['id']}:{SAL}", "solana", SAL),
    ],
)
def test_a_recipient_is_read_where_it_is_unambiguous(typed, chain, address):
    assert read(typed) == (chain, address)


def test_the_token_or_the_named_chain_picks_among_a_contacts_addresses():
    assert read("zoë.eth", token="SOL") == read("zoë.eth", chain="solana") == ("solana", SAL)
    assert read("bob", chain="arbitrum") == ("arbitrum", BOB)


@pytest.mark.parametrize(
    ("typed", "chain", "why"),
    [
        ("bobb", None, "^bobb is neither a contact nor an address; give the address, or add it to "),
        ("b\u043eb", None, "neither a contact nor an address"),
        ("\x1b[2J", None, r"^\\x1b\[2J is neither"),
        ("payee.eth", None, "names are not looked up"),
        (" ", None, "is missing"),
        (f"eth:{BOB}", None, "marked for the chain eth, not for base or arbitrum"),
        (f"ethereum:{BOB}@1", None, "marked for the chain eip155:1"),
        (f"arb1:{BOB}", "base", "marked for the chain arb1, not for base;"),
        (f"solana:{BOB}", None, "marked for the chain solana"),
        (f"base:{BOB}@1", None, "not understood"),
        (f"ethereum:{SAFE}/transfer?address={BOB}&uint256=1", None, "is a link"),
        (f"solana:{SAL}?amount=1", None, "is a link"),
        (f"{BOB[:6]}…{BOB[-4:]}", None, "not a whole Ethereum address"),
        (BOB[2:].swapcase(), None, "checksum"),
        (SAL[:-4], None, "neither a contact nor an address"),
        ("0x" + "ab" * 32, None, "^the recipient is as long as a private key or a transaction's id, not an"),
        (SAL, "base", "a Solana address, which cannot be paid on base"),
        ("team safe", "base", "has no address on base"),
    ],
)
def test_any_other_recipient_gets_a_message_about_the_recipient(typed, chain, why):
    with pytest.raises(ProtocolError, match=why) as caught:
        read(typed, token="ETH", chain=chain)
    assert caught.value.field == "data.to"


def test_a_prefix_for_ethereum_is_never_paid_on_the_default_chain():
    wallet = wallet_on("base ethereum", contacts={})
    assert (
        read(f"eth:{BOB}", wallet) == read(f"ethereum:{BOB}", wallet, chain="ethereum") == ("ethereum", BOB)
    )
    assert read(f"ethereum:{BOB}", wallet, chain="base") == ("base", BOB)
    with pytest.raises(ProtocolError, match="say which chain"):
        read(f"ethereum:{BOB}", wallet)


@pytest.mark.parametrize(
    ("contacts", "why"),
    [
        ({"bob": BOB[:-1]}, r"contacts\.bob: should be an Ethereum address"),
        ({"bob": BOB[2:]}, r"contacts\.bob: should be an Ethereum address"),
        ({"bob": BOB.swapcase().replace("X", "x")}, "checksum"),
        ({"bob": {"bsae": BOB}}, "bsae, which is not a configured chain"),
        ({"bob": {"base": SAL}}, "should be an Ethereum address"),
        ({"bob": BOB, "BOB": SAFE}, "named twice"),
        ({BOB: SAFE}, "a name is"),
        ({SAL: SAL}, "a name is"),
    ],
)
def test_a_mistake_in_the_contacts_is_named(contacts, why):
    with pytest.raises(ConfigError, match=why):
        wallet_on(contacts=contacts)


def test_an_address_looks_like_another_if_it_shares_its_ends():
    assert looks_like(BOB[:6] + "0" * 32 + BOB[-4:], BOB)
    assert looks_like("0x0" + BOB[3:].lower(), BOB)
    assert looks_like(SAL[:4] + "z" * 40, SAL) and looks_like(SAL.lower(), SAL)
    assert not any(looks_like(other, BOB) for other in (BOB, BOB.lower(), SAFE, SAL))


def test_an_edit_does_not_disturb_a_reader_who_is_halfway_through():
    """A batch is judged in a thread, while the console may edit a contact."""
    wallet = wallet_on()
    names = iter(wallet.contacts.on(wallet.chains[0]))
    assert next(names) == "Bob"
    wallet.contacts.add("carol", SAFE)
    assert [*names] == ["zoë.eth"]
    names = iter(wallet.contacts.on(wallet.chains[0]))
    wallet.contacts.remove("bob")
    assert [*names] == ["Bob", "zoë.eth", "carol"]
    assert [*wallet.contacts.on(wallet.chains[0])] == ["zoë.eth", "carol"]
