"""An embedded Solana cluster behind the standard JSON-RPC."""

from remit.devnet.solana.devnet import SolanaDevnet

__all__ = ["SolanaDevnet"]
