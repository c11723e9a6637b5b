"""Keys, chain settings and presets."""

import json
import stat
import subprocess
import tomllib

import pytest
import tomli_w
from pydantic import ValidationError

from remit.chains.evm import PRESETS, EvmChain, EvmKey
from remit.protocol import ConfigError
from tests.evm.worlds import HERE, Account, npm_file
from tests.support.servers import program

RPC = "http://127.0.0.1:1"


def test_a_keystore_is_standard_private_and_never_overwritten(tmp_path):
    key, path = EvmKey(b"k" * 32), tmp_path / "keys" / "evm.json"
    key.save(path, "pässword")

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert json.loads(path.read_text())["crypto"]["kdfparams"]["n"] == 2**18
    assert Account.decrypt(path.read_text(), "pässword") == b"k" * 32
    with pytest.raises(ConfigError, match="never overwritten"):
        EvmKey.generate().save(path, "", weak=True)
    assert repr(key) == f"EvmKey({Account.from_key(b'k' * 32).address})"


def test_loading_says_what_is_wrong(tmp_path):
    key, path = EvmKey.generate(), tmp_path / "evm.json"
    with pytest.raises(ConfigError, match="cannot read"):
        EvmKey.load(path, "right")
    key.save(path, "right", weak=True)
    assert EvmKey.load(path, "right").address == key.address
    with pytest.raises(ConfigError, match="password does not open"):
        EvmKey.load(path, "wrong")
    for rubbish in ("", "[]", '{"version": 3}', "[" * 100_000):
        path.write_text(rubbish)
        with pytest.raises(ConfigError, match="not an Ethereum keystore"):
            EvmKey.load(path, "right")


@pytest.mark.parametrize("secret", [b"", bytes(32), b"\xff" * 32, "11" * 32])
def test_what_is_no_private_key_is_refused_without_being_shown(secret):
    with pytest.raises(ConfigError, match=r"^an Ethereum private key is 32 bytes"):
        EvmKey(secret)


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_needs_only_a_url_and_survives_toml(name):
    chain = EvmChain(**PRESETS[name], rpc=RPC)
    written = tomli_w.dumps(chain.model_dump(mode="json", exclude_none=True))
    assert EvmChain(**tomllib.loads(written)) == EvmChain(**chain.model_dump(mode="json")) == chain


def test_presets_agree_with_uniswaps_published_lists():
    listed = json.loads(
        npm_file("@uniswap/default-token-list/build/uniswap-default.tokenlist.json").read_text()
    )
    tokens = {(t["chainId"], t["symbol"], t["address"], t["decimals"]) for t in listed["tokens"]}
    chains = [EvmChain(**preset, rpc=RPC) for preset in PRESETS.values()]
    script = f"""const sdk = require("@uniswap/sdk-core"); console.log(JSON.stringify(
        {[chain.number for chain in chains]}.map(n =>
            [sdk.V2_ROUTER_ADDRESSES[n], sdk.SWAP_ROUTER_02_ADDRESSES(n), sdk.WETH9[n].address])))"""
    published = json.loads(subprocess.check_output([program("node"), "-e", script], cwd=HERE).lower())

    for chain, addresses in zip(chains, published, strict=True):
        assert [
            a.lower() for a in (*(r.address for r in chain.routers.values()), chain.wrapped_native)
        ] == addresses
        unlisted = [
            t.symbol for t in chain.tokens if (chain.number, t.symbol, t.address, t.decimals) not in tokens
        ]
        assert unlisted == (["USDC"] if chain.name == "sepolia" else [])  # That one is on Circle's list only.


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": "solana:mainnet"}, "id"),
        ({"finality": 0}, "finality"),
        ({"max_network_fee": "lots"}, "max_network_fee"),
        ({"rollups": "arbitrum"}, "rollups"),
        ({"trusted": {"weth": PRESETS["base"]["wrapped_native"]}}, "stands twice"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(ValidationError, match=message):
        EvmChain(**PRESETS["base"] | changes, rpc=RPC)
