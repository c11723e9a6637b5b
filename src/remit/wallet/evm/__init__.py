"""The wallet's work on EVM chains, and what you need to teach it another exchange."""

from remit.chains.evm.abi import Call, Function
from remit.wallet.evm.approvals import Approvals
from remit.wallet.evm.decoding import Decoder, Swap
from remit.wallet.evm.driver import EvmDriver

__all__ = ["Approvals", "Call", "Decoder", "EvmDriver", "Function", "Swap"]
