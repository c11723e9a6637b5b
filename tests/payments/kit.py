"""An owner with a fresh key, home and store on chains that all tests share, and that owner's doors."""

import asyncio
import json
import secrets
import tomllib
import urllib.request
from contextlib import asynccontextmanager
from functools import cache
from unittest.mock import patch

import httpx2
import mcp
import tomlkit
import typer
from typer.testing import CliRunner

from remit import ChatAgent, Desk, FunctionModel, Swarm
from remit.actions import add_wallet_actions, send_intent, swap_intent
from remit.agents.evm_transfer import transfer_transaction
from remit.apps.cli import app
from remit.apps.console import open_console
from remit.apps.mcp import mcp_server
from remit.chains.evm import EvmKey
from remit.chains.evm.abi import Function
from remit.chains.evm.imports import keeping_recursion_limit
from remit.chains.solana import SolanaKey
from tests.payments import signers
from tests.support.deals import deliver
from tests.support.faults import FaultyProxy, Http

with keeping_recursion_limit():
    from eth_account import Account

GWEI, HOUR, DAY = 10**9, 3600, 24 * 3600
_commands = cache(typer.main.get_command)  # Building them takes longer than most of them run.
_ALLOWANCE = Function("allowance", "address", "address")


def new_address():
    return Account.from_key(secrets.token_bytes(32)).address


async def yes(verdict):
    return verdict.approval("the tester")


def roles(run):
    return [each.role for each in run.receipt.transactions]


def rpc(url, method, *params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body) as reply:
        return json.load(reply)["result"]


class Owner:
    """The policy covers swaps, and sends to `friend`. A send to `stranger` needs a person."""

    def __init__(self, market, home, stack):
        self.market, self.evm, self.home, self._stack = market, market.evm, home, stack
        self.secret = secrets.token_bytes(32)
        self.address, self.solana_address = EvmKey(self.secret).address, SolanaKey(self.secret).address
        self.friend, self.stranger = new_address(), new_address()
        self.evm.fund(self.address, ETH="10", USDC="1000")
        self.config_path = home / "remit.toml"
        self.settings = tomllib.loads(market.config_path.read_text()) | {"data": "."}
        for chain in self.settings["chains"].values():
            del chain["key"]
            chain.pop("password_file", None)
            chain |= {
                "signer": f"{signers.__name__}:Steered",
                "signer_options": {"secret": self.secret.hex()},
            }
        home.mkdir()
        self.configure(policy={"recipients": [self.friend]})

    def configure(self, *, evm=(), policy=(), limits=(), **settings):
        """Change remit.toml, for the desks that are opened from now on."""
        self.settings |= settings
        self.settings["chains"]["evm"].update(evm)
        self.settings["policy"].update(policy)
        self.settings["policy"]["limits"].update(limits)
        self.config_path.write_text(tomlkit.dumps(self.settings))

    def use_proxy(self):
        """Reach the EVM node through `proxy`, in the desks that are opened from now on."""
        self.proxy = self._stack.enter_context(FaultyProxy(self.evm.url))
        self.configure(evm={"rpc": self.proxy.url})

    def before_signing(self, hook):
        signers.HOOKS[self.secret.hex()] = hook

    # The chain, which is the judge

    def usdc(self, address=None):
        return self.evm.balance(address or self.address, "USDC") / 10**6

    def nonce(self):
        return int(rpc(self.evm.url, "eth_getTransactionCount", self.address, "latest"), 16)

    def allowance(self):
        token, router = self.evm.chain.token("USDC"), self.evm.chain.routers["alpha"]
        method, params = _ALLOWANCE.eth_call(token.address, self.address, router.address)
        return int(rpc(self.evm.url, method, *params), 16)

    def sign_elsewhere(self, nonce, to, data="0x", value=0):
        """Send as another wallet with the same key would, outbidding what waits on that nonce."""
        fees = {"gas": 200_000, "maxFeePerGas": 50 * GWEI, "maxPriorityFeePerGas": 20 * GWEI}
        fields = {"chainId": self.evm.chain.number, "nonce": nonce, "to": to, "data": data, "value": value}
        raw = Account.sign_transaction(fields | fees, self.secret).raw_transaction.to_0x_hex()
        return rpc(self.evm.url, "eth_sendRawTransaction", raw)

    def reject_broadcasts(self):
        """Have the node turn each broadcast down, until `proxy.hosted` is cleared."""
        self.proxy.hosted = _Rejecting()

    # The doors

    async def desk(self):
        """A desk with connections of its own, as another process has."""
        return await self._stack.enter_async_context(Desk.from_config(self.config_path))

    async def send(self, desk, amount="5", to=None, **options):
        return await desk.run(send_intent(desk.wallet, amount, "USDC", to or self.friend), **options)

    async def swap(self, desk, amount="50", **options):
        return await desk.run(swap_intent(desk.wallet, amount, "USDC", "WETH", dex="alpha"), **options)

    async def swap_as_far_as_its_approval(self, desk, key="k"):
        """Leaves the ERC-20 approval mined, and the swap unsigned."""
        self.evm.pause_mining()
        run = await self.swap(desk, key=key, wait_s=0)
        self.evm.resume_mining()
        assert (roles(run), self.allowance()) == (["approve"], 50 * 10**6)
        return run

    def delivery(self, wallet, amount="5", to=None, token="USDC", **options):
        """An honest send that no hub has seen."""
        intent = send_intent(wallet, amount, token, to or self.friend)
        return deliver(intent, tx=transfer_transaction(intent), **options)

    async def cli(self, *arguments, code=0):
        """The command in a thread of this process. Nobody is at its keyboard."""
        with patch("signal.signal"), patch("typer.testing._get_command", _commands):
            line = [*map(str, arguments), "--home", str(self.home)]
            done = await asyncio.to_thread(CliRunner().invoke, app, line, catch_exceptions=False)
        assert code in (None, done.exit_code), done.output
        return done

    async def json(self, *arguments, code=0):
        return json.loads((await self.cli(*arguments, "--json", code=code)).stdout)

    @asynccontextmanager
    async def mcp(self):
        async with mcp.Client(mcp_server(await self.desk())) as client:
            yield client

    @asynccontextmanager
    async def console(self):
        async with open_console(await self.desk()) as link, console_client(link) as http:
            yield http

    async def chat(self, *replies, seen=None, setup=None, **tools):
        """A swarm whose model gives these replies in turn, and then only words."""
        script = iter(replies)

        def answer(messages, tools):
            if seen is not None:
                seen.append((messages, tools))
            return next(script, "Noted.")

        agent = ChatAgent("assistant", model=FunctionModel(answer))
        swarm = Swarm([agent], store=self.home / "chat.db", **setup or {})
        add_wallet_actions(swarm, await self.desk(), agent="assistant", **tools)
        return await self._stack.enter_async_context(swarm)


def console_client(link):
    url, _, token = link.partition("/#token=")
    headers = {"Authorization": f"Bearer {token}"}
    return httpx2.AsyncClient(base_url=url, headers=headers, trust_env=False, verify=False, timeout=60)


class _Rejecting:
    def serve(self, request, forward):
        def answer(call):
            if call["method"] != "eth_sendRawTransaction":
                return forward(call)
            return {"jsonrpc": "2.0", "id": call["id"], "error": {"code": -32000, "message": "not allowed"}}

        return Http(200, [*map(answer, request)] if isinstance(request, list) else answer(request))
