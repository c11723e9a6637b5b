"""`hub = "embedded"`: a hub and the ready-made agents in the wallet's own process.

The agents are trusted no more than any others. They hold no key, and the wallet checks what they write.
"""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from remit.actions.models import open_model
from remit.chains.config import Chain
from remit.protocol import ConfigError, Delivery, Intent, SwapIntent
from remit.protocol.frames import Result
from remit.sdk import Client, HubError, IntentFailed
from remit.sdk.link import Link
from remit.wallet.config import DEFAULT_HUB, Config
from remit.wallet.keyfiles import identity_at

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from remit.hub import Hub
    from remit.sdk import Agent

# An auction closes as soon as every agent has answered. This only has to outlast a slow node's timeout.
_QUOTE_WINDOW_S = 25


def open_client(config: Config) -> Client:
    """The client that a remit.toml describes. Nothing is started or connected until it is used."""
    if not config.embedded and "://" not in config.hub:
        raise ConfigError(f'`hub` should be "embedded", or a URL like {DEFAULT_HUB}')
    options: dict[str, Any] = {
        "identity": identity_at(config.identity_path),
        "store": config.store_for("client"),
        "allowed_agents": config.policy.agents,
        "known_agents": config.known_agents,
    }
    return EmbeddedClient(config, **options) if config.embedded else Client(config.hub, **options)


def embedded_agents(config: Config) -> tuple[list["Agent"], dict[str, list[str]]]:
    """The ready-made agents for the configured chains, and by chain id why any swap agent is missing.

    Each has the identity that `remit agent` would give it, so `policy.agents` can list it.
    """
    from remit.agents.balances import balance_agent
    from remit.agents.planners import model_planner, rule_planner
    from remit.agents.planners.model import MODEL_FEE

    def made(name: str, make: Callable[..., "Agent"], fee: str = "0") -> "Agent":
        return make(name=name, agent_fee=fee, identity=identity_at(config.agent_identity_path(name)))

    chains = config.open_chains()
    agents, missing = [made("balances", partial(balance_agent, chains))], dict[str, list[str]]()
    agents.append(made("planner", rule_planner))
    if config.model:  # It is opened only for a job. The fee names no payee, so it only orders the quotes.
        agents.append(made("model-planner", partial(model_planner, partial(open_model, config)), MODEL_FEE))
    for chain in chains:
        for kind, make in _makers(chain):
            try:
                agents.append(made(f"{chain.name}-{kind}", make))
            except ConfigError as error:  # Such as a router that only its owner's decoder knows.
                missing.setdefault(chain.id, []).append(error.message)
    for bridge in priced_bridges(chains):
        from remit.agents.across import across_agent

        agents.append(made(bridge, partial(across_agent, chains, bridge, **across_credentials())))
    return agents, missing


def across_credentials() -> dict[str, Any]:
    names = {"api_key": "ACROSS_API_KEY", "integrator_id": "ACROSS_INTEGRATOR_ID"}
    return {option: os.environ.get(name, "").strip() or None for option, name in names.items()}


def priced_bridges(chains: Sequence[Chain]) -> list[str]:
    """The bridges that two chains or more list with an `api`, and so that the Across agent can serve."""
    names = [n for chain in chains for n, bridge in getattr(chain, "bridges", {}).items() if bridge.api]
    return [name for name in dict.fromkeys(names) if names.count(name) > 1]


def _makers(chain: Chain) -> Iterator[tuple[str, Callable[..., "Agent"]]]:
    from remit.chains.evm import EvmChain
    from remit.chains.solana import SolanaChain

    if isinstance(chain, EvmChain):
        from remit.agents.evm_transfer import evm_transfer_agent
        from remit.agents.uniswap import uniswap_agent

        yield "transfer", partial(evm_transfer_agent, chain)
        for router in chain.routers:
            yield router, partial(uniswap_agent, chain, router)
    elif isinstance(chain, SolanaChain):
        from remit.agents.jupiter import jupiter_agent
        from remit.agents.solana_transfer import solana_transfer_agent

        yield "transfer", partial(solana_transfer_agent, chain)
        yield "jupiter", partial(jupiter_agent, chain, api_key=os.environ.get("JUPITER_API_KEY"))


class EmbeddedClient(Client):
    """A Client that starts its own hub and agents on first use, and stops them when it is closed.

    The hub keeps its records in memory, so processes that share a home each have their own.
    """

    def __init__(self, config: Config, **options: Any) -> None:
        super().__init__(DEFAULT_HUB, **options)  # `_start` replaces the URL before anything connects.
        self._config = config
        self._starting = asyncio.Lock()
        self._running: AsyncExitStack | None = None
        self._missing: dict[str, list[str]] = {}

    async def submit(self, intent: Intent, **options: Any) -> Delivery:
        try:
            return await super().submit(intent, **options)
        except IntentFailed as failure:
            if failure.code != "no_agents":
                raise
            why = "no ready-made agent does this; for others, set `hub` to a hub's URL"
            if self._config.policy.agents is not None:
                why = "`policy.agents` may leave out the ready-made ones, whose ids `remit keys` shows"
            if isinstance(intent, SwapIntent) and intent.user.chain in self._missing:
                why = "; ".join(self._missing[intent.user.chain])
            raise IntentFailed(f"{failure}: {why}", code=failure.code, intent_id=failure.intent_id) from None

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            async with self._starting:
                running, self._running = self._running, None
                if running:
                    await running.aclose()
            self._starting = asyncio.Lock()

    async def _ask(self, frame: dict[str, Any], **options: Any) -> Result:
        """A report on another process's auction is dropped, since the hub that held it has gone."""
        is_report = frame["type"] == "report"
        try:
            if self._running or not is_report:
                return await super()._ask(frame, **options)
        except HubError as error:
            if not (is_report and error.code == "not_found"):
                raise
        return {"type": "result", "id": 0}

    async def _connect(self) -> Link:
        async with self._starting:
            self._running = self._running or await self._start()
        return await super()._connect()

    async def _start(self) -> AsyncExitStack:
        agents, self._missing = embedded_agents(self._config)
        async with AsyncExitStack() as stack:
            hub = await stack.enter_async_context(_private_hub(self.public_key, agents))
            for agent in agents:
                await stack.enter_async_context(agent.connected(hub.url))
            self._url = hub.url
            return stack.pop_all()


def _private_hub(client_id: str, agents: list["Agent"]) -> "Hub":
    """A hub on a free loopback port, that admits only these identities and serves no HTTP route."""
    from starlette.responses import Response

    from remit.hub import Hub

    class PrivateHub(Hub):
        def _api(self, *_: object) -> "ASGIApp":
            return Response(status_code=403)

    return PrivateHub(
        quote_window_s=_QUOTE_WINDOW_S,
        drain_s=0,
        retention_s=3600,
        allowed_clients=[client_id],
        allowed_agents=[agent.public_key for agent in agents],
    )
