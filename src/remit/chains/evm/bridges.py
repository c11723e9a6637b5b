"""Which bridges join two chains for a token, by the owner's settings alone. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from remit.chains.config import Chain, Token
from remit.chains.evm.config import EvmChain, is_dex
from remit.protocol import NATIVE
from remit.protocol.formats import same_address


class Route(NamedTuple):
    """One bridge's way for one token. Its contracts know a chain's coin only as the wrapped token."""

    name: str
    source: EvmChain
    destination: EvmChain
    deposited: Token
    filled: Token

    @property
    def arriving(self) -> Token:
        """A fill of the destination's wrapped coin is unwrapped for the recipient."""
        is_wrapped = same_address(self.filled.address, self.destination.wrapped_native or "")
        return self.destination.native if is_wrapped else self.filled


def routes(source: Chain, destination: Chain, token: str, bridge: str | None = None) -> list[Route]:
    """The bridges that both chains list under one name, and that carry the token's symbol on both."""
    if not (isinstance(source, EvmChain) and isinstance(destination, EvmChain)):
        return []
    deposited = source.find_token((source.wrapped_native or NATIVE) if token == NATIVE else token)
    return [
        Route(name, source, destination, deposited, destination.token(deposited.symbol))
        for name, here in source.bridges.items()
        if deposited and is_dex(name, bridge) and (there := destination.bridges.get(name))
        if here.carries(deposited) and there.carries(deposited)
    ]


def destinations(source: Chain, chains: Sequence[Chain]) -> list[str]:
    """The names of the chains to which some token of this one can be bridged."""
    others = (each for each in chains if each.id != source.id)
    return [each.name for each in others if any(routes(source, each, t.address) for t in source.tokens)]


def at_par(units: int, sent: Token, arriving: Token) -> int:
    """What an amount would be on the other chain if the bridge cost nothing. Decimals may differ."""
    return int(units * 10**arriving.decimals // 10**sent.decimals)
