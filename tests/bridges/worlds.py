"""Two anvils with Across's own SpokePool, a relayer that shares no code with the wallet, and an owner."""

import json
import secrets
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from eth_abi import decode, encode
from eth_utils import keccak

from remit import BridgeIntent, Limit, Policy, User, Wallet
from remit.chains.evm import EvmChain, EvmKey
from remit.chains.evm.abi import APPROVE, ZERO_ADDRESS, Function, unhex
from tests.evm.worlds import MINT, Anvil, World, anvil_node
from tests.support.deals import deliver
from tests.support.servers import missing

HERE = Path(__file__).parent
SYMBOLS = ("ETH", "WETH", "USDC", "DAI")
STRANGER = "0x" + "ba" * 20


def across_file(name):
    path = HERE / "node_modules/@across-protocol" / name
    return path if path.exists() else missing(f"run `npm install --ignore-scripts` in {HERE}")


def artifact(name):
    return json.loads(across_file(f"contracts/dist/evm/artifacts/{name}.sol/{name}.json").read_text())


def code_of(name):
    code = artifact(name)["bytecode"]
    return unhex(code if isinstance(code, str) else code["object"])


def word(address):
    return unhex(address).rjust(32, b"\0")


class Abi:
    """Calls and logs by the names and types that the contract's own ABI gives."""

    def __init__(self, name):
        self.entries = {
            each.get("name"): each["inputs"] for each in artifact(name)["abi"] if "inputs" in each
        }

    def call(self, name, **values):
        inputs = self.entries[name]
        return Function(name, *map(_type, inputs)).encode(*(_value(each, values) for each in inputs))

    def topic(self, name):
        return "0x" + keccak(text=f"{name}({','.join(map(_type, self.entries[name]))})").hex()

    def read(self, name, log):
        indexed, plain = ([e for e in self.entries[name] if e["indexed"] is flag] for flag in (True, False))
        data = b"".join(map(unhex, log["topics"][1:])), unhex(log["data"])
        return {
            each["name"]: value
            for part, raw in zip((indexed, plain), data, strict=True)
            for each, value in zip(part, decode([*map(_type, part)], raw), strict=True)
        }


def _type(entry):
    return f"({','.join(map(_type, entry['components']))})" if "components" in entry else entry["type"]


def _value(entry, values):
    if "components" in entry:
        return tuple(values[each["name"]] for each in entry["components"])
    return values[entry["name"]]


class Side(Anvil):
    """One chain. Its operator is the relayer."""

    def __init__(self, url, name, number, usdc_decimals):
        self.number = number
        World.__init__(self, url)
        self.rpc("anvil_setNonce", self.operator.address, hex(number))  # So that no address is on both.
        weth = self.tokens["WETH"] = self.deploy(code_of("WETH9"))
        decimals = {"WETH": 18, "USDC": usdc_decimals, "DAI": 18}
        token = unhex(files("remit.devnet.evm").joinpath("contracts/token.hex").read_text().strip())
        for symbol in ("USDC", "DAI"):
            arguments = encode(["string", "string", "uint8"], [symbol, symbol, decimals[symbol]])
            self.tokens[symbol] = self.deploy(token + arguments)
            self.send(self.tokens[symbol], MINT.encode(self.operator.address, 10**40))
        self.fund(self.operator.address, WETH=10**9)
        settings = encode(["address", "uint32", "uint32", "address"], [weth, 3600, 2**30, ZERO_ADDRESS])
        logic = self.deploy(code_of("Ethereum_SpokePool") + settings)
        start = Function("initialize", "uint32", "address").encode(0, self.operator.address)
        self.pool = self.deploy(code_of("ERC1967Proxy") + encode(["address", "bytes"], [logic, start]))
        for address in self.tokens.values():
            self.send(address, APPROVE.encode(self.pool, 2**255))
        self.chain = EvmChain(
            id=f"eip155:{number}",
            name=name,
            rpc=url,
            tokens={
                symbol: {"address": self.tokens[symbol], "decimals": n} for symbol, n in decimals.items()
            },
            wrapped_native=weth,
            bridges={"across": {"address": self.pool, "tokens": ["USDC", "WETH"]}},
            finality=1,
        )

    def submit(self, *call, **fields):
        return super().submit(*call, chainId=self.number, **fields)

    def holdings(self, address):
        return {symbol: self.balance(address, symbol) for symbol in SYMBOLS}


class Crossing:
    """USDC has 6 decimals on `here` and 18 `there`. Both list DAI, and the bridge does not carry it."""

    def __init__(self, here_url, there_url):
        self.abi = Abi("Ethereum_SpokePool")
        self.here, self.there = Side(here_url, "here", 31337, 6), Side(there_url, "there", 31338, 18)

    def deposits(self, since=0):
        wanted = {"address": self.here.pool, "topics": [self.abi.topic("FundsDeposited")]}
        logs = self.here.rpc("eth_getLogs", wanted | {"fromBlock": hex(since)})
        return [self.abi.read("FundsDeposited", log) for log in logs]

    def fill(self, deposit=None, **changes):
        """Fill the newest deposit, or a relay that differs from it. False if the contract reverts."""
        terms = {"originChainId": self.here.number, "repaymentChainId": 1, "repaymentAddress": bytes(32)}
        data = self.abi.call("fillRelay", **(deposit or self.deposits()[-1]) | terms | changes)
        return self.there.mined(self.there.submit(self.there.pool, data))["status"] == "0x1"

    @contextmanager
    def undone(self):
        for side in (self.here, self.there):  # Undoing has wound their clocks back.
            side.rpc("evm_setTime", side.now())
        with self.here.undone(), self.there.undone():
            yield


@contextmanager
def crossing_world():
    large = "--disable-code-size-limit"
    with anvil_node(large) as here, anvil_node(large, "--chain-id", "31338") as there:
        yield Crossing(here, there)


class Owner:
    """A new key with 100 ETH, 100 WETH and 1,000 USDC and DAI on `here`, and nothing `there`."""

    def __init__(self, world, folder):
        self.world, self.store = world, str(folder / "wallet.db")
        self.secret = secrets.token_bytes(32)
        self.key = EvmKey(self.secret)
        self.address = self.key.address
        self.user = User(address=self.address, chain=world.here.chain.id)
        self.wallets = []
        world.here.fund(self.address, ETH=100, WETH=100, USDC=1000, DAI=1000)

    def policy(self, **changes):
        limits = {symbol: Limit(per_day="1000000000") for symbol in SYMBOLS}
        return Policy(**{"limits": limits, "max_bridge_fee": 1, "recipients": [STRANGER]} | changes)

    def chains(self, here=(), there=()):
        sides = ((self.world.here, here), (self.world.there, there))
        return [EvmChain(**dict(side.chain) | dict(changes)) for side, changes in sides]

    def wallet(self, *, policy=None, signers=None, **changes):
        """Each call is a restart: another Wallet on the same store."""
        wallet = Wallet(
            self.chains(**changes), signers or [self.key], policy or self.policy(), store=self.store
        )
        self.wallets.append(wallet)
        return wallet

    async def close(self):
        for wallet in self.wallets:
            await wallet.close()

    def intent(self, amount="50", symbol="USDC", **options):
        token = self.world.here.chain.token(symbol)
        to = self.world.there.chain.id
        return BridgeIntent.of(token.address, token.units(amount), to, user=self.user, **options)

    def terms(self, intent):
        """An honest deposit's arguments, at a fee of 0.1%."""
        here, there, amount = self.world.here, self.world.there, intent.data.amount
        symbol = here.chain.token(intent.data.token).symbol.replace("WETH", "ETH").replace("ETH", "WETH")
        now = here.now()
        return {
            "depositor": word(self.address),
            "recipient": word(self.address),
            "inputToken": word(here.tokens[symbol]),
            "outputToken": word(there.tokens[symbol]),
            "inputAmount": amount,
            "outputAmount": amount * (10**12 if symbol == "USDC" else 1) * 999 // 1000,
            "destinationChainId": there.number,
            "exclusiveRelayer": bytes(32),
            "quoteTimestamp": now - 60,
            "fillDeadline": now + 7200,
            "exclusivityParameter": 0,
            "message": b"",
        }

    def transaction(self, intent, terms, tail=b""):
        data = self.world.abi.call("deposit", **terms) + tail
        value = intent.data.amount if intent.data.token == "native" else 0
        return {
            "to": self.world.here.pool,
            "data": "0x" + data.hex(),
            "value": str(value),
            "gasLimit": "200000",
        }

    def deal(self, intent=None, *, tail=b"", quoted=None, **changes):
        """An honest quote, and its deposit with these changes."""
        terms = self.terms(intent := intent or self.intent())
        tx = self.transaction(intent, terms | changes, tail)
        return deliver(intent, amount_out=quoted or terms["outputAmount"], tx=tx)


async def deposited(wallet, delivery):
    """Carry a bridge on until its funds have left, or it has ended."""
    receipt = await wallet.commit(delivery)
    for _ in range(500):
        if receipt.awaits_fill or receipt.status != "pending":
            return receipt
        receipt = await wallet.refresh(receipt)
    raise AssertionError(receipt.detail)
