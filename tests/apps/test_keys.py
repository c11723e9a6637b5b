"""`remit keys`, and secrets as people paste them."""

import json
import os
import select
import subprocess
import sys
from pathlib import Path

import pytest
from solders.keypair import Keypair
from typer.testing import CliRunner

from remit import ConfigError
from remit.apps.cli import app
from remit.chains.evm import EvmKey
from remit.chains.solana import SolanaKey
from remit.wallet.key_import import read_secret
from tests.apps.conftest import REMIT

# Foundry's development phrase, with the addresses that `cast wallet address` gives for it.
PHRASE = "test test test test test test test test test test test junk"
HEX, FIRST = (
    "ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80",
    "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266",
)
# The phrases and addresses of the Solana Cookbook.
NEITHER = "neither lonely flavor argue grass remind eye tag avocado spot unusual intact"
PILL = "pill tomorrow foster begin walnut borrow virtual kick shift mutual shoe scatter"
PHANTOM = "5vftMkHL72JaJG6ExQfGAsT2uGVHpRR7oTNUPMs68Y2N"
PAIR = Keypair.from_seed(b"s" * 32)
CAST = json.loads((Path(__file__).parents[1] / "wallet/keystores.json").read_text())["cast"]
NUMBERED = [f"{n}. {word}" for n, word in enumerate(NEITHER.split(), 1)]


def addresses(text, **options):
    return [key.address for key in read_secret(text, password=lambda: CAST["password"], **options)]


@pytest.mark.parametrize(
    ("text", "address"),
    [
        *((form, FIRST) for form in (HEX, f"0x{HEX}\r\n", f" 0X{HEX.upper()}", f"\ufeff0x{HEX}\u200b")),
        *((form, FIRST) for form in (f'export PRIVATE_KEY="0x{HEX}"', f"Private key: 0x{HEX}", f"“{HEX}”")),
        (f"{HEX[:40]}\n{HEX[40:]}", FIRST),
        *(
            (form, str(PAIR.pubkey()))
            for form in (str(PAIR), f"'{PAIR}'\n", PAIR.to_json(), bytes(PAIR).hex())
        ),
        (json.dumps(CAST["file"], indent=2), EvmKey(b"k" * 32).address),
        (f"```json\n{PAIR.to_json()}\n```", str(PAIR.pubkey())),
        (f"# My test account\nKEY={HEX}", FIRST),
        (PHRASE, FIRST),
        *(
            (form, PHANTOM)
            for form in (NEITHER, NEITHER.title(), f'MNEMONIC="{NEITHER}"', "\n".join(NUMBERED))
        ),
        *((NEITHER.replace(" ", gap), PHANTOM) for gap in ("\u00a0", ", ", ",", "\r\n", "  \t")),
        ("\n".join(f"{a}   {b}" for a, b in zip(NUMBERED[:6], NUMBERED[6:], strict=True)), PHANTOM),
    ],
)
def test_a_secret_is_read_as_people_paste_it(text, address):
    assert address in addresses(text)


@pytest.mark.parametrize(
    ("phrase", "options", "address"),
    [
        (PHRASE, {"account": 3}, "0x90F79bf6EB2c4f870365E785982E1f101E93b906"),
        (PHRASE, {"passphrase": "extra"}, "0x9ab58b8b6BD2e29FC21f06A4C8684A8976dc4Cf7"),
        (PHRASE, {"path": "m/44h/60h/1h/0/0"}, "0x8C8d35429F74ec245F8Ef2f4Fd1e551cFF97d650"),
        (NEITHER, {"account": 1}, "GcXbfQ5yY3uxCyBNDPBbR5FjumHf89E7YHXuULfGDBBv"),
        (NEITHER, {"path": "m/44'/501'/2'/0'"}, "7QPgyQwNLqnoSwHEuK8wKy2Y3Ani6EHoZRihTuWkwxbc"),
        (PILL, {"path": "solana-keygen"}, "5ZWj7a1f8tWkjBESHKgrLmXshuXxqeY9SYcfbshpAqPG"),
    ],
)
def test_a_phrase_gives_the_accounts_that_other_wallets_show(phrase, options, address):
    assert address in addresses(phrase, **options)


@pytest.mark.parametrize(
    ("text", "options", "why"),
    [
        (HEX[1:], {}, "has 63"),
        (f"0x{HEX[:30]}z {HEX[31:]}", {}, "not a hex key"),
        (FIRST, {}, "is an address"),
        (PHANTOM, {}, "looks like an address"),
        (str(PAIR)[:-1] + "2", {}, "damaged"),
        (NEITHER.replace("grass", "grasss"), {}, "word 5 "),
        (NEITHER.replace("grass", "glass"), {}, "checksum"),
        (NEITHER.removesuffix(" intact"), {}, "has 11"),
        (NEITHER, {"path": "m/501'/0'/0/0"}, "a Solana path"),
        (NEITHER, {"path": "44/60"}, "a path looks like"),
        (HEX, {"account": 1}, "only to a seed phrase"),
        (PAIR.to_json()[:-9], {}, "list of 64 bytes"),
        (json.dumps(CAST["file"])[:-9], {}, "not a whole keystore"),
        ("~/keys/mine.json", {}, "< FILE"),
        ("", {}, "no key"),
        pytest.param("a " * 9000, {}, "at most", id="too long"),
    ],
)
def test_a_bad_secret_is_named_and_never_repeated(text, options, why):
    with pytest.raises(ConfigError, match=why) as caught:
        addresses(text, **options)
    assert caught.value.__context__ is None
    assert not any(part in str(caught.value) for part in (HEX[2:10], "grass", "lonely", str(PAIR)[:8]))


@pytest.fixture
def remit_keys(tmp_path, monkeypatch):
    """`remit keys` in this process, in a new home, with keystores that are quick to open."""
    monkeypatch.setattr("remit.chains.keystore._SCRYPT_ROUNDS", 2)
    monkeypatch.setenv("REMIT_HOME", str(tmp_path))
    monkeypatch.setenv("REMIT_KEY_PASSWORD", CAST["password"])
    CliRunner().invoke(
        app, ["init", *(f"{name}=http://127.0.0.1:1" for name in ("base", "sepolia", "solana"))]
    )

    def run(*words, typed="", code=0):
        done = CliRunner().invoke(app, ["keys", *words, "--json"], input=typed)
        assert done.exit_code == code, done.output
        return done.output if code else {row["for"]: row["address"] for row in json.loads(done.stdout)}

    return run


def test_a_phrase_fills_both_families_encrypted_and_overwrites_nothing(remit_keys, tmp_path):
    listed = remit_keys("import", typed=NEITHER.encode("utf-16"))
    assert (listed["solana"], listed["base"]) == (PHANTOM, listed["sepolia"])
    assert SolanaKey.load(tmp_path / "keys/solana.json", CAST["password"]).address == PHANTOM
    assert "crypto" in json.loads((tmp_path / "keys/solana.json").read_text())
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("keys/*")} == {0o600}
    assert "never overwritten" in remit_keys("import", typed=PHRASE, code=2)
    assert remit_keys("new") == listed


def test_keys_are_imported_one_family_at_a_time(remit_keys, tmp_path):
    assert "not for --chain" in remit_keys("import", "--chain", "solana", typed=HEX, code=2)
    listed = remit_keys("import", typed=json.dumps(CAST["file"]))
    assert (listed["base"], listed["solana"]) == (EvmKey(b"k" * 32).address, None)
    assert "evm.json exists" in remit_keys("import", typed=HEX, code=2)
    remit_keys("import", "--no-encrypt", typed=str(PAIR))
    assert Keypair.from_json((tmp_path / "keys/solana.json").read_text()) == PAIR


def test_one_key_does_not_silently_fill_two_files(remit_keys, tmp_path):
    config = tmp_path / "remit.toml"
    config.write_text(config.read_text().replace("keys/evm.json", "keys/base.json", 1))
    assert "pass --chain" in remit_keys("import", typed=HEX, code=2)
    listed = remit_keys("import", "--chain", "sepolia", typed=HEX)
    assert (listed["base"], listed["sepolia"]) == (None, FIRST)


def test_a_new_solana_key_can_be_encrypted(remit_keys, tmp_path):
    address = remit_keys("new", "--encrypt")["solana"]
    assert json.loads((tmp_path / "keys/solana.json").read_text())["address"] == address


def test_a_key_is_never_taken_from_an_argument(remit_keys, tmp_path):
    said = remit_keys("import", HEX, code=2)
    assert ("never taken from an argument" in said, HEX in said) == (True, False)
    assert not (tmp_path / "keys").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_asks_for_the_key_and_does_not_show_it(remit_keys):
    ours, theirs = os.openpty()
    command = [REMIT, "keys", "import", "--no-encrypt"]
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    ) as child:
        shown = b""
        while b"on one line: " not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, f"{PAIR}\n".encode())
        assert child.wait() == 0
    while select.select([ours], [], [], 0)[0]:
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert (str(PAIR.pubkey()) in shown.decode(), str(PAIR) in shown.decode()) == (True, False)
