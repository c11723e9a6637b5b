"""Finds what in a node or a chain's settings would break a real swap."""

from collections.abc import Mapping

from remit.chains.evm.abi import DECIMALS, ZERO_ADDRESS, Call
from remit.chains.evm.config import EvmChain
from remit.chains.evm.simulation import code_size
from remit.chains.rpc import Rpc
from remit.protocol import RemitError
from remit.wallet.evm.decoding import Decoder
from remit.wallet.evm.examiner import Examiner


async def diagnose(chain: EvmChain, rpc: Rpc, decoders: Mapping[str, Decoder]) -> list[str]:
    contracts = {
        **{token.address: f"the token {token.symbol}" for token in chain.tokens},
        **{router.address: f"the router {name}" for name, router in chain.routers.items()},
        **{address: f"the trusted target {name}" for name, address in chain.trusted.items()},
    }
    try:
        run, _ = await Examiner(chain, rpc, decoders).simulate(
            [Call(ZERO_ADDRESS, ZERO_ADDRESS)], [*map(code_size, contracts)]
        )
        tag = "latest" if isinstance(chain.finality, int) else chain.finality
        block, *decimals = await rpc.batch(
            ("eth_getBlockByNumber", [tag, False]), *(DECIMALS.eth_call(t.address) for t in chain.tokens)
        )
    except RemitError as error:
        return [error.message]
    problems = [
        f"{name} has no code at {address}; mend its address"
        for address, name in contracts.items()
        if not run.before[code_size(address)]
    ]
    for token, reply in zip(chain.tokens, decimals, strict=True):
        if isinstance(reply, str) and reply != "0x" and (actual := int(reply, 16)) != token.decimals:
            problems.append(f"{token.symbol} has {actual} decimals, not {token.decimals}; mend `decimals`")
    for name, router in chain.routers.items():
        if router.kind not in decoders:
            problems.append(f"no decoder reads {name}'s kind, {router.kind}; mend `kind`, or pass a decoder")
    if not isinstance(block, dict):
        problems.append(f"the node has no {tag} block; set `finality` to a number of blocks")
    return problems
