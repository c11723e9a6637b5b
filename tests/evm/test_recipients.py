"""Addresses at which funds are known to be lost."""

import pytest

from remit.chains.evm import PRESETS, EvmChain, EvmKey
from remit.wallet import Refused
from remit.wallet.evm import EvmDriver

OWN = "0x" + "12" * 20
CHAIN = EvmChain(
    **PRESETS["base"] | {"routers": {"otc": {"kind": "otc", "address": OWN, "quoter": "0x" + "34" * 20}}},
    rpc="http://127.0.0.1:1",
    trusted={"vault": "0x" + "56" * 20},
)


@pytest.mark.parametrize(
    ("address", "what"),
    [
        ("0x" + "00" * 20, "the zero address"),
        ("0x000000000000000000000000000000000000dEaD", "a burn address"),
        (f"0x{9:040x}", "precompiles"),
        (f"0x{0xA4B05:040x}", "precompiles"),
        ("0x4200000000000000000000000000000000000010", "the OP Stack"),
        ("0x000F3df6D732807Ef1319fB7B8bB8522d0Beac02", "a system contract"),
        ("0xEeeeeEeeeEeEeeEeEeEeeEEEeeeeEeeeeeeeEEeE", "a placeholder"),
        ("0x000000000022D473030F116dDEE9F6B43aC78BA3", "Permit2"),
        (CHAIN.token("USDC").address.lower(), "the token USDC"),
        (OWN, "the router otc"),
        ("0x" + "34" * 20, "the quoter of otc"),
        (PRESETS["ethereum"]["tokens"]["USDT"]["address"], "the token USDT on ethereum"),
    ],
)
def test_an_address_where_funds_are_lost_is_refused_and_named(address, what):
    with pytest.raises(Refused, match=what) as refused:
        EvmDriver(CHAIN, EvmKey.generate()).check_recipient(address)
    assert refused.value.code == "wrong_recipient"


def test_other_addresses_pass():
    key = EvmKey.generate()
    for address in (key.address, CHAIN.trusted["vault"], "0x" + "00" * 6 + "ab" * 14, "0x42" + "ab" * 19):
        assert EvmDriver(CHAIN, key).check_recipient(address) is None
