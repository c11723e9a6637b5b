"""The wallet's work on EVM chains, and what you need to teach it another exchange.

Each name is loaded on first use, so that reading a balance loads nothing that decodes or signs.
"""

from typing import TYPE_CHECKING

from remit.support.exports import on_first_use

if TYPE_CHECKING:
    from remit.chains.evm.abi import Call, Function
    from remit.wallet.evm.approvals import Approvals
    from remit.wallet.evm.decoding import Decoder, Swap
    from remit.wallet.evm.driver import EvmDriver

_HOMES = {
    "chains.evm.abi": ("Call", "Function"),
    "wallet.evm.approvals": ("Approvals",),
    "wallet.evm.decoding": ("Decoder", "Swap"),
    "wallet.evm.driver": ("EvmDriver",),
}

__all__ = ["Approvals", "Call", "Decoder", "EvmDriver", "Function", "Swap"]

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, _HOMES)
