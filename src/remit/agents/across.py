"""An agent that writes deposits for Across, priced by `GET /suggested-fees`. It holds no key and no funds."""

import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

from remit.agents.web_api import WebApi
from remit.chains.config import Chain
from remit.chains.evm.abi import ZERO_ADDRESS
from remit.chains.evm.across import Deposit
from remit.chains.evm.bridges import Route, at_par, routes
from remit.chains.evm.config import EvmChain, is_dex
from remit.protocol import NATIVE, BridgeIntent, ConfigError, EthTxResponse, Quote, RemitError
from remit.protocol.formats import printable, same_address
from remit.sdk import Agent, Job
from remit.support.recent import Recent

__all__ = ["FillTerms", "across_agent", "deposit_agent"]

_DEPOSIT_GAS = 200_000
_KEPT_DEPOSITS = 1024
_LONGEST_FILL_S = 5 * 3600


class FillTerms(NamedTuple):
    """What relayers would fill a deposit for. Times are Unix seconds."""

    amount_out: int
    quoted_at: int
    fill_deadline: int


def across_agent(
    chains: Sequence[Chain],
    bridge: str = "across",
    *,
    api_key: str | None = None,
    integrator_id: str | None = None,
    **options: Any,
) -> Agent:
    """Bids between the chains that list this bridge with an `api`. Other options go to `deposit_agent`."""
    if integrator_id and not re.fullmatch(r"0x[0-9a-fA-F]{4}", integrator_id):
        raise ConfigError("an integrator id is two bytes in hex, like 0x00a1")
    if not (api_key or "").isprintable():
        raise ConfigError("api_key should be one line")
    priced = [c for c in chains if isinstance(c, EvmChain) and bridge in c.bridges and c.bridges[bridge].api]
    if len(priced) < 2:
        raise ConfigError(f"fewer than two chains list the bridge {printable(bridge, 60)} with an `api`")
    api = WebApi({"authorization": f"Bearer {api_key}"} if api_key else {}, _failed, "message")
    terms_for = partial(_suggested, api, {"integratorId": integrator_id} if integrator_id else {})
    tag = bytes.fromhex((integrator_id or "")[2:])
    agent = deposit_agent(priced, bridge, terms_for, tag=tag, **options)
    agent.on("close", api.close)
    return agent


def deposit_agent(
    chains: Sequence[Chain],
    bridge: str,
    terms_for: Callable[[Route, int], Awaitable[FillTerms]],
    *,
    tag: bytes = b"",
    name: str | None = None,
    agent_fee: Decimal | str = "0",
    dev_fee: Decimal | str = "0",
    **agent_options: Any,
) -> Agent:
    """Make an agent that bids what `terms_for(route, amount)` says, and writes the deposit for it.

    A route has the `source` and `destination` chains, and the `deposited` and `filled` tokens.
    `tag` is an integrator id. Other options go to `Agent`.
    """
    by_id = {chain.id: chain for chain in chains}
    agent = Agent(name=name or bridge, capabilities=[BridgeIntent], chains=[*by_id], **agent_options)
    quoted: Recent[str, tuple[Route, FillTerms]] = Recent(_KEPT_DEPOSITS)

    @agent.on("intent-quote")
    async def quote(intent: BridgeIntent) -> Quote | None:
        asked, there = intent.data, by_id.get(intent.data.destination_chain)
        found = routes(by_id[asked.source_chain], there, asked.token) if there else []
        route = next((each for each in found if each.name == bridge), None)
        if route is None or not is_dex(bridge, asked.bridge):
            return None
        terms, quote_id = await terms_for(route, asked.amount), str(uuid4())
        if terms.amount_out <= 0:
            raise RemitError("the amount does not cover the relayer's fee", code="no_route")
        quoted.put(quote_id, (route, terms))
        fees = {"agent_fee": agent_fee, "dev_fee": dev_fee}
        return Quote(id=quote_id, intent_id=intent.id, amount_out=terms.amount_out, **fees)

    @agent.on("execute")
    async def execute(job: Job) -> EthTxResponse:
        intent = job.intent
        assert isinstance(intent, BridgeIntent)
        if (kept := quoted.get(job.quote.id or "")) is None:
            raise RemitError("the agent no longer has this quote", code="quote_expired")
        (route, terms), amount = kept, intent.data.amount
        deposit = Deposit(
            depositor=intent.user.address,
            recipient=intent.user.address,
            input_token=route.deposited.address,
            output_token=route.filled.address,
            input_amount=amount,
            output_amount=terms.amount_out,
            destination=route.destination.number,
            exclusive_relayer=ZERO_ADDRESS,
            quoted_at=terms.quoted_at,
            fill_deadline=terms.fill_deadline,
            exclusivity=0,
        )
        return job.eth_tx(
            to=route.source.bridges[bridge].address,
            data="0x" + deposit.encode(tag).hex(),
            value=amount if intent.data.token == NATIVE else 0,
            gas_limit=_DEPOSIT_GAS,
        )

    return agent


async def _suggested(api: WebApi, extra: Mapping[str, str], route: Route, amount: int) -> FillTerms:
    bridge = route.source.bridges[route.name]
    query = {
        "inputToken": route.deposited.address,
        "outputToken": route.filled.address,
        "originChainId": str(route.source.number),
        "destinationChainId": str(route.destination.number),
        "amount": str(amount),
    }
    if route.deposited.decimals != route.filled.decimals:
        query["allowUnmatchedDecimals"] = "true"
    reply = await api.get(f"{(bridge.api or '').rstrip('/')}/suggested-fees", {**query, **extra})
    try:
        terms = FillTerms(*(int(reply[name]) for name in ("outputAmount", "timestamp", "fillDeadline")))
        is_our_pool = same_address(reply["spokePoolAddress"], bridge.address)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise _failed("gave fees that cannot be read") from None
    if not is_our_pool:
        raise _failed(f"names another contract than the one that {route.source.name} lists")
    if reply.get("isAmountTooLow"):
        raise RemitError("the amount is too small for Across's relayers", code="no_route")
    return terms._replace(
        amount_out=min(terms.amount_out, at_par(amount, route.deposited, route.filled)),
        fill_deadline=min(terms.fill_deadline, int(time.time()) + _LONGEST_FILL_S),
    )


def _failed(what: str) -> RemitError:
    return RemitError(f"Across's API {what}", code="across_error")
