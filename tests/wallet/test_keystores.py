"""Keystores as other wallets write them, and how they are unlocked."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from remit import ConfigError, Wallet
from remit.chains.evm import EvmKey
from remit.chains.solana import SolanaKey
from remit.wallet.config import read_config, unlock_keys
from remit.wallet.keyfiles import Keystore

VECTORS = json.loads(Path(__file__).with_name("keystores.json").read_text())
EVM, SOLANA = EvmKey(b"k" * 32), SolanaKey(b"s" * 32)
CONFIG = """
chains.base = { preset = "base", rpc = "http://127.0.0.1:1", key = "evm.json" }
chains.arbitrum = { preset = "arbitrum", rpc = "http://127.0.0.1:1", key = "evm.json" }
chains.solana = { preset = "solana", rpc = "http://127.0.0.1:1", key = "solana.json" }
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.delenv("REMIT_KEY_PASSWORD", raising=False)
    EVM.save(tmp_path / "evm.json", "right", weak=True)
    SOLANA.save(tmp_path / "solana.json", "right", weak=True)
    (path := tmp_path / "remit.toml").write_text(CONFIG)
    return path


class Prompt:
    """Gives these answers in turn, each once `typed` is set."""

    def __init__(self, *answers):
        self.answers, self.threads, self.typed = list(answers), [], threading.Event()
        self.typed.set()

    def __call__(self):
        self.threads.append(threading.current_thread())
        self.typed.wait()
        return self.answers.pop(0)


@pytest.mark.parametrize("name", VECTORS)
def test_other_wallets_keystores_open(tmp_path, name):
    vector = VECTORS[name]
    (tmp_path / "key").write_text(json.dumps(vector["file"]))
    expected = EvmKey(bytes.fromhex(vector["key"])).address
    assert Keystore(tmp_path / "key", vector["password"]).unlock().address == expected


def test_a_keystore_without_an_address_is_opened_once_to_learn_it(config, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine").write_text(json.dumps(VECTORS["cast"]["file"]))
    config.write_text(CONFIG.replace("evm.json", "~/mine"))
    assert EvmKey.load("~/mine", "pässword").address == EVM.address
    with pytest.raises(ConfigError, match="locked"):
        Wallet.from_config(config)
    assert Wallet.from_config(config, password=Prompt("pässword")).account("base").address == EVM.address
    assert Wallet.from_config(config).account("arbitrum").address == EVM.address

    (note,) = tmp_path.glob("*.address")
    note.write_text(EvmKey.generate().address)
    with pytest.raises(ConfigError, match="the key of another address"):
        unlock_keys(read_config(config), "pässword")


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('"n": 1024', '"n": 1099511627776', "more work"),
        ("aes-128-ctr", "aes-128-cbc", "another cipher"),
        ('"address": "f39f', '"address": "0000', "another address"),
        ('"address": "f39f', '"address": "', "not an address"),
        ('"salt"', '"pepper"', "damaged"),
        ('"version": 3', '"version": 4', "version 3"),
    ],
)
def test_a_keystore_that_cannot_be_used_says_why(tmp_path, old, new, why):
    (tmp_path / "key").write_text(json.dumps(VECTORS["ethers"]["file"]).replace(old, new))
    with pytest.raises(ConfigError, match=why):
        Keystore(tmp_path / "key", VECTORS["ethers"]["password"]).unlock()


def test_an_encrypted_solana_key_holds_no_secret_and_is_no_ethereum_key(config):
    path = config.with_name("solana.json")
    assert (b"s" * 32).hex() not in path.read_text()
    assert SolanaKey.load(path, "right").address == SOLANA.address
    for password, code in ((None, "key_locked"), ("wrong", "wrong_password")):
        with pytest.raises(ConfigError) as caught:
            SolanaKey.load(path, password)
        assert caught.value.code == code
    config.write_text(CONFIG.replace("solana.json", "evm.json"))
    with pytest.raises(ConfigError, match="not a Solana key file"):
        Wallet.from_config(config)
    with pytest.raises(ConfigError, match="not an Ethereum keystore"):
        EvmKey.load(path, "right")


async def test_signings_that_wait_share_one_question_asked_in_a_daemon_thread(config):
    prompt = Prompt("right")
    prompt.typed.clear()
    signers = list(read_config(config).signers(prompt).values())
    impatient, *rest = [asyncio.create_task(signer.sign(b"hi")) for signer in signers * 2]
    while not prompt.threads:
        await asyncio.sleep(0.001)
    impatient.cancel()
    prompt.typed.set()
    evm, solana = await EVM.sign(b"hi"), await SOLANA.sign(b"hi")
    assert await asyncio.gather(*rest) == [evm, solana, evm, evm, solana]
    assert [thread.daemon for thread in prompt.threads] == [True]


async def test_a_wrong_password_fails_those_who_wait_and_is_asked_for_again(config):
    prompt = Prompt("wrong", "right")
    prompt.typed.clear()
    signer = read_config(config).signers(prompt)["base"]
    waiting = asyncio.gather(signer.sign(b"a"), signer.sign(b"b"), return_exceptions=True)
    await asyncio.sleep(0)
    prompt.typed.set()
    assert [error.code for error in await waiting] == ["wrong_password"] * 2
    assert await signer.sign(b"a") == await EVM.sign(b"a")


async def test_a_server_unlocks_every_key_at_its_start_and_never_asks_again(config):
    config.with_name("solana.json").unlink()
    SOLANA.save(config.with_name("solana.json"), "another", weak=True)
    prompt = Prompt("right", "another")
    keyring = unlock_keys(read_config(config), prompt)
    assert prompt.answers == []
    assert [len(await key.sign(b"hi")) for key in read_config(config).signers(keyring).values()] == [
        65,
        65,
        64,
    ]


def test_ctrl_c_at_the_prompt_ends_the_process_and_leaves_the_terminal_usable(config):
    termios = pytest.importorskip("termios")
    code = f"""
import asyncio, getpass, signal
from remit.wallet.config import read_config
signal.signal(signal.SIGINT, signal.default_int_handler)
asyncio.run(read_config({str(config)!r}).signers(getpass.getpass)["solana"].sign(b"hi"))
"""
    ours, theirs = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=theirs, stderr=theirs, start_new_session=True
    ) as child:
        shown = b""
        while b"Password:" not in shown:
            shown += os.read(ours, 4096)
        assert not termios.tcgetattr(theirs)[3] & termios.ECHO
        child.send_signal(signal.SIGINT)
    assert termios.tcgetattr(theirs)[3] & termios.ECHO
    os.close(ours)
    os.close(theirs)
