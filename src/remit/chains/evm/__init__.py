"""Ethereum and the chains like it. Importing this package loads no Ethereum library."""

from remit.chains.evm.config import Bridge, EvmChain, Router
from remit.chains.evm.key import EvmKey
from remit.chains.evm.presets import PRESETS

__all__ = ["PRESETS", "Bridge", "EvmChain", "EvmKey", "Router"]
