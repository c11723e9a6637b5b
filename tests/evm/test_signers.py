"""Keys outside the wallet's files: remote signers and factories. No signature is taken on trust."""

import sys
import threading
from contextlib import closing

import pytest
import tomlkit

from remit import ConfigError, RemitError, Wallet
from remit.agents.evm_transfer import transfer_transaction
from remit.apps.doctor import examine
from remit.chains.evm import EvmKey
from remit.chains.evm.abi import Call
from remit.chains.evm.remote import RemoteSigner
from remit.chains.evm.transactions import Price, Unsigned
from remit.chains.rpc import RpcError
from remit.devnet.server import RpcServer
from remit.protocol import TransferIntent
from tests.evm.owners import THIEF, new_address
from tests.evm.worlds import Account
from tests.support.deals import deliver
from tests.support.servers import free_port

SECRET = b"k" * 32
KEY, TO = EvmKey(SECRET), EvmKey(b"t" * 32).address
UNSIGNED = Unsigned(8453, 0, Call(KEY.address, TO.lower(), b"\0\1", 5), 21_000, Price(9, 0))
PLUGIN = """
from remit.chains.evm import EvmKey
from remit.chains.solana import SolanaKey

def key(chain, letter="k"):
    return (SolanaKey if chain.id.startswith("solana:") else EvmKey)(letter.encode() * 32)

def solana_key(chain):
    return SolanaKey(b"k" * 32)

def broken(chain):
    raise OSError("no device is plugged in")

class Mine:
    kind = "mine"

    def decode(self, call, chain):
        raise ValueError("my decoder was asked")
"""


def signing(change=None, secret=SECRET, wrap=lambda raw: raw):
    def sign(request):
        assert request["to"] == TO  # With its checksum, as Clef wants it.
        fields = {name: value for name, value in (request | (change or {})).items() if value is not None}
        del fields["from"]
        return wrap("0x" + bytes(Account.sign_transaction(fields, secret).raw_transaction).hex())

    return sign


async def sign_with(**methods):
    with closing(RpcServer(methods, threading.RLock())) as server:
        return await UNSIGNED.sign(RemoteSigner(f"{server.url}/api-key", KEY.address))


@pytest.mark.parametrize(
    "methods",
    [
        {"eth_signTransaction": signing()},
        {"eth_signTransaction": signing(wrap=lambda raw: {"raw": raw, "tx": {}})},
        {"account_signTransaction": signing(wrap=lambda raw: {"raw": raw, "tx": {}})},
    ],
    ids=["web3signer", "geth", "clef"],
)
async def test_a_remote_signer_gives_the_bytes_that_the_key_itself_would(methods):
    assert await sign_with(**methods) == await UNSIGNED.sign(KEY)


@pytest.mark.parametrize(
    "change",
    [
        *(
            {name: "0x7"}
            for name in ("chainId", "nonce", "gas", "value", "maxFeePerGas", "maxPriorityFeePerGas")
        ),
        {"to": KEY.address},
        {"data": "0x01"},
        {"accessList": [{"address": TO, "storageKeys": []}]},
    ],
    ids=lambda change: next(iter(change)),
)
async def test_a_remote_signer_that_changes_any_field_is_refused(change):
    with pytest.raises(RemitError, match=f"changed the transaction's {next(iter(change))},") as caught:
        await sign_with(eth_signTransaction=signing(change))
    assert caught.value.code == "bad_signer"


def deny(request):
    raise RpcError(-32000, "request denied")


LEGACY = {"type": None, "maxFeePerGas": None, "maxPriorityFeePerGas": None, "gasPrice": "0x9"}


@pytest.mark.parametrize(
    ("method", "code"),
    [
        (signing(secret=b"x" * 32), "bad_signer"),
        (signing(LEGACY), "bad_signer"),
        (signing(wrap=lambda raw: raw[:-2]), "bad_signer"),
        *((lambda _, odd=odd: odd, "bad_signer") for odd in (None, {}, 7, "0x02", "0x02c0", "0x0283010203")),
        (deny, "signer_refused"),
    ],
)
async def test_a_remote_signers_other_answers_are_named(method, code):
    with pytest.raises(RemitError) as caught:
        await sign_with(eth_signTransaction=method)
    assert caught.value.code == code


async def test_a_signer_that_is_down_is_named_without_its_url():
    with pytest.raises(RemitError, match=r"the signer at 127\.0\.0\.1:\d+ cannot be reached") as caught:
        await UNSIGNED.sign(RemoteSigner(f"http://127.0.0.1:{free_port()}/api-key", KEY.address))
    assert caught.value.code == "signer_unavailable"


class Altering:
    address = KEY.address

    def __init__(self, alter):
        self.alter = alter

    async def sign(self, payload):
        return self.alter(await KEY.sign(payload))


async def test_a_recovery_id_of_27_or_28_is_taken():
    signer = Altering(lambda signed: signed[:64] + bytes([signed[64] + 27]))
    for nonce in range(8):
        unsigned = Unsigned(1, nonce, UNSIGNED.call, 21_000, Price(9, 1))
        assert await unsigned.sign(signer) == await unsigned.sign(KEY)


@pytest.mark.parametrize(
    "alter",
    [
        lambda signed: signed[:64] + bytes([28 - signed[64]]),
        lambda signed: signed[:64] + b"\x25",
        lambda signed: signed[:64],
        lambda signed: signed + b"\0",
        lambda signed: bytes(65),
        bytes.hex,
        lambda signed: None,
    ],
)
async def test_any_other_signature_is_refused(alter):
    with pytest.raises(RemitError) as caught:
        await UNSIGNED.sign(Altering(alter))
    assert caught.value.code == "bad_signer"


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Writes a remit.toml for one chain, beside a module of the owner's."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "owners_module.py").write_text(PLUGIN)

    def write(chain=None, top=None, **settings):
        own = chain and chain.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
        section = (own or {"preset": "base", "rpc": f"http://127.0.0.1:{free_port()}"}) | settings
        whole = {"hub": "embedded", "chains": {"it": section | {"name": "it"}}} | (top or {})
        (path := tmp_path / "remit.toml").write_text(tomlkit.dumps(whole))
        return path

    yield write
    sys.modules.pop("owners_module", None)


async def pay(wallet, to):
    intent = TransferIntent.of("native", 1000, to, user=wallet.account("it").user)
    delivery = deliver(intent, tx=transfer_transaction(intent).to_dict())
    approval = (await wallet.check(delivery)).approval("a test")
    return await wallet.wait(await wallet.commit(delivery, approval=approval), timeout_s=60)


async def test_anvil_signs_as_the_remote_signer_of_a_remit_toml(config, anvil_chain):
    address, payee = anvil_chain.rpc("eth_accounts")[-1], new_address()
    path = config(anvil_chain.chain, signer=anvil_chain.url, address=address)
    async with Wallet.from_config(path) as wallet:
        assert (await pay(wallet, payee)).status == "confirmed"
    assert anvil_chain.balance(payee, "ETH") == 1000
    assert (await examine(path))["it key"] == []
    findings = await examine(config(anvil_chain.chain, signer=anvil_chain.url, address=THIEF))
    assert "does not hold the key" in findings["it key"][0]


async def test_a_factory_makes_the_signer_and_another_a_decoder(config, v3_owner):
    world, key = v3_owner.world, EvmKey(b"f" * 32)
    world.fund(key.address, ETH=1)
    path = config(
        world.chain,
        {"decoders": ["owners_module:Mine"]},
        signer="owners_module:key",
        signer_options={"letter": "f"},
        routers={"mine": {"kind": "mine", "address": v3_owner.router_address}},
    )
    async with Wallet.from_config(path) as wallet:
        assert (await pay(wallet, new_address())).order.account == key.address
        v3_owner.user = wallet.account("it").user
        verdict = await wallet.check(await v3_owner.swap("0.01", "ETH", "USDC"))
        assert "my decoder was asked" in verdict.reasons[0].message


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"signer": "http://127.0.0.1:1/secret"}, "address: is required"),
        ({"signer": "ws://127.0.0.1:1/secret", "address": TO}, "begins with http"),
        ({"signer": "http://[::1/secret", "address": TO}, "names a host"),
        ({"signer": "127.0.0.1:1/secret", "address": TO}, "by its URL"),
        ({"signer": "http://127.0.0.1:1/secret", "address": "0x12"}, "40 hex digits"),
        ({"signer": "http://127.0.0.1:1/secret", "preset": "solana"}, "only EVM chains"),
        ({"signer": "owners_module:key", "key": "evm.json"}, "not both"),
        ({"signer": "owners_module:key", "address": TO}, f"not the address of the key, {KEY.address}"),
        ({"signer": "owners_module"}, "module:factory"),
        ({"signer": "no_such_module:key"}, "No module named"),
        ({"signer": "owners_module:nothing"}, "no attribute"),
        ({"signer": "owners_module:broken"}, "no device is plugged in"),
        ({"signer": "owners_module:solana_key"}, "should be an Ethereum address"),
        ({"signer": "builtins:id"}, "should return a Signer"),
        (
            {"signer": "owners_module:key", "top": {"decoders": ["builtins:object"]}},
            "should return a Decoder",
        ),
        ({"singer": "owners_module:key"}, "did you mean signer"),
    ],
)
def test_a_mistake_about_a_signer_is_named_without_its_url(config, settings, why):
    with pytest.raises(ConfigError, match=why) as caught:
        Wallet.from_config(config(**settings))
    assert "secret" not in str(caught.value)
