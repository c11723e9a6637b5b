"""Two chains with the same tokens and prices: the devnet, and anvil with Uniswap's own bytecode."""

import http.client
import json
import math
import subprocess
import time
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path

from eth_abi import encode

from remit.chains.evm import EvmChain
from remit.chains.evm.abi import APPROVE, BALANCE_OF, DEPOSIT, TRANSFER, ZERO_ADDRESS, Function, unhex
from remit.chains.evm.imports import keeping_recursion_limit
from remit.chains.rpc import RpcError
from remit.devnet.evm import EvmDevnet
from tests.support.servers import free_port, listening, missing, program, wait_until

with keeping_recursion_limit():
    from eth_account import Account

HERE = Path(__file__).parent
MODULES = HERE / "node_modules"
GWEI = 10**9
NEVER = 2**40
MINT = Function("mint", "address", "uint256")
ALLOWANCE = Function("allowance", "address", "address")
DECIMALS = {"USDC": 6, "WETH": 18, "DAI": 18, "USDT": 6, "FEE": 6}
# Every pool holds WETH, so any other pair takes two hops.
POOLS = ("USDC", "DAI", "USDT", "FEE")
PRICE = 2000
POOL_WETH = 1000


def npm_file(name):
    path = MODULES / name
    return path if path.exists() else missing(f"run `npm install --ignore-scripts` in {HERE}")


def uniswap_code(package, name):
    path = next(npm_file(f"@uniswap/{package}").glob(f"[ab]*/**/{name}.json"))
    return bytes.fromhex(json.loads(path.read_text())["bytecode"].removeprefix("0x"))


@cache
def compiled(name):
    import vyper

    return unhex(vyper.compile_code((HERE / "contracts" / f"{name}.vy").read_text())["bytecode"])


class World:
    """A node, an operator's account on it, and `chain`, the settings of a wallet that uses it."""

    def __init__(self, url):
        self.url = url
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
        self.operator = Account.from_key(b"o" * 32)
        self.tokens = {}
        self.give_ether(self.operator.address, 10**30)

    def rpc(self, method, *params):
        return self.batch([(method, params)])[0]

    def batch(self, calls):
        body = json.dumps(
            [{"jsonrpc": "2.0", "id": n, "method": m, "params": p} for n, (m, p) in enumerate(calls)]
        )
        self.connection.request("POST", "/", body.encode(), {"Content-Type": "application/json"})
        replies = json.load(self.connection.getresponse())
        for error in (reply["error"] for reply in replies if "error" in reply):
            raise RpcError(error["code"], error["message"])
        return [reply["result"] for reply in replies]

    def submit(self, to, data=b"", value=0, *, by=None, **fields):
        sender = by or self.operator
        fields = {
            "chainId": 31337,
            "nonce": int(self.rpc("eth_getTransactionCount", sender.address, "pending"), 16),
            "gas": 8_000_000 if sender is self.operator else 500_000,
            "maxFeePerGas": 100 * GWEI,
            "maxPriorityFeePerGas": GWEI,
            "to": unhex(to),
            "data": data,
            "value": value,
        } | fields
        return self.rpc("eth_sendRawTransaction", sender.sign_transaction(fields).raw_transaction.to_0x_hex())

    def send(self, *call, **options):
        receipt = self.mined(self.submit(*call, **options))
        assert receipt["status"] == "0x1"
        return receipt

    def mined(self, name):
        return wait_until(lambda: self.rpc("eth_getTransactionReceipt", name), "a receipt")

    def deploy(self, code, *addresses):
        return self.send("0x", code + encode(["address"] * len(addresses), addresses))["contractAddress"]

    def read(self, function, to, *arguments):
        method, params = function.eth_call(to, *arguments)
        return int(self.rpc(method, *params), 16)

    def balance(self, address, symbol):
        if symbol == "ETH":
            return int(self.rpc("eth_getBalance", address, "latest"), 16)
        return self.read(BALANCE_OF, self.tokens[symbol], address)

    def allowance(self, address, symbol, spender):
        return self.read(ALLOWANCE, self.tokens[symbol], address, spender)

    def nonce(self, address):
        return int(self.rpc("eth_getTransactionCount", address, "latest"), 16)

    def now(self):
        return max(int(time.time()), int(self.rpc("eth_getBlockByNumber", "latest", False)["timestamp"], 16))

    def fund(self, address, **amounts):
        for symbol, amount in amounts.items():
            units = amount * 10 ** DECIMALS.get(symbol, 18)
            if symbol == "ETH":
                self.give_ether(address, units)
            elif symbol == "WETH":
                self.send(self.tokens[symbol], DEPOSIT.encode(), units)
                self.send(self.tokens[symbol], TRANSFER.encode(address, units))
            else:
                self.send(self.tokens[symbol], MINT.encode(address, units))

    def add_tokens(self, *plain):
        code = unhex(files("remit.devnet.evm").joinpath("contracts/token.hex").read_text().strip())
        for symbol in plain:
            arguments = encode(["string", "string", "uint8"], [symbol, symbol, DECIMALS[symbol]])
            self.tokens[symbol] = self.deploy(code + arguments)
        self.tokens |= {symbol: self.deploy(compiled("quirky")) for symbol in ("USDT", "FEE")}

    def liquidity(self, symbol, spender, other="WETH", price=PRICE):
        """Ready the operator to fill a pool, and return its two tokens and their amounts."""
        amounts = {symbol: POOL_WETH * price, other: POOL_WETH}
        self.fund(self.operator.address, **amounts)
        units = {self.tokens[name].lower(): amount * 10 ** DECIMALS[name] for name, amount in amounts.items()}
        for token, amount in units.items():
            self.send(token, APPROVE.encode(spender, 0))
            self.send(token, APPROVE.encode(spender, amount))
        return (*sorted(units), *(units[token] for token in sorted(units)))

    def finish(self, routers):
        self.send(self.tokens["FEE"], Function("setFee", "uint256").encode(2))
        self.desk = self.deploy(compiled("desk"))
        self.fund(self.desk, WETH=100)
        self.chain = EvmChain(
            id="eip155:31337",
            name="evm",
            rpc=self.url,
            tokens={name: {"address": self.tokens[name], "decimals": n} for name, n in DECIMALS.items()},
            wrapped_native=self.tokens["WETH"],
            routers=routers,
            finality=1,
        )


class Devnet(World):
    def __init__(self, devnet):
        self.devnet = devnet
        super().__init__(devnet.url)
        self.tokens = {token.symbol: token.address for token in devnet.chain.tokens}
        self.add_tokens("DAI")
        router = devnet.chain.routers["alpha"]
        seed = Function("seed", "address", "address", "uint256", "uint256")
        for symbol in POOLS[1:]:
            self.send(router.address, seed.encode(*self.liquidity(symbol, router.address)))
        self.finish({"uniswap-v2": router})
        self.pause, self.resume, self.mine = devnet.pause_mining, devnet.resume_mining, devnet.mine
        self.reorganise, self.set_base_fee = devnet.reorganise, devnet.set_base_fee
        self.advance_time = devnet.advance_time

    @contextmanager
    def undone(self):
        head = int(self.rpc("eth_blockNumber"), 16)
        try:
            yield
        finally:
            self.reorganise(int(self.rpc("eth_blockNumber"), 16) - head)

    def give_ether(self, address, wei):
        self.devnet.fund(address, ETH=str(wei // 10**18))

    def fund(self, address, **amounts):
        own = {symbol: str(amounts.pop(symbol)) for symbol in ("ETH", "USDC", "WETH") if symbol in amounts}
        self.devnet.fund(address, **own)
        super().fund(address, **amounts)


class Anvil(World):
    def __init__(self, url):
        super().__init__(url)
        weth = self.tokens["WETH"] = self.deploy(uniswap_code("v2-periphery", "WETH9"))
        self.add_tokens("USDC", "DAI")
        v2_factory = self.v2_factory = self.deploy(uniswap_code("v2-core", "UniswapV2Factory"), ZERO_ADDRESS)
        v2 = self.deploy(uniswap_code("v2-periphery", "UniswapV2Router02"), v2_factory, weth)
        factory = self.v3_factory = self.deploy(uniswap_code("v3-core", "UniswapV3Factory"))
        manager_code = uniswap_code("v3-periphery", "NonfungiblePositionManager")
        self.manager = self.deploy(manager_code, factory, weth, ZERO_ADDRESS)
        v3 = self.deploy(
            uniswap_code("swap-router-contracts", "SwapRouter02"), v2_factory, factory, self.manager, weth
        )
        quoter = self.deploy(uniswap_code("v3-periphery", "QuoterV2"), factory, weth)

        add = Function("addLiquidity", "address", "address", *["uint256"] * 4, "address", "uint256")
        for symbol in POOLS:
            self.send(v2, add.encode(*self.liquidity(symbol, v2), 0, 0, self.operator.address, NEVER))
            self.add_v3_pool(symbol, 3000)
        self.add_v3_pool("USDC", 500)
        self.finish(
            {
                "uniswap-v2": {"kind": "uniswap-v2", "address": v2},
                "uniswap-v3": {"kind": "uniswap-v3", "address": v3, "quoter": quoter},
            }
        )

    def add_v3_pool(self, symbol, fee, ticks=None, share=1, **pairing):
        """Over all prices, or with a share of the usual funds within so many steps of 200 ticks."""
        first, second, amount0, amount1 = self.liquidity(symbol, self.manager, **pairing)
        create = Function("createAndInitializePoolIfNecessary", "address", "address", "uint24", "uint160")
        self.send(self.manager, create.encode(first, second, fee, math.isqrt((amount1 << 192) // amount0)))
        mint = Function(
            "mint", "(address,address,uint24,int24,int24,uint256,uint256,uint256,uint256,address,uint256)"
        )
        tick = round(math.log(amount1 / amount0, 1.0001) / 200) * 200
        bounds = (tick - 200 * ticks, tick + 200 * ticks) if ticks else (-886_800, 886_800)
        amounts = (amount0, amount1) if share == 1 else (int(amount0 * share), int(amount1 * share))
        position = (first, second, fee, *bounds, *amounts, 0, 0, self.operator.address, NEVER)
        self.send(self.manager, mint.encode(position))

    def v3_pool(self, symbol, fee):
        get_pool = Function("getPool", "address", "address", "uint24")
        return f"0x{self.read(get_pool, self.v3_factory, self.tokens[symbol], self.tokens['WETH'], fee):040x}"

    def give_ether(self, address, wei):
        self.rpc("anvil_setBalance", address, hex(self.balance(address, "ETH") + wei))

    @contextmanager
    def undone(self):
        snapshot = self.rpc("evm_snapshot")
        try:
            yield
        finally:
            self.rpc("evm_revert", snapshot)

    def pause(self):
        self.rpc("evm_setAutomine", False)

    def resume(self):
        self.rpc("evm_setAutomine", True)
        self.mine()

    def mine(self, blocks=1):
        self.rpc("anvil_mine", hex(blocks))

    def reorganise(self, blocks=1):
        self.rpc("anvil_rollback", blocks)

    def set_base_fee(self, wei):
        self.rpc("anvil_setNextBlockBaseFeePerGas", hex(wei))

    def advance_time(self, seconds):
        self.rpc("evm_increaseTime", seconds)
        self.mine()


@contextmanager
def devnet_world():
    with EvmDevnet() as devnet:
        yield Devnet(devnet)


@contextmanager
def anvil_world(*options):
    with anvil_node(*options) as url:
        yield Anvil(url)


@contextmanager
def anvil_node(*options):
    port = free_port()
    command = [
        program("anvil", MODULES / "@foundry-rs/anvil-*/bin/anvil"),
        "--silent",
        "--port",
        str(port),
        *options,
    ]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: listening(port), "anvil")
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()
