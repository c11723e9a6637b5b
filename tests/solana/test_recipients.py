import pytest
from solders.pubkey import Pubkey

from remit.chains.solana import SolanaChain
from remit.chains.solana.presets import PRESETS
from remit.wallet import Refused
from remit.wallet.solana.recipients import _ON_EVERY_CLUSTER, check_recipient
from tests.solana.kit import SOL

MINT, ROUTER, VAULT, PERSON = (str(Pubkey(bytes([n]) * 32)) for n in (1, 2, 3, 4))
CHAIN = SolanaChain(
    **PRESETS["solana-devnet"] | {"tokens": {"GOLD": {"address": MINT, "decimals": 6}}},
    rpc="http://127.0.0.1:1",
    programs={"mine": {"kind": "jupiter", "address": ROUTER}},
    trusted={"vault": VAULT},
)
LOST = {
    MINT: "the mint of GOLD",
    ROUTER: "the program mine",
    VAULT: "the program vault",
    "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v": "the mint of USDC on solana",
    "So11111111111111111111111111111111111111112": "wrapped SOL",
    "11111111111111111111111111111111": "a standard program",
    "Stake11111111111111111111111111111111111111": "a standard program",
    "SysvarC1ock11111111111111111111111111111111": "a system variable",
    "1nc1nerator11111111111111111111111111111111": "the incinerator",
}


@pytest.mark.parametrize("address", LOST)
def test_an_address_where_funds_are_lost_is_refused_without_a_node(address):
    with pytest.raises(Refused, match=LOST[address]) as refusal:
        check_recipient(CHAIN, address)
    assert refusal.value.code == "wrong_recipient"


def test_an_ordinary_address_passes_and_every_known_one_is_well_formed():
    check_recipient(CHAIN, PERSON)
    assert all(str(Pubkey.from_string(address)) == address for address in _ON_EVERY_CLUSTER)


async def test_the_decoder_refuses_a_send_to_the_incinerator(world):
    incinerator = Pubkey.from_string("1nc1nerator11111111111111111111111111111111")
    assert await world.refusal(world.transfer("SOL", SOL, to=incinerator)) == "wrong_recipient"
