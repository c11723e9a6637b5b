import pytest

from remit import ConfigError, Wallet
from remit.chains.evm import EvmKey
from remit.chains.solana import SolanaKey

CONFIG = """
# Caf\u00e9 takings
[chains.base]
preset = "base"
rpc = "http://127.0.0.1:1/secret-api-key"
key = "evm.json"
tokens.MINE = { address = "0x1111111111111111111111111111111111111111", decimals = 2 }

[chains.sol]
preset = "solana"
rpc = "http://127.0.0.1:1"
key = "solana.json"

[policy.limits]
usdc = { per_day = 100.10 }
"""


@pytest.fixture
def load(tmp_path):
    EvmKey(b"k" * 32).save(tmp_path / "evm.json", "right", weak=True)
    SolanaKey.generate().save(tmp_path / "solana.json")

    def load(text=CONFIG, encoding="utf-8", newline="\n"):
        (tmp_path / "remit.toml").write_text(text, encoding=encoding, newline=newline)
        return Wallet.from_config(tmp_path / "remit.toml")

    return load


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
async def test_a_preset_needs_only_a_node_however_the_file_was_saved(load, encoding, newline):
    async with load(encoding=encoding, newline=newline) as wallet:
        base = wallet.account("BASE")
        assert (base.chain.id, base.address) == ("eip155:8453", EvmKey(b"k" * 32).address)
        assert (base.chain.token("usdc").decimals, base.chain.token("mine").decimals) == (6, 2)
        assert await wallet.budget("sol") == {"USDC": 100_100_000}
        assert "secret" not in repr(wallet.accounts)


def test_a_top_level_setting_may_be_in_any_letter_case(load):
    assert load(f'DEFAULT_CHAIN = "sol"{CONFIG}').default_chain == "sol"


def test_the_environment_overrides_the_file(load, monkeypatch):
    monkeypatch.setenv("REMIT_CHAINS__BASE__RPC", "http://127.0.0.1:2")
    assert load().account("base").chain.rpc == "http://127.0.0.1:2"


async def test_the_environment_overrides_a_name_that_has_capitals(load, monkeypatch):
    monkeypatch.setenv("REMIT_POLICY__LIMITS__USDC__PER_DAY", "5")
    monkeypatch.setenv("REMIT_CHAINS__SOL__RPC", "http://127.0.0.1:2")
    async with load(CONFIG.replace("usdc =", "USDC =").replace("chains.sol", "chains.Sol")) as wallet:
        assert wallet.account("Sol").chain.rpc == "http://127.0.0.1:2"
        assert await wallet.budget("Sol") == {"USDC": 5_000_000}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("per_day", "per_dya", r"policy\.limits\.usdc\.per_dya is not a setting; did you mean per_day"),
        (
            'rpc = "http://127.0.0.1:1/',
            'rcp = "http://127.0.0.1:1/',
            r"chains\.base\.rcp is not a setting; did you mean rpc",
        ),
        ("[policy.", "[polcy.", "polcy is not a setting; did you mean policy"),
        ('"base"', '"bass"', "should be one of ethereum"),
        ("http://127.0.0.1:1/", "ftp://127.0.0.1:1/", r"chains\.base\.rpc"),
        ("100.10", '"1,000"', r"per_day: should be a decimal"),
        ("0x1111", "0x11", "the address of MINE"),
        ("evm.json", "lost.json", "remit keys new"),
        ("evm.json", "solana.json", "not an Ethereum keystore"),
        ('key = "evm.json"', "key = evm.json", "line 6"),
        ("# Caf", "_env_file = 'x'\n#", "_env_file is not a setting"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_shown(load, old, new, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        load(CONFIG.replace(old, new))
    assert "secret" not in str(caught.value)


def test_a_file_in_another_encoding_is_named(load):
    with pytest.raises(ConfigError, match="save it again as UTF-8"):
        load(encoding="cp1252")
