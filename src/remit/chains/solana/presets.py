"""Settings for the public clusters, all but `rpc`. docs/testing.md names the source of each address."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from remit.protocol.formats import SOLANA_MAINNET

_TIMING = {"block_time_s": 0.4, "finality_time_s": 13}
"""A slot lasts 400 ms, and a block is finalised once 31 more are built on it."""

PRESETS: Mapping[str, dict[str, Any]] = MappingProxyType(
    {
        "solana": {
            "id": SOLANA_MAINNET,
            "name": "solana",
            **_TIMING,
            "min_unit_price": 100_000,
            "tokens": {"USDC": {"address": "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v", "decimals": 6}},
            "programs": {
                "jupiter": {"kind": "jupiter", "address": "JUP6LkbZbjS1jKKwapdHNy74zcZ3tLUZoi5QNyVTaV4"},
                "raydium": {"kind": "venue", "address": "675kPX9MHTjS2zt1qfr1NYHuzeLXfQM9H24wFSUt1Mp8"},
                "raydium-clmm": {"kind": "venue", "address": "CAMMCzo5YL8w4VFF8KVHrK22GGUsp5VTaW7grrKgrWqK"},
                "raydium-cpmm": {"kind": "venue", "address": "CPMMoo8L3F4NbTegBCKVNunggL7H1ZpdTHKxQB5qKP1C"},
                "orca": {"kind": "venue", "address": "whirLbMiicVdio4qvUfM5KAg6Ct8VwpYzGff3uctyCc"},
                "meteora-dlmm": {"kind": "venue", "address": "LBUZKhRxPF3XUpBCjp4YzTKgLccjZhTSDM9YuVaPwxo"},
                "meteora-damm": {"kind": "venue", "address": "cpamdpZCGKUy5JxQXB4dcpGPiikHawvSWAd6mEn1sGG"},
            },
        },
        "solana-devnet": {
            "id": "solana:EtWTRABZaYq6iMfeYKouRu166VU2xqa1",
            "name": "solana-devnet",
            **_TIMING,
            "min_unit_price": 1000,
            "tokens": {"USDC": {"address": "4zMMC9srt5Ri5X14GAgXhaHii3GnPAEERYPJgZJDncDU", "decimals": 6}},
        },
    }
)
