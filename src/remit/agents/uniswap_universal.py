"""Writes a swap for Uniswap's Universal Router."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Unpack

from remit.agents.uniswap_pools import Hop
from remit.chains.evm.abi import ZERO_ADDRESS
from remit.chains.evm.uniswap import THE_ROUTER, Terms, pack_path
from remit.chains.evm.universal import EXECUTE_BY, OPEN_DELTA, ROUTER_BALANCE, Action, Command, Encoding

_Step = tuple[Any, ...]


def universal_swap_calldata(
    path: Sequence[str], hops: Sequence[Hop], version: str | None, **terms: Unpack[Terms]
) -> bytes:
    """A swap along these tokens, through these pools. The router holds the funds between two protocols."""
    encoding = Encoding(version)
    return EXECUTE_BY.encode(*encoding.pack([*_commands(path, hops, encoding, terms)]), terms["deadline"])


def _commands(path: Sequence[str], hops: Sequence[Hop], encoding: Encoding, terms: Terms) -> Iterator[_Step]:
    holding = ZERO_ADDRESS if terms.get("native_in") else path[0]
    wanted = ZERO_ADDRESS if terms.get("native_out") else path[-1]
    amount, from_caller = terms["amount_in"], holding != ZERO_ADDRESS
    sections = [[*group] for _, group in groupby(hops, lambda hop: hop.protocol)]
    for section in sections:
        if holding != section[0].token_in:
            if from_caller:
                yield Command.PERMIT2_TRANSFER_FROM, holding, THE_ROUTER, amount
            yield _conversion(holding, amount)
            from_caller = False
        holding = section[-1].token_out
        pays_out = section is sections[-1] and holding == wanted
        recipient, least = (terms["recipient"], terms["min_out"]) if pays_out else (THE_ROUTER, 0)
        yield _swap(section, encoding, (recipient, amount, least), from_caller)
        amount, from_caller = ROUTER_BALANCE, False
    if holding == ZERO_ADDRESS != wanted:
        yield _conversion(holding, ROUTER_BALANCE)
        yield Command.SWEEP, wanted, terms["recipient"], terms["min_out"]
    elif holding != wanted:
        yield Command.UNWRAP_WETH, terms["recipient"], terms["min_out"]


def _conversion(holding: str, amount: int) -> _Step:
    """Wrap the chain's coin, or unwrap it, inside the router."""
    return (
        (Command.WRAP_ETH, THE_ROUTER, amount)
        if holding == ZERO_ADDRESS
        else (Command.UNWRAP_WETH, THE_ROUTER, 0)
    )


def _swap(hops: Sequence[Hop], encoding: Encoding, head: tuple[str, int, int], from_caller: bool) -> _Step:
    tokens = [hops[0].token_in, *(hop.token_out for hop in hops)]
    if hops[0].protocol == "v2":
        return Command.V2_SWAP_EXACT_IN, *head, tokens, from_caller
    if hops[0].protocol == "v3":
        return Command.V3_SWAP_EXACT_IN, *head, pack_path(tokens, [hop.fee for hop in hops]), from_caller
    recipient, amount, least = head
    keys = [(hop.token_out, hop.fee, hop.tick_spacing, ZERO_ADDRESS, b"") for hop in hops]
    actions: list[_Step] = [
        (Action.SETTLE, tokens[0], amount, from_caller),
        (Action.SWAP_EXACT_IN, tokens[0], keys, OPEN_DELTA, least),
        (Action.TAKE, tokens[-1], recipient, OPEN_DELTA),
    ]
    return Command.V4_SWAP, *encoding.pack(actions)
