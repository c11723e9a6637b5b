"""The decoders that every wallet has."""

from collections.abc import Mapping

from remit.wallet.evm.decoding import Decoder
from remit.wallet.evm.uniswap import UniswapV2, UniswapV3
from remit.wallet.evm.universal import UniversalRouter

_BUILT_IN: tuple[Decoder, ...] = (UniswapV2(), UniswapV3(), UniversalRouter())


def with_built_in(decoders: Mapping[str, Decoder]) -> dict[str, Decoder]:
    """By kind. A decoder of the owner's replaces a built-in one."""
    return {decoder.kind: decoder for decoder in _BUILT_IN} | dict(decoders)
