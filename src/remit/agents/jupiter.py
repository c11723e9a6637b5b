"""A Solana agent that swaps through Jupiter, by `GET /build` of its Swap API, version 2."""

import json
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from uuid import uuid4

from solders.compute_budget import set_compute_unit_limit
from solders.instruction import Instruction
from solders.pubkey import Pubkey

from remit.agents.web_api import WebApi
from remit.chains.solana import SolanaChain
from remit.chains.solana.accounts import Asset
from remit.chains.solana.jupiter import Route
from remit.chains.solana.messages import compile_message
from remit.chains.solana.node import Node, ask_simulation, ask_tables, describe_failure, read_tables
from remit.chains.solana.programs import MAX_AMOUNT, MAX_COMPUTE_UNITS
from remit.protocol import (
    ConfigError,
    Intent,
    Quote,
    RemitError,
    SolInstruction,
    SolTxResponse,
    SwapIntent,
    less_slippage,
)
from remit.protocol.formats import is_http_url
from remit.sdk import Agent, Job
from remit.support.recent import Recent

_MAX_ROUTE_ACCOUNTS = 48
"""Of the 64 that a transaction may name. The rest are for setting up, and for what the wallet adds."""
_SPARE_UNITS = 20_000
"""For the wallet's own check of the output."""
_KEPT_BUILDS = 1024


def jupiter_agent(
    chain: SolanaChain,
    *,
    api_url: str = "https://api.jup.ag/swap/v2",
    api_key: str | None = None,
    name: str | None = None,
    agent_fee: Decimal | str = "0",
    dev_fee: Decimal | str = "0",
    **agent_options: Any,
) -> Agent:
    """Make an agent that quotes and builds swaps through Jupiter.

    Routes only through the venues that `chain` lists, if it lists any. It holds no key and no funds.
    """
    if not chain.routers(None):
        raise ConfigError(f'{chain.name} lists no program of the kind "jupiter"')
    if not is_http_url(api_url) or not (api_key or "").isprintable():
        raise ConfigError("api_url should begin with https://, and api_key should be one line")
    agent = Agent(
        name=name or f"{chain.name}-jupiter", capabilities=["SWAP"], chains=[chain.id], **agent_options
    )
    api = WebApi({"x-api-key": api_key} if api_key else {}, _failed, "error")
    jupiter = _Jupiter(chain, Node(chain), api_url.rstrip("/"), api)
    agent.on("close", jupiter.close)
    agent.on("execute", jupiter.execute)

    @agent.on("intent-quote")
    async def quote(intent: Intent) -> Quote | None:
        if not isinstance(intent, SwapIntent) or intent.data.amount > MAX_AMOUNT:
            return None
        if not chain.routers(intent.data.dex):
            return None
        build, quote_id = await jupiter.build(intent), str(uuid4())
        jupiter.builds.put(quote_id, build)
        fees = {"agent_fee": agent_fee, "dev_fee": dev_fee}
        return Quote(id=quote_id, intent_id=intent.id, amount_out=build.amount_out, **fees)

    return agent


@dataclass(frozen=True)
class _Build:
    bought: Asset
    setup: list[Instruction]
    route: Route
    cleanup: list[Instruction]
    tables: list[Pubkey]

    @property
    def amount_out(self) -> int:
        quoted = self.route.quoted_out_amount
        return self.bought.less_fee(quoted) if self.route.shared else quoted

    def keeping(self, least_out: int) -> list[Instruction]:
        if self.amount_out < least_out:
            raise RemitError("the price has moved since the quote", code="quote_expired")
        floor = self.bought.plus_fee(least_out) if self.route.shared else least_out
        return [*self.setup, self.route.with_floor(floor), *self.cleanup]


@dataclass
class _Jupiter:
    chain: SolanaChain
    node: Node
    url: str
    api: WebApi
    builds: Recent[str, _Build] = field(default_factory=lambda: Recent(_KEPT_BUILDS))
    """By quote, so that a swap takes one request: Jupiter allows few of them."""
    dexes: str | None = None

    async def build(self, intent: SwapIntent) -> _Build:
        swap = intent.data
        sold, bought = await self.node.assets(*map(self.chain.token, (swap.input_token, swap.output_token)))
        query = {
            "inputMint": str(sold.mint),
            "outputMint": str(bought.mint),
            "amount": str(swap.amount),
            "taker": intent.user.address,
            "slippageBps": str(int(swap.slippage * 100)),
            "maxAccounts": str(_MAX_ROUTE_ACCOUNTS),
            "wrapAndUnwrapSol": json.dumps(not (sold.wrapped or bought.wrapped)),
        }
        reply = await self._get("build", query | await self._venues())
        try:
            setup, [swapping], cleanup = (
                [_instruction(each) for each in part if each]
                for part in (
                    reply.get("setupInstructions") or [],
                    [reply["swapInstruction"]],
                    [reply.get("cleanupInstruction"), *(reply.get("otherInstructions") or [])],
                )
            )
            tables = [*map(Pubkey.from_string, reply.get("addressesByLookupTableAddress") or ())]
        except (KeyError, TypeError, ValueError):
            raise _failed("gave instructions that cannot be read") from None
        if (route := Route.read(swapping)) is None or not route.quoted_out_amount:
            raise _failed("gave a swap that is not a version 2 route")
        return _Build(bought, setup, route, cleanup, tables)

    async def execute(self, job: Job) -> SolTxResponse:
        intent, node = job.intent, self.node
        assert isinstance(intent, SwapIntent)
        build = self.builds.get(job.quote.id or "") or await self.build(intent)
        promised = less_slippage(job.quote.amount_out or 0, intent.data.slippage)
        steps = build.keeping(max(promised, intent.data.min_amount_out or 0))
        [entries] = await node.gather(ask_tables(build.tables))
        tables, user = read_tables(build.tables, entries), Pubkey.from_string(intent.user.address)
        trial = [set_compute_unit_limit(MAX_COMPUTE_UNITS), *steps]
        [simulation] = await node.gather(
            ask_simulation(compile_message(user, trial, tables, await node.blockhash()))
        )
        if (result := simulation["value"])["err"]:
            raise RemitError(f"the route fails: {describe_failure(result)}", code="simulation_failed")
        units = min(result["unitsConsumed"] * 6 // 5 + _SPARE_UNITS, MAX_COMPUTE_UNITS)
        instructions, fee = await node.budget(steps, units=units)
        return job.sol_tx(instructions, lookup_tables=[table.key for table in tables], estimated_fee=fee)

    async def close(self) -> None:
        await self.node.close()
        await self.api.close()

    async def _venues(self) -> dict[str, str]:
        """Look up Jupiter's labels for the chain's listed venues."""
        if not (listed := self.chain.named("venue")):
            return {}
        if not self.dexes:
            labels = await self._get("program-id-to-label", {})
            self.dexes = ",".join(str(labels[address]) for address in listed if address in labels)
        if not self.dexes:
            raise _failed(f"knows none of the venues that {self.chain.name} lists")
        return {"dexes": self.dexes}

    async def _get(self, path: str, query: dict[str, str]) -> dict[str, Any]:
        return await self.api.get(f"{self.url}/{path}", query)


def _instruction(given: Any) -> Instruction:
    """Convert one of Jupiter's instructions, which say `accounts` where a response says `keys`."""
    fields = {"programId": given["programId"], "keys": given["accounts"], "data": given["data"]}
    return SolInstruction.from_dict(fields).to_solders()


def _failed(what: str) -> RemitError:
    return RemitError(f"Jupiter {what}", code="jupiter_error")
