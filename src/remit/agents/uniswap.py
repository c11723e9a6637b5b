"""An agent that swaps through one of Uniswap's routers. It holds no key and no funds."""

from decimal import Decimal
from typing import Any

from remit.agents.uniswap_routes import Exchange, Route
from remit.chains.evm.config import EvmChain, is_dex
from remit.chains.evm.uniswap import v2_swap_calldata, v3_swap_calldata
from remit.chains.rpc import Rpc
from remit.protocol import EthTxResponse, Quote, RemitError, SwapIntent
from remit.sdk import Agent, Job

__all__ = ["uniswap_agent", "v2_swap_calldata", "v3_swap_calldata"]


def uniswap_agent(
    chain: EvmChain,
    router_name: str,
    *,
    name: str | None = None,
    agent_fee: Decimal | str = "0",
    dev_fee: Decimal | str = "0",
    **agent_options: Any,
) -> Agent:
    """Bids the output of the best route through one of the chain's routers. Other options go to `Agent`."""
    rpc = Rpc(chain.rpc)
    exchange = Exchange(chain, router_name, rpc)
    agent = Agent(name=name or router_name, capabilities=["SWAP"], chains=[chain.id], **agent_options)
    agent.on("close", rpc.close)

    async def route_for(intent: SwapIntent) -> Route:
        if (route := await exchange.best_route(intent)) is None:
            raise RemitError(f"{router_name} has no route for this swap", code="no_route")
        return route

    @agent.on("intent-quote")
    async def quote(intent: SwapIntent) -> Quote | None:
        if not is_dex(router_name, intent.data.dex):
            return None
        amount_out = (await route_for(intent)).amount_out
        return Quote(intent_id=intent.id, agent_fee=agent_fee, dev_fee=dev_fee, amount_out=amount_out)

    @agent.on("execute")
    async def execute(job: Job) -> EthTxResponse:
        assert isinstance(job.intent, SwapIntent) and job.quote.amount_out
        route = await route_for(job.intent)
        tx = await exchange.transaction(job.intent, route, job.quote.amount_out)
        return job.eth_tx(**dict(tx), estimated_gas=route.typical_gas)

    return agent
