"""remit.toml: the hub, the chains, their keys and the policy."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, cast

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PrivateAttr,
    StrictBool,
    ValidationError,
    field_validator,
    model_validator,
)

from remit.chains import evm, solana
from remit.chains.config import Chain, Settings, Token
from remit.chains.signer import Signer
from remit.protocol import ConfigError
from remit.protocol.formats import PublicKey, printable, same_address
from remit.protocol.wire import explain
from remit.wallet.keyfiles import Keyring, Keystore, Password, is_encrypted
from remit.wallet.notices.channels import Channel
from remit.wallet.plugins import load_decoders, load_signer
from remit.wallet.policy import Limit, Policy, PriceFloor

if TYPE_CHECKING:
    from remit.wallet.evm import Decoder

P = TypeVar("P")

PRESETS: Mapping[str, Mapping[str, Any]] = {**evm.PRESETS, **solana.PRESETS}
EMBEDDED = "embedded"
DEFAULT_HUB = "http://127.0.0.1:8700"


class ChainSection(Settings):
    """A `[chains.NAME]` table. Its other settings are the chain's own, and add to the preset's."""

    model_config = ConfigDict(extra="allow")

    preset: str | None = None
    key: Path | None = None
    """Only the wallet needs one. Agents that merely read a chain do not."""
    password_file: Path | None = None
    signer: Annotated[str | None, Field(repr=False)] = None
    """In place of `key`: the URL of a JSON-RPC signer, or "module:factory"."""
    signer_options: Annotated[dict[str, Any], Field(repr=False, default_factory=dict)]
    """Keyword arguments for the factory."""
    address: str | None = None
    """The account to use. A remote signer needs it, and any other key must match it."""

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if self.signer is not None and self.key is not None:
            raise ValueError("takes `key` or `signer`, not both")
        if self.signer_options and (self.signer is None or "://" in self.signer):
            raise ValueError('takes `signer_options` only with signer = "module:factory"')
        return self


class ModelSection(Settings):
    """The language model of `remit chat`, the text agent and the model-backed planner."""

    name: str
    provider: Literal["openai", "openai-responses", "anthropic"] = "openai"
    base_url: str | None = None
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None = None
    """The environment variable that holds the key, if not the provider's usual one."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Fields that go into every request as they are."""

    @field_validator("options", mode="before")
    @classmethod
    def _fractions_as_floats(cls, options: object) -> object:
        """Turn the Decimals in which remit.toml's fractions are read back into JSON numbers."""
        return json.loads(
            json.dumps(options, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))
        )


class Config(BaseModel):
    """The environment overrides the file: REMIT_HUB, REMIT_CHAINS__BASE__RPC. Paths start at its folder."""

    model_config = ConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)

    environment: StrictBool = True
    """A devnet's file turns the overrides off, since they are meant for real chains and real records."""
    hub: str = DEFAULT_HUB
    """A URL, or "embedded" for a hub and the ready-made agents in the wallet's own process."""
    known_agents: tuple[PublicKey, ...] = ()
    """Ids that count as proven from the start: however many strangers outbid them, they get an attempt."""
    default_chain: str | None = None
    """Used where several chains fit a request."""
    data: Path = Path()
    database: Annotated[str | None, Field(repr=False)] = None
    chains: Annotated[dict[str, ChainSection], Field(repr=False)] = {}
    contacts: dict[str, str | dict[str, str]] = {}
    decoders: tuple[str, ...] = ()
    """Each is "module:factory", and the factory returns a Decoder or a list of them."""
    policy: Policy = Field(default_factory=Policy)
    notify: dict[str, Channel] = {}
    model: ModelSection | None = None
    _path: Path = PrivateAttr()

    @classmethod
    def blank(cls, path: Path) -> "Config":
        """The settings of a home that has no remit.toml at this path."""
        config = cls.model_construct()
        config._path = path
        return config

    @property
    def embedded(self) -> bool:
        return self.hub.strip().casefold() == EMBEDDED

    def path_to(self, path: str | Path) -> Path:
        return self._path.parent / Path(path).expanduser()

    def store_for(self, part: str) -> str:
        """Where a part keeps its records: the shared `database`, or else a SQLite file of its own."""
        return self.database or str(self.path_to(self.data) / f"{part}.db")

    @property
    def used_marker(self) -> Path:
        """A file that says that the wallet's store has records, so that its loss is noticed."""
        return self.path_to(self.data) / "wallet.used"

    def open_chains(self) -> list[Chain]:
        chains = [self._chain(name, section) for name, section in self.chains.items()]
        known = [name.casefold() for chain in chains for name in (chain.name, chain.id)]
        if self.default_chain is not None and self.default_chain.casefold() not in known:
            raise ConfigError(f"{self._path}: default_chain: should be one of {', '.join(self.chains)}")
        return chains

    def open_decoders(self) -> list["Decoder"]:
        return [each for target in self.decoders for each in load_decoders(target, self._path.parent)]

    @property
    def identity_path(self) -> Path:
        """The key that names this client to hubs."""
        return self.path_to(self.data) / "client.key"

    def agent_identity_path(self, name: str) -> Path:
        """The key that names a ready-made agent, whether it is embedded or run by `remit agent`."""
        stem = re.sub(r"[^\w-]", "_", name)
        return self.path_to(self.data) / f"agent-{stem}.key"

    def key_path(self, chain: str) -> Path:
        if (key := self.chains[chain].key) is None:
            raise ConfigError(
                f"{self._path}: chains.{chain}.key: is required; `remit keys new` makes the file"
            )
        return self.path_to(key)

    def password_for(self, chain: str, otherwise: P) -> Callable[[], str] | P:
        file = self.chains[chain].password_file
        return _password_in(self.path_to(file)) if file else otherwise

    def signer(self, chain: Chain, password: Password = None) -> Signer:
        """The chain's key file, remote signer or factory. No keystore is opened that states its address."""
        section = self.chains[chain.name]
        where = f"{self._path}: chains.{chain.name}"
        if section.signer is None:
            signer = self._key_file(chain, password if isinstance(password, Keyring) else Keyring(password))
        elif "://" not in section.signer:
            signer = load_signer(section.signer, self._path.parent, chain, section.signer_options)
        elif not isinstance(chain, evm.EvmChain):
            raise ConfigError(f'{where}.signer: a URL serves only EVM chains; use "module:factory"')
        elif section.address is None:
            raise ConfigError(f"{where}.address: is required, to say which of the signer's accounts to use")
        else:
            from remit.chains.evm.remote import RemoteSigner

            signer = RemoteSigner(section.signer, section.address)
        if section.address is not None and not same_address(signer.address, section.address):
            raise ConfigError(f"{where}.address: is not the address of the key, {signer.address}")
        return signer

    def signers(self, password: Password = None) -> dict[str, Signer]:
        keyring = password if isinstance(password, Keyring) else Keyring(password)
        return {chain.name: self.signer(chain, keyring) for chain in self.open_chains()}

    def _key_file(self, chain: Chain, keyring: Keyring) -> Signer:
        path, is_solana = self.key_path(chain.name), isinstance(chain, solana.SolanaChain)
        if is_solana and not is_encrypted(path):
            return solana.SolanaKey.load(path)
        if (shared := keyring.keystores.get(path)) and shared.address.startswith("0x") != is_solana:
            return shared
        password, notes = self.password_for(chain.name, keyring), self.path_to(self.data)
        keyring.keystores[path] = Keystore(path, password, solana=is_solana, notes=notes)
        return keyring.keystores[path]

    def _chain(self, name: str, section: ChainSection) -> Chain:
        where = f"chains.{name}"
        if section.preset is not None and section.preset not in PRESETS:
            raise ConfigError(f"{self._path}: {where}.preset: should be one of {', '.join(PRESETS)}")
        fields = {**PRESETS.get(section.preset or "", {}), "name": name}
        for setting, value in (section.model_extra or {}).items():
            preset = fields.get(setting)
            fields[setting] = (
                {**preset, **value} if isinstance(preset, Mapping) and isinstance(value, dict) else value
            )
        if fields.get("rpc") == "":
            raise ConfigError(f"{self._path}: {where}.rpc: is empty; give the URL of a node")
        family = solana.SolanaChain if str(fields.get("id")).startswith("solana:") else evm.EvmChain
        try:
            return family.model_validate(fields)
        except ValidationError as error:
            raise _mistake(self._path, error, where) from None


def read_config(path: str | os.PathLike[str]) -> Config:
    """Read a remit.toml, and name the first mistake in it."""
    path = Path(path).expanduser().absolute()
    try:
        raw = path.read_bytes()
        written = tomllib.loads(raw.decode(json.detect_encoding(raw)), parse_float=Decimal)
        table = _with_known_names(written)
        config = Config.model_validate(
            _merged(table, _overrides()) if table.get("environment", True) else table
        )
    except FileNotFoundError:
        raise ConfigError(
            f"there is no {path}; `remit dev` or `remit init` writes one", code="no_config"
        ) from None
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except ValidationError as error:
        raise _mistake(path, error) from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}") from None
    config._path = path
    return config


def _with_known_names(table: dict[str, Any]) -> dict[str, Any]:
    """A top-level setting may be written in any letter case."""
    respelt = {name: name.lower() for name in table if name.lower() in Config.model_fields.keys() - table}
    return {respelt.get(name, name): value for name, value in table.items()}


def _overrides() -> dict[str, Any]:
    """The settings that the environment gives. Most have none, and are spared the library that reads them."""
    prefixes = tuple(f"REMIT_{name.upper()}" for name in Config.model_fields)
    if not any(name.upper().startswith(prefixes) for name in os.environ):
        return {}
    from pydantic_settings import EnvSettingsSource

    return EnvSettingsSource(cast(Any, Config), env_prefix="REMIT_", env_nested_delimiter="__")()


def _merged(table: Any, over: Any) -> Any:
    """A variable's name is read in lower case, so it overrides a table's entry in any letter case."""
    if not (isinstance(table, dict) and isinstance(over, dict)):
        return over
    spelt = {name.lower(): name for name in table} | {name: name for name in table}
    named = {spelt.get(name, name): value for name, value in over.items()}
    return table | {name: _merged(table.get(name), value) for name, value in named.items()}


def unlock_keys(config: Config, password: Password = None) -> Keyring:
    """Open every keystore now, for a server that cannot ask later. Pass the result on as `password`."""
    keyring = Keyring(password)
    for chain in config.open_chains():
        if config.chains[chain.name].signer is None and isinstance(
            key := config.signer(chain, keyring), Keystore
        ):
            key.unlock()
    return keyring


def _password_in(path: Path) -> Callable[[], str]:
    def read() -> str:
        try:
            return path.read_text(encoding="utf-8-sig").rstrip("\n")
        except (OSError, UnicodeDecodeError):
            raise ConfigError(f"cannot read the password file {path} as UTF-8 text") from None

    return read


def _mistake(path: Path, error: ValidationError, table: str = "") -> ConfigError:
    """A misspelt name comes first, since it also explains the setting that then seems to be missing."""
    misspelt = [each["loc"] for each in error.errors() if each["type"] == "extra_forbidden"]
    if not misspelt:
        cause = explain(error)
        return ConfigError(f"{path}: {printable(f'{table}.{cause.field}'.strip('.'))}: {cause.problem}")
    tables = (
        Config,
        ChainSection,
        Channel,
        ModelSection,
        evm.EvmChain,
        evm.Bridge,
        solana.SolanaChain,
        Token,
        Policy,
        Limit,
        PriceFloor,
    )
    typed = str(misspelt[0][-1])
    known = {name for model in tables for name in model.model_fields}
    close = difflib.get_close_matches(typed.lower(), known, n=1)
    hint = (
        "; it belongs in another table" if typed in known else f"; did you mean {close[0]}?" if close else ""
    )
    name = ".".join(map(str, (table, *misspelt[0]))).strip(".")
    return ConfigError(f"{path}: {printable(name)} is not a setting{hint}")
