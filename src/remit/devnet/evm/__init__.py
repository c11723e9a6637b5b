"""An Ethereum chain inside this process, behind the standard JSON-RPC."""

from remit.devnet.evm.devnet import EvmDevnet

__all__ = ["EvmDevnet"]
