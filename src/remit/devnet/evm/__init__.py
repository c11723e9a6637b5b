"""An Ethereum chain inside this process, behind the standard JSON-RPC."""

from remit.devnet.evm.devnet import EvmDevnet
from remit.devnet.evm.relayer import Relayer

__all__ = ["EvmDevnet", "Relayer"]
