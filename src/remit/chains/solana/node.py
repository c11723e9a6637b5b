"""The questions that the wallet and agents put to a Solana node, and how its answers are read."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from solders import sysvar
from solders.account import Account
from solders.address_lookup_table_account import AddressLookupTableAccount
from solders.compute_budget import set_compute_unit_limit, set_compute_unit_price
from solders.hash import Hash
from solders.instruction import Instruction
from solders.pubkey import Pubkey

from remit.chains.config import Token
from remit.chains.rpc import Rpc, RpcCall, RpcError
from remit.chains.solana import messages
from remit.chains.solana.accounts import MAX_TABLE_BYTES, Asset, read_table
from remit.chains.solana.config import SolanaChain
from remit.chains.solana.programs import SIGNATURE_LAMPORTS, priority_lamports
from remit.protocol import NATIVE, ConfigError
from remit.protocol.formats import printable

State = dict[Pubkey, Account | None]

CONFIRMED = {"commitment": "confirmed"}
HEAD_BYTES = 1024
"""How much is read of an account that someone else names, and that may hold megabytes."""

_MAX_KEYS_PER_CALL = 100


def ask_accounts(
    keys: Iterable[Pubkey], limit_bytes: int | None = HEAD_BYTES, commitment: str = "confirmed"
) -> RpcCall:
    part = {"dataSlice": {"offset": 0, "length": limit_bytes}} if limit_bytes else {}
    return "getMultipleAccounts", [[*map(str, keys)], {"encoding": "base64", "commitment": commitment} | part]


def no_older_than(slot: int, call: RpcCall) -> RpcCall:
    """The same call, which a node that has not reached this slot must fail rather than answer."""
    method, (*params, options) = call
    return method, [*params, options | {"minContextSlot": slot}]


def ask_assets(tokens: Sequence[Token]) -> RpcCall:
    mints = [Pubkey.from_string(token.address) for token in tokens if token.address != NATIVE]
    return ask_accounts([sysvar.CLOCK, *mints], limit_bytes=None)


def ask_tables(keys: Iterable[Pubkey]) -> RpcCall:
    """Ask for lookup tables at `finalized`, past any fork. The clock keeps the list from being empty."""
    return ask_accounts([sysvar.CLOCK, *keys], MAX_TABLE_BYTES, "finalized")


def ask_simulation(message: messages.AnyMessage, watched: Iterable[Pubkey] = ()) -> RpcCall:
    wanted = {"accounts": {"encoding": "base64", "addresses": [*map(str, watched)]}}
    options = {"encoding": "base64", "sigVerify": False, **CONFIRMED, **wanted}
    return "simulateTransaction", [messages.encode_transaction(message, {}), options]


def slot_of(reply: Any) -> int:
    return int(reply["context"]["slot"])


def read_account(value: Any, limit_bytes: int | None = None) -> Account | None:
    """Decode an account. One without lamports is None, though a simulation may still show it."""
    if not value or not value["lamports"]:
        return None
    data = base64.b64decode(value["data"][0])[:limit_bytes]
    return Account(value["lamports"], data, Pubkey.from_string(value["owner"]), value["executable"])


def read_state(keys: Iterable[Pubkey], values: Sequence[Any]) -> State:
    return {key: read_account(value, HEAD_BYTES) for key, value in zip(keys, values, strict=True)}


def read_assets(chain: SolanaChain, tokens: Sequence[Token], reply: Any) -> list[Asset]:
    """Read the reply to `ask_assets`. Raises ConfigError for a token that differs from its settings."""
    clock, *mints = map(read_account, reply["value"])
    epoch = int.from_bytes(clock.data[16:24], "little") if clock else 0
    assets = []
    for token in tokens:
        asset = Asset(token) if token.address == NATIVE else Asset.read(token, mints.pop(0), epoch)
        if asset is None:
            problem = f"{token.address} is not a mint on {chain.name}; correct the address of {token.symbol}"
            raise ConfigError(problem, code="no_code")
        if asset.decimals != token.decimals:
            problem = f"{token.symbol} has {asset.decimals} decimals on {chain.name}, not {token.decimals}"
            raise ConfigError(f"{problem}; correct its settings", code="wrong_token")
        assets.append(asset)
    return assets


def read_tables(keys: Sequence[Pubkey], reply: Any) -> list[AddressLookupTableAccount]:
    """Those of the keys that are usable tables."""
    found = (
        read_table(key, read_account(value)) for key, value in zip(keys, reply["value"][1:], strict=True)
    )
    return [table for table in found if table]


def check_genesis(chain: SolanaChain, genesis: object) -> None:
    if (found := f"solana:{str(genesis)[:32]}") != chain.id:
        problem = f"the node of {chain.name} is on {printable(found)}, not {chain.id}; correct its rpc"
        raise ConfigError(problem, code="wrong_chain")


def describe_failure(simulation: Any) -> str:
    """Why a simulation failed, with the last thing that a program had to say."""
    logs = [line for line in simulation.get("logs") or () if "custom program error" not in line]
    said = [line for line in logs if "error" in line.lower() or "insufficient" in line]
    return printable(" ".join([str(simulation["err"]), *(f"({line})" for line in said[-1:])]), 300)


def going_price(lowest: Sequence[int]) -> int:
    """A compute unit's price, from the lowest price that got into each recent block.

    Most blocks hold something that paid nothing, which says little. So this is the upper quartile of the
    others, once the dearest twentieth of all blocks is set aside as outliers.
    """
    paid = [price for price in sorted(lowest)[: len(lowest) - len(lowest) // 20] if price > 0]
    return paid[3 * (len(paid) - 1) // 4] if paid else 0


class Node(Rpc):
    """An RPC client with the reads that Solana agents and the wallet share."""

    def __init__(self, chain: SolanaChain) -> None:
        super().__init__(chain.rpc)
        self._chain = chain

    async def assets(self, *tokens: Token) -> list[Asset]:
        """Fetch the tokens' mints. Raises ConfigError for another cluster, or for wrong settings."""
        step = _MAX_KEYS_PER_CALL - 1
        parts = [tokens[at : at + step] for at in range(0, len(tokens), step)]
        genesis, *replies = await self.gather(("getGenesisHash", []), *map(ask_assets, parts))
        check_genesis(self._chain, genesis)
        pairs = zip(parts, replies, strict=True)
        return [asset for part, reply in pairs for asset in read_assets(self._chain, part, reply)]

    async def balances(self, owner: Pubkey, assets: Sequence[Asset]) -> list[int]:
        homes = [asset.home(owner) for asset in assets]
        parts = [homes[at : at + _MAX_KEYS_PER_CALL] for at in range(0, len(homes), _MAX_KEYS_PER_CALL)]
        values = [value for reply in await self.gather(*map(ask_accounts, parts)) for value in reply["value"]]
        return [
            asset.balance(owner, read_account(value)) for asset, value in zip(assets, values, strict=True)
        ]

    async def blockhash(self) -> Hash:
        return Hash.from_string((await self.call("getLatestBlockhash", CONFIRMED))["value"]["blockhash"])

    async def budget(
        self, instructions: Sequence[Instruction], *, units: int, signatures: int = 1
    ) -> tuple[list[Instruction], float]:
        """Put a compute budget before the instructions, and return them with their fee in SOL.

        The price is the going one for the same accounts, from `min_unit_price` up to `max_network_fee`.
        """
        written = {str(meta.pubkey) for each in instructions for meta in each.accounts if meta.is_writable}
        [recent] = await self.batch(("getRecentPrioritizationFees", [sorted(written)]))
        blocks = () if isinstance(recent, RpcError) else recent or ()
        going = going_price([block["prioritizationFee"] for block in blocks])
        base_lamports = signatures * SIGNATURE_LAMPORTS
        most = max(self._chain.max_fee_lamports - base_lamports, 0) * 10**6 // units
        price = min(max(going, self._chain.min_unit_price), most)
        budget = [set_compute_unit_limit(units), set_compute_unit_price(price)]
        return [*budget, *instructions], (base_lamports + priority_lamports(units, price)) / 10**9
