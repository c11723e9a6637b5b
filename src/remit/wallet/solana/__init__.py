"""The wallet on Solana. `envelope`, `decode` and `effects` are the pure checks; `examine` feeds them.

The driver is loaded on first use, so that reading a balance loads nothing that decodes or signs.
"""

from typing import TYPE_CHECKING

from remit.support.exports import on_first_use

if TYPE_CHECKING:
    from remit.wallet.solana.driver import SolanaDriver

_HOMES = {
    "wallet.solana.driver": ("SolanaDriver",),
}

__all__ = ["SolanaDriver"]

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, _HOMES)
