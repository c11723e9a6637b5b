"""Keys, chain settings and presets."""

import json
import stat
import subprocess
import tomllib

import pytest
import tomlkit
from pydantic import ValidationError

from remit.chains.evm import PRESETS, EvmChain, EvmKey
from remit.chains.evm.config import Router
from remit.protocol import ConfigError
from tests.evm.worlds import HERE, Account, npm_file
from tests.support.servers import program

RPC = "http://127.0.0.1:1"
UNIVERSAL = PRESETS["base"]["routers"]["uniswap-universal"]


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
    written = tomlkit.dumps(chain.model_dump(mode="json", exclude_none=True))
    assert EvmChain(**tomllib.loads(written)) == EvmChain(**chain.model_dump(mode="json")) == chain


def test_presets_agree_with_uniswaps_published_lists():
    listed = json.loads(
        npm_file("@uniswap/default-token-list/build/uniswap-default.tokenlist.json").read_text()
    )
    tokens = {(t["chainId"], t["symbol"], t["address"], t["decimals"]) for t in listed["tokens"]}
    chains = [EvmChain(**preset, rpc=RPC) for preset in PRESETS.values()]
    script = f"""const sdk = require("@uniswap/sdk-core");
        const universal = require("@uniswap/universal-router-sdk");
        console.log(JSON.stringify({[chain.number for chain in chains]}.map(n => [
            sdk.V2_ROUTER_ADDRESSES[n], sdk.SWAP_ROUTER_02_ADDRESSES(n),
            universal.UNIVERSAL_ROUTER_ADDRESS("2.0", n), sdk.WETH9[n].address,
            sdk.V2_FACTORY_ADDRESSES[n], sdk.CHAIN_TO_ADDRESSES_MAP[n].v4QuoterAddress,
            require("@uniswap/permit2-sdk").permit2Address(n)])))"""
    published = json.loads(subprocess.check_output([program("node"), "-e", script], cwd=HERE).lower())

    for chain, addresses in zip(chains, published, strict=True):
        universal = chain.routers["uniswap-universal"]
        ours = [*(router.address for router in chain.routers.values()), chain.wrapped_native]
        ours += [universal.v2_factory, universal.v4_quoter, universal.permit2_address]
        assert [address.lower() for address in ours] == addresses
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
        ({"routers": {"mine": UNIVERSAL | {"version": None}}}, "needs `version`"),
        ({"routers": {"mine": UNIVERSAL | {"version": "2.1"}}}, "version"),
        ({"routers": {"mine": UNIVERSAL | {"kind": "uniswap-v3"}}}, "`version` is a setting of"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(ValidationError, match=message):
        EvmChain(**PRESETS["base"] | changes, rpc=RPC)


@pytest.mark.parametrize(
    ("typed", "read"), [(2.0, "2.0"), ("2.0.0", "2.0"), ("v2.1.1", "2.1.1"), (2.2, "2.2.0")]
)
def test_a_routers_version_is_read_as_people_type_it(typed, read):
    assert Router(**UNIVERSAL | {"version": typed}).version == read
