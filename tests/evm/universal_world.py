"""Adds Permit2, V4 pools and the Universal Router to a World on anvil, from Uniswap's own bytecode."""

import copy
import json
import math
import re

from eth_abi import encode
from eth_utils import keccak

from remit.chains.evm import EvmChain
from remit.chains.evm.abi import APPROVE, ZERO_ADDRESS, Function, unhex
from remit.chains.evm.config import PERMIT2
from remit.chains.evm.universal import POOL_KEY
from tests.evm.worlds import DECIMALS, POOL_WETH, PRICE, npm_file, uniswap_code

NAME = "uniswap-universal"
PERMIT2_ALLOWANCE = Function("allowance", "address", "address", "address")
# The lowest bits of a hooks contract's address say when it is called: this one before each swap.
HOOKS = "0x" + "40" * 18 + "0080"
_BEFORE_SWAP = Function("beforeSwap", "address", POOL_KEY, "(bool,int256,uint160)", "bytes")


def forge_code(package, folder, name):
    built = json.loads(npm_file(f"@uniswap/{package}/{folder}/{name}.sol/{name}.json").read_text())
    return unhex(built["bytecode"]["object"])


def with_universal_router(anvil, router_code=None, version="2.0"):
    """The same node and tokens, with settings that list the Universal Router alone."""
    world, tokens = copy.copy(anvil), anvil.tokens
    script = npm_file("@uniswap/v4-periphery/lib/permit2/test/utils/DeployPermit2.sol").read_text()
    world.rpc("anvil_setCode", PERMIT2, "0x" + re.search(r'hex"(\w+)"', script)[1])
    world.rpc("anvil_setCode", HOOKS, f"0x7f{_BEFORE_SWAP.selector.hex():0<64}60005260606000f3")
    world.pool_manager = world.deploy(forge_code("v4-core", "out", "PoolManager"), ZERO_ADDRESS)
    world.provider = world.deploy(forge_code("v4-core", "out", "PoolModifyLiquidityTest"), world.pool_manager)
    v4_quoter = world.deploy(forge_code("v4-periphery", "foundry-out", "V4Quoter"), world.pool_manager)

    hashes = [
        keccak(uniswap_code(*name)) for name in (("v2-core", "UniswapV2Pair"), ("v3-core", "UniswapV3Pool"))
    ]
    parameters = [PERMIT2, tokens["WETH"], world.v2_factory, world.v3_factory, *hashes, world.pool_manager]
    # The position managers, and in later versions a bridge, play no part in a swap.
    arguments = encode(["address"] * 4 + ["bytes32"] * 2 + ["address"], parameters) + bytes(32 * 4)
    router = world.deploy(
        (router_code or forge_code("universal-router", "out", "UniversalRouter")) + arguments
    )

    add_v4_pool(world, "USDC", "ETH", 100, 1)
    add_v4_pool(world, "USDC", "ETH", 3000, 60, HOOKS)
    add_v4_pool(world, "DAI", "ETH", 3000, 60)
    add_v4_pool(world, "DAI", "USDC", 10_000, 200)
    settings = {
        "kind": NAME,
        "address": router,
        "version": version,
        "quoter": anvil.chain.routers["uniswap-v3"].quoter,
        "v4_quoter": v4_quoter,
        "v2_factory": world.v2_factory,
    }
    world.chain = EvmChain(**dict(anvil.chain) | {"routers": {NAME: settings}})
    return world


def add_v4_pool(world, first, second, fee, spacing, hooks=ZERO_ADDRESS):
    """As deep as the other pools, at the same price."""
    units = {}
    for symbol in (first, second):
        address = world.tokens.get(symbol, ZERO_ADDRESS).lower()
        units[address] = POOL_WETH * (1 if symbol == "ETH" else PRICE) * 10 ** DECIMALS.get(symbol, 18)
        if symbol != "ETH":
            world.fund(world.operator.address, **{symbol: 2 * POOL_WETH * PRICE})
            world.send(address, APPROVE.encode(world.provider, 2**255))
    key, (amount0, amount1) = (*sorted(units), fee, spacing, hooks), (units[at] for at in sorted(units))
    initialize = Function("initialize", POOL_KEY, "uint160")
    world.send(world.pool_manager, initialize.encode(key, math.isqrt((amount1 << 192) // amount0)))
    modify = Function("modifyLiquidity", POOL_KEY, "(int24,int24,int256,bytes32)", "bytes")
    position = (-886_800, 886_800, math.isqrt(amount0 * amount1), bytes(32))
    world.send(world.provider, modify.encode(key, position, b""), 2 * units.get(ZERO_ADDRESS, 0))
