"""Solana: settings, keys, account and instruction layouts, and the node's RPC."""

from remit.chains.solana.config import SolanaChain
from remit.chains.solana.keys import SolanaKey
from remit.chains.solana.presets import PRESETS

__all__ = ["PRESETS", "SolanaChain", "SolanaKey"]
