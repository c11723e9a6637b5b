"""Public chains, complete but for `rpc`. docs/testing.md names the source of each address."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from remit.chains.evm.config import UNISWAP_UNIVERSAL, UNISWAP_V2, UNISWAP_V3

_DECIMALS = {"WETH": 18, "USDC": 6, "USDT": 6, "DAI": 18, "WBTC": 8, "cbBTC": 8}


def _preset(
    name: str,
    number: int,
    *,
    tokens: dict[str, str],
    v2: str,
    v3: str,
    quoter: str,
    universal: dict[str, str],
    spoke_pool: str,
    is_testnet: bool = False,
    usdc_name: str = "USD Coin",
    **settings: object,
) -> dict[str, Any]:
    listed: dict[str, Any] = {s: {"address": at, "decimals": _DECIMALS[s]} for s, at in tokens.items()}
    listed["USDC"]["eip3009"] = {"name": usdc_name, "version": "2"}
    # A name of its own keeps real funds from being bridged to a test chain.
    bridge, host = ("testnet-across", "testnet") if is_testnet else ("across", "app")
    api = f"https://{host}.across.to/api"
    return {
        "id": f"eip155:{number}",
        "name": name,
        "tokens": listed,
        "wrapped_native": tokens["WETH"],
        "routers": {
            UNISWAP_V2: {"kind": UNISWAP_V2, "address": v2},
            UNISWAP_V3: {"kind": UNISWAP_V3, "address": v3, "quoter": quoter},
            UNISWAP_UNIVERSAL: {"kind": UNISWAP_UNIVERSAL, "version": "2.0", "quoter": quoter, **universal},
        },
        "bridges": {bridge: {"address": spoke_pool, "tokens": ("USDC", "WETH"), "api": api}},
        **settings,
    }


_CHAINS = (
    _preset(
        "ethereum",
        1,
        tokens={
            "WETH": "0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2",
            "USDC": "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48",
            "USDT": "0xdAC17F958D2ee523a2206206994597C13D831ec7",
            "DAI": "0x6B175474E89094C44Da98b954EedeAC495271d0F",
            "WBTC": "0x2260FAC5E5542a773Aa44fBCfeDf7C193bc2C599",
        },
        v2="0x7a250d5630B4cF539739dF2C5dAcb4c659F2488D",
        v3="0x68b3465833fb72A70ecDF485E0e4C7bD8665Fc45",
        quoter="0x61fFE014bA17989E743c5F6cB21bF9697530B21e",
        universal={
            "address": "0x66a9893cC07D91D95644AEDD05D03f95e1dBA8Af",
            "v2_factory": "0x5C69bEe701ef814a2B6a3EDD4B1652CB9cc5aA6f",
            "v4_quoter": "0x99bd42B2B22e531f283b7F8a86dFf631EB16A9D1",
        },
        spoke_pool="0x5c7BCd6E7De5423a257D81B442095A1a6ced35C5",
        block_time_s=12,
        finality_time_s=1152,  # Three epochs, for a block early in its own.
    ),
    _preset(
        "base",
        8453,
        tokens={
            "WETH": "0x4200000000000000000000000000000000000006",
            "USDC": "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
            "DAI": "0x50c5725949A6F0c72E6C4a641F24049A917DB0Cb",
            "cbBTC": "0xcbB7C0000aB88B473b1f5aFd9ef808440eed33Bf",
        },
        v2="0x4752ba5DBc23f44D87826276BF6Fd6b1C372aD24",
        v3="0x2626664c2603336E57B271c5C0b26F421741e481",
        quoter="0x3d4e44Eb1374240CE5F1B871ab261CD16335B76a",
        universal={
            "address": "0x6fF5693b99212Da76ad316178A184AB56D299b43",
            "v2_factory": "0x8909Dc15e40173Ff4699343b6eB8132c65e18eC6",
            "v4_quoter": "0xE1A6C5803e3c44368b171BD680c7D32dfc92CA47",
        },
        spoke_pool="0x09aea4b2242abC8bb4BB78D537A67a245A7bEC64",
        rollup="op-stack",
        block_time_s=2,
        finality_time_s=300,
        finality="safe",
        max_network_fee="0.002",
    ),
    _preset(
        "arbitrum",
        42161,
        tokens={
            "WETH": "0x82aF49447D8a07e3bd95BD0d56f35241523fBab1",
            "USDC": "0xaf88d065e77c8cC2239327C5EDb3A432268e5831",
            "DAI": "0xDA10009cBd5D07dd0CeCc66161FC93D7c9000da1",
            "WBTC": "0x2f2a2543B76A4166549F7aaB2e75Bef0aefC5B0f",
        },
        v2="0x4752ba5DBc23f44D87826276BF6Fd6b1C372aD24",
        v3="0x68b3465833fb72A70ecDF485E0e4C7bD8665Fc45",
        quoter="0x61fFE014bA17989E743c5F6cB21bF9697530B21e",
        universal={
            "address": "0xA51afAFe0263b40EdaEf0Df8781eA9aa03E381a3",
            "v2_factory": "0xf1D7CC64Fb4452F05c498126312eBE29f30Fbcf9",
            "v4_quoter": "0x8928074CA1b241D8Ec02815881c1Af11E8bC5219",
        },
        spoke_pool="0xe35e9842fceaCA96570B734083f4a58e8F7C5f2A",
        rollup="arbitrum",
        block_time_s=0.25,
        finality_time_s=900,
        finality="safe",
        max_network_fee="0.002",
    ),
    _preset(
        "sepolia",
        11155111,
        tokens={
            "WETH": "0xfFf9976782d46CC05630D1f6eBAb18b2324d6B14",
            "USDC": "0x1c7D4B196Cb0C7B01d743Fbc6116a902379C7238",
        },
        v2="0xeE567Fe1712Faf6149d80dA1E6934E354124CfE3",
        v3="0x3bFA4769FB09eefC5a80d6E87c3B9C650f7Ae48E",
        quoter="0xEd1f6473345F45b75F8179591dd5bA1888cf2FB3",
        universal={
            "address": "0x3A9D48AB9751398BbFa63ad67599Bb04e4BdF98b",
            "v2_factory": "0xF62c03E08ada871A0bEb309762E260a7a6a880E6",
            "v4_quoter": "0x68aFa8b853cAa7a2D40B0F6AEE5C4DbC147C8244",
        },
        spoke_pool="0x5ef6C01E11889d86803e0B23e3cB3F9E9d97B662",
        is_testnet=True,
        usdc_name="USDC",
        finality=3,
        block_time_s=12,
        finality_time_s=36,
    ),
)

PRESETS: Mapping[str, dict[str, Any]] = MappingProxyType({chain["name"]: chain for chain in _CHAINS})
"""`EvmChain(**PRESETS["base"], rpc=url)`."""
