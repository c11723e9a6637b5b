"""A hub, three chains, the ready-made agents, a shop and a funded wallet, all on loopback."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack, contextmanager
from decimal import Decimal
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

import tomlkit

from remit.protocol import format_amount

if TYPE_CHECKING:
    from remit.actions import Desk
    from remit.chains.config import Chain
    from remit.chains.evm import EvmChain
    from remit.devnet.evm import Relayer
    from remit.devnet.shop import Shop
    from remit.sdk import Agent

_DOLLARS_PER_ETH = Decimal(2000)
_ROLLUP_NUMBER = 31338


class Playground:
    """Runs in threads of its own between `__enter__` and `__exit__`, and writes `home/remit.toml` for it.

    The wallet's keys and records go in `home/data`. Its policy covers swaps, bridges and the shop, and asks
    about transfers. On `rollup` it has the same address as on `evm`, and only ETH for gas.
    `more_agents` is given the playground once its chains are up.
    """

    hub_url: str
    shop: "Shop"
    relayer: "Relayer"

    def __init__(
        self,
        home: str | os.PathLike[str],
        *,
        data: str = "devnet",
        more_agents: Callable[[Self], Sequence["Agent"]] = lambda _: (),
    ) -> None:
        from remit.chains.evm import EvmKey
        from remit.chains.solana import SolanaKey
        from remit.devnet.evm import EvmDevnet
        from remit.devnet.solana import SolanaDevnet

        self.home = Path(home).expanduser().absolute()
        self.config_path = self.home / "remit.toml"
        self.evm, self.evm_key = EvmDevnet(), EvmKey.generate()
        self.rollup = EvmDevnet("rollup", _ROLLUP_NUMBER)
        self.solana, self.solana_key = SolanaDevnet(), SolanaKey.generate()
        self._data = data
        self._more_agents = more_agents

    def __enter__(self) -> Self:
        from remit.devnet.evm import Relayer
        from remit.devnet.shop import Shop

        with ExitStack() as stack:
            stack.enter_context(self.evm).fund(self.evm_key.address, ETH="100", USDC="100000", WETH="10")
            stack.enter_context(self.rollup).fund(self.evm_key.address, ETH="1")
            self.relayer = stack.enter_context(Relayer(self.evm, self.rollup))
            stack.enter_context(self.solana).fund(self.solana_key.address, SOL="100", USDC="100000")
            self.shop, agents = Shop(self.evm, self.solana), [*self._agents(), *self._more_agents(self)]
            self.hub_url = stack.enter_context(_market(self.home / self._data / "hub.db", agents, self.shop))
            self._write_home()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def desk(self) -> "Desk":
        """A client and the funded wallet. Use it in `async with`."""
        from remit.actions import Desk

        return Desk.from_config(self.config_path)

    def describe(self) -> dict[str, Any]:
        """Where everything is, as `remit dev --json` prints it."""
        return {
            "hub": self.hub_url,
            "shop": self.shop.url,
            "evm": _describe_evm(self.evm.chain, self.evm_key.address),
            "rollup": _describe_evm(self.rollup.chain, self.evm_key.address),
            "solana": _describe(self.solana.chain, self.solana_key.address),
        }

    def _agents(self) -> list["Agent"]:
        from remit.agents.balances import balance_agent
        from remit.agents.evm_transfer import evm_transfer_agent
        from remit.agents.market_maker import market_maker_agent
        from remit.agents.planners import rule_planner
        from remit.agents.solana_transfer import solana_transfer_agent
        from remit.agents.uniswap import uniswap_agent

        evm, rollup, solana = self.evm.chain, self.rollup.chain, self.solana.chain
        return [
            *(uniswap_agent(evm, router, name=f"{router}-swapper") for router in evm.routers),
            evm_transfer_agent(evm, name="evm-courier"),
            *(uniswap_agent(rollup, router, name=f"rollup-{router}-swapper") for router in rollup.routers),
            evm_transfer_agent(rollup, name="rollup-courier"),
            self.relayer.agent(),
            market_maker_agent(solana, self.solana.maker, self.solana.prices, name="market-maker"),
            solana_transfer_agent(solana, name="solana-courier"),
            rule_planner(),
            balance_agent([evm, solana, rollup]),
        ]

    def _write_home(self) -> None:
        folder, data = self.home / self._data, self._data
        self.evm_key.save(folder / "evm.json", "", weak=True)
        self.solana_key.save(folder / "solana.json")
        (folder / "password").write_text("")
        evm, rollup = (
            _settings(each.chain, key=f"{data}/evm.json", password_file=f"{data}/password")
            for each in (self.evm, self.rollup)
        )
        solana = _settings(self.solana.chain, key=f"{data}/solana.json")
        prices = {
            "evm": (on_evm := {"USDC": Decimal(1), "ETH": _DOLLARS_PER_ETH, "WETH": _DOLLARS_PER_ETH}),
            "rollup": on_evm,
            "solana": {symbol: Decimal(price) for symbol, price in self.solana.prices.items()},
        }
        policy = {
            "max_slippage": 5,
            "max_bridge_fee": 1,
            "fees": {"token": "evm:USDC", "per_request": "1", "per_day": "1000"},
            "hosts": [urlsplit(self.shop.url).netloc],
            "limits": {
                symbol: {"per_day": "1000000" if price < 50 else "1000"}
                for on in prices.values()
                for symbol, price in on.items()
            },
            "price_floors": {  # Half the going price.
                f"{name}:{sell}/{buy}": format_amount(int(on[sell] / on[buy] / 2 * 10**12), 12)
                for name, on in prices.items()
                for sell, buy in permutations(on, 2)
            },
        }
        settings = {
            "environment": False,
            "hub": self.hub_url,
            "default_chain": "evm",
            "data": data,
            "policy": policy,
            "chains": {"evm": evm, "solana": solana, "rollup": rollup},
        }
        self.config_path.write_text(tomlkit.dumps(settings), encoding="utf-8")


@contextmanager
def _market(database: Path, agents: Sequence["Agent"], shop: "Shop") -> Iterator[str]:
    """A hub with these agents, and the shop, on an event loop of their own, for sync and async callers."""
    from remit.hub import Hub

    url: Future[str] = Future()
    stop: Future[None] = Future()

    async def serve() -> None:
        try:
            async with AsyncExitStack() as stack:
                hub = await stack.enter_async_context(Hub(database, drain_s=1))
                for agent in agents:
                    await stack.enter_async_context(agent.connected(hub.url))
                await stack.enter_async_context(shop)
                url.set_result(hub.url)
                await asyncio.wrap_future(stop)
        except Exception as error:
            if url.done():
                raise
            url.set_exception(error)

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="remit-playground", daemon=True)
    thread.start()
    try:
        yield url.result()
    finally:
        stop.set_result(None)
        thread.join()


def _tokens(chain: "Chain") -> dict[str, Any]:
    return {token.symbol: {"address": token.address, "decimals": token.decimals} for token in chain.tokens}


def _describe(chain: "Chain", wallet: str) -> dict[str, Any]:
    return {"chain": chain.id, "rpc": chain.rpc, "wallet": wallet, "tokens": _tokens(chain)}


def _describe_evm(chain: "EvmChain", wallet: str) -> dict[str, Any]:
    routers = {name: router.address for name, router in chain.routers.items()}
    bridges = {name: bridge.address for name, bridge in chain.bridges.items()}
    return _describe(chain, wallet) | {
        "router": next(iter(routers.values())),
        "routers": routers,
        "bridges": bridges,
    }


def _settings(chain: "Chain", **files: str) -> dict[str, Any]:
    plain = chain.model_dump(
        mode="json", exclude_defaults=True, exclude_none=True, exclude={"name", "native"}
    )
    tokens = {each.symbol: each.model_dump(exclude={"symbol"}) for each in chain.tokens}
    return plain | files | {"tokens": tokens}
