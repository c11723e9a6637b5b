"""Key files, settings and presets."""

import json

import pytest
from pydantic import ValidationError
from solders.keypair import Keypair

from remit.chains.solana import PRESETS, SolanaChain, SolanaKey
from remit.protocol import ConfigError


async def test_a_key_file_is_the_solana_clis(tmp_path):
    key, path = SolanaKey.generate(), tmp_path / "keys" / "id.json"
    key.save(path)
    pair = Keypair.from_json(path.read_text())
    assert path.stat().st_mode & 0o777 == 0o600
    assert (key.address, await key.sign(b"hi")) == (str(pair.pubkey()), bytes(pair.sign_message(b"hi")))
    assert repr(key) == f"<SolanaKey {key.address}>"
    with pytest.raises(ConfigError, match="never overwritten"):
        SolanaKey.generate().save(path)
    assert SolanaKey.load(path).address == key.address


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_file_is_read_however_an_editor_saved_it(tmp_path, encoding):
    pair = Keypair()
    (tmp_path / "id.json").write_text(pair.to_json() + "\r\n", encoding=encoding)
    assert SolanaKey.load(tmp_path / "id.json").address == str(pair.pubkey())


@pytest.mark.parametrize(
    "text",
    ["", "64", "secret 177 words", "[177, 2", "[" * 9999, json.dumps([177] * 64), json.dumps([1177] * 64)],
)
def test_a_bad_key_file_is_never_echoed(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="cannot read the key file"):
        SolanaKey.load("id.json")
    (tmp_path / "id.json").write_text(text)
    with pytest.raises(ConfigError, match=r"id\.json is") as error:
        SolanaKey.load("id.json")
    assert "177" not in str(error.value) and error.value.__context__ is None


@pytest.mark.parametrize(("name", "cluster"), [("solana", "mainnet"), ("solana-devnet", "devnet")])
def test_a_preset_needs_only_a_node(name, cluster):
    chain = SolanaChain(**PRESETS[name], rpc="http://127.0.0.1:1")
    assert (chain.name, chain.cluster, chain.token("usdc").decimals) == (name, cluster, 6)
    assert SolanaChain(**chain.model_dump(mode="json")) == chain


@pytest.mark.parametrize(
    "setting",
    [
        {"id": "eip155:1"},
        {"id": "solana:mainnet"},
        {"commitment": "processed"},
        {"max_network_fee": "1,5"},
        {"programs": {"mine": {"kind": "jupiter", "address": "0x12"}}},
        {"max_fee": "1"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValidationError, match=next(iter(setting))):
        SolanaChain(**PRESETS["solana"] | setting, rpc="http://127.0.0.1:1")


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_has_its_timing_and_a_least_priority_fee_within_the_cap(name):
    chain = SolanaChain(**PRESETS[name], rpc="http://127.0.0.1:1")
    assert 0 < 31 * chain.block_time_s < chain.finality_time_s
    assert 0 < chain.min_unit_price * 1_400_000 // 10**6 < chain.max_fee_lamports
