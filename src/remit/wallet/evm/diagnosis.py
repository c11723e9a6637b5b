"""Finds what in a node or a chain's settings would break a real swap."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from remit.chains.evm.abi import DECIMALS, ZERO_ADDRESS, Call, Function, returned
from remit.chains.evm.config import UNISWAP_UNIVERSAL, UNISWAP_V2, UNISWAP_V3, EvmChain, Router
from remit.chains.evm.fees import GAS_PRICE_ORACLE
from remit.chains.evm.simulation import Simulation, code_size
from remit.chains.evm.tracking import ask_block
from remit.chains.rpc import Rpc, RpcError
from remit.protocol import RemitError
from remit.wallet.evm.decoders import with_built_in
from remit.wallet.evm.decoding import Decoder
from remit.wallet.evm.examiner import Examiner
from remit.wallet.evm.node_features import missing_features

_ARB_SYS = f"0x{0x64:040x}"
_ROLLUP_CONTRACTS = {GAS_PRICE_ORACLE: "op-stack", _ARB_SYS: "arbitrum"}
_ROUTER_GETTERS = ("WETH", "WETH9", "factory", "factoryV2", "poolManager", "eip712Domain")
_STALE_HEAD_S = 300
_STALE_FINALITY_S = 3600

# By contract and getter: the first word of the answer, if there was one.
_Answers = Mapping[tuple[str | None, str], int]


async def diagnose(chain: EvmChain, rpc: Rpc, decoders: Mapping[str, Decoder]) -> list[str]:
    """Each problem, with how to mend it. A fault of the node ends the search, and is the last."""
    problems: list[str] = []
    contracts = dict(_contracts(chain))
    try:
        run, *_ = await Examiner(chain, rpc, decoders).simulate(
            [Call(ZERO_ADDRESS, ZERO_ADDRESS)], [code_size(at) for at in (*contracts, *_ROLLUP_CONTRACTS)]
        )
        problems += await rpc.diagnose()
        absent = [address for address in contracts if not run.before[code_size(address)]]
        problems += [f"{contracts[at]} has no code at {at}; mend its address" for at in absent]
        answers = await _ask_contracts(chain, rpc)
        for token in chain.tokens:
            if (actual := answers.get((token.address, DECIMALS.name), token.decimals)) != token.decimals:
                problems.append(
                    f"{token.symbol} has {actual} decimals, not {token.decimals}; mend `decimals`"
                )
        for name, router in chain.routers.items():
            if router.kind not in with_built_in(decoders):
                problems.append(
                    f"no decoder reads {name}'s kind, {router.kind}; mend `kind`, or pass a decoder"
                )
            elif router.address not in absent:
                problems += _router_problems(chain, name, router, answers, absent)
        problems += _rollup_problems(chain, run)
        problems += await _node_problems(chain, rpc)
    except RemitError as error:
        problems.append(error.message)
    return problems


def _contracts(chain: EvmChain) -> Iterator[tuple[str, str]]:
    if chain.wrapped_native and not chain.find_token(chain.wrapped_native):
        yield chain.wrapped_native, "`wrapped_native`"
    yield from ((token.address, f"the token {token.symbol}") for token in chain.tokens)
    for name, router in chain.routers.items():
        yield router.address, f"the router {name}"
        yield from ((address, f"the {role} of {name}") for address, role in router.helpers())
    yield from ((bridge.address, f"the bridge {name}") for name, bridge in chain.bridges.items())
    yield from ((address, f"the trusted target {name}") for name, address in chain.trusted.items())


async def _ask_contracts(chain: EvmChain, rpc: Rpc) -> _Answers:
    """In one batch, which is as large as a quote's, so that a node that cannot serve those shows it."""
    asked = [(token.address, DECIMALS.name) for token in chain.tokens]
    for router in chain.routers.values():
        asked += [(router.address, getter) for getter in _ROUTER_GETTERS]
        quoters = (router.quoter, "factory"), (router.v4_quoter, "poolManager")
        asked += [(address, getter) for address, getter in quoters if address]
    replies = await rpc.batch(*(Function(getter).eth_call(at) for at, getter in asked)) if asked else []
    return {key: words[0] for key, reply in zip(asked, replies, strict=True) if (words := returned(reply))}


def _router_problems(
    chain: EvmChain, name: str, router: Router, answers: _Answers, absent: list[str]
) -> Iterator[str]:
    own = {getter: word for (address, getter), word in answers.items() if address == router.address}
    fits = {
        # Some forks of V2 name WETH after their own coin.
        UNISWAP_V2: "WETH" in own or ("factory" in own and "WETH9" not in own),
        UNISWAP_V3: "factoryV2" in own,
        UNISWAP_UNIVERSAL: "poolManager" in own,
    }
    if router.kind not in fits:
        return
    if not fits[router.kind]:
        yield f"{name} does not answer as a router of the kind {router.kind} does; mend `kind` or `address`"
        return
    if router.kind == UNISWAP_UNIVERSAL and ("eip712Domain" in own) == (router.version == "2.0"):
        yield f"{name} is not version {router.version} of the Universal Router; mend `version`"
    wrapped = own.get("WETH") or own.get("WETH9")
    if wrapped and chain.wrapped_native and wrapped != int(chain.wrapped_native, 16):
        yield f"{name} wraps {chain.native.symbol} at 0x{wrapped:040x}; mend `wrapped_native`"
    for setting, getter in (("quoter", "factory"), ("v4_quoter", "poolManager")):
        if (quoter := getattr(router, setting)) and quoter not in absent:
            theirs = answers.get((quoter, getter))
            if theirs is None or theirs != own.get(getter, theirs):
                yield f"the quoter at {quoter} does not price the pools of {name}; mend `{setting}`"


def _rollup_problems(chain: EvmChain, run: Simulation) -> Iterator[str]:
    """A `rollup` that is set and wrong has already failed the simulation's pricing."""
    for address, rollup in _ROLLUP_CONTRACTS.items():
        if chain.rollup is None and run.before[code_size(address)]:
            yield f'{chain.name} charges for data, which would go uncounted; set `rollup` to "{rollup}"'


async def _node_problems(chain: EvmChain, rpc: Rpc) -> list[str]:
    tag, nobodys = "latest" if isinstance(chain.finality, int) else chain.finality, "0x" + "00" * 32
    following: dict[str, list[Any]] = {
        "eth_getTransactionCount": [ZERO_ADDRESS, "pending"],
        "eth_getTransactionByHash": [nobodys],
        "eth_getTransactionReceipt": [nobodys],
    }
    head, final, *replies = await rpc.batch(*map(ask_block, ("latest", tag)), *following.items())
    problems = [
        f"the node fails {method}, without which no payment can be followed: {reply.message}"
        for method, reply in zip(following, replies, strict=True)
        if isinstance(reply, RpcError)
    ]
    if not isinstance(head, dict):
        return [*problems, "the node does not show its newest block; set `rpc` to one that does"]
    if not isinstance(final, dict):
        problems.append(f"the node has no {tag} block; set `finality` to a number of blocks")
    elif chain.block_time_s:
        newest, settled = (int(block["timestamp"], 16) for block in (head, final))
        if (age_s := int(time.time()) - newest) > _STALE_HEAD_S + chain.block_time_s:
            problems.append(f"the node's newest block is {age_s} s old; set `rpc` to one that keeps up")
        if (lag_s := newest - settled) > _STALE_FINALITY_S + chain.finality_time_s:
            problems.append(f"the node's {tag} block is {lag_s} s behind, so payments would stay pending")
    return problems + await missing_features(rpc, head["number"])
