"""The wallet on Solana. `envelope`, `decode` and `effects` are the pure checks; `examine` feeds them."""

from remit.wallet.solana.driver import SolanaDriver

__all__ = ["SolanaDriver"]
