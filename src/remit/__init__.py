"""Remit lets AI agents act with money without being trusted with it.

Each name is loaded on first use, so that an agent never pays for the wallet's libraries.
"""

from typing import TYPE_CHECKING

from remit.support.exports import on_first_use

if TYPE_CHECKING:
    from remit.actions import BlockingDesk, Desk
    from remit.chat import ChatAgent, FunctionModel, Swarm, ToolCall, create_commit_action
    from remit.hub import Hub
    from remit.journal import ActionFailed, Journal
    from remit.protocol import (
        BridgeIntent,
        ConfigError,
        Delivery,
        EthTxResponse,
        Identity,
        Intent,
        ProtocolError,
        Quote,
        ReasoningIntent,
        RemitError,
        SolTxResponse,
        SwapIntent,
        TextIntent,
        TextResponse,
        TransferIntent,
        User,
        format_amount,
        parse_amount,
        parse_intent,
        parse_quote,
        parse_response,
    )
    from remit.sdk import Agent, Client, IntentFailed, Job
    from remit.wallet import (
        ApprovalRequired,
        Limit,
        Policy,
        PriceFloor,
        Receipt,
        Refused,
        Signer,
        Verdict,
        Wallet,
    )

__all__ = [
    "ActionFailed",
    "Agent",
    "ApprovalRequired",
    "BlockingDesk",
    "BridgeIntent",
    "ChatAgent",
    "Client",
    "ConfigError",
    "Delivery",
    "Desk",
    "EthTxResponse",
    "FunctionModel",
    "Hub",
    "Identity",
    "Intent",
    "IntentFailed",
    "Job",
    "Journal",
    "Limit",
    "Policy",
    "PriceFloor",
    "ProtocolError",
    "Quote",
    "ReasoningIntent",
    "Receipt",
    "Refused",
    "RemitError",
    "Signer",
    "SolTxResponse",
    "SwapIntent",
    "Swarm",
    "TextIntent",
    "TextResponse",
    "ToolCall",
    "TransferIntent",
    "User",
    "Verdict",
    "Wallet",
    "create_commit_action",
    "format_amount",
    "parse_amount",
    "parse_intent",
    "parse_quote",
    "parse_response",
]

_HOMES = {
    "actions": ("BlockingDesk", "Desk"),
    "chat": ("ChatAgent", "FunctionModel", "Swarm", "ToolCall", "create_commit_action"),
    "hub": ("Hub",),
    "journal": ("ActionFailed", "Journal"),
    "sdk": ("Agent", "Client", "IntentFailed", "Job"),
    "wallet": (
        "ApprovalRequired",
        "Limit",
        "Policy",
        "PriceFloor",
        "Receipt",
        "Refused",
        "Signer",
        "Verdict",
        "Wallet",
    ),
}

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, _HOMES | {"protocol": __all__})  # The first home that has it.


def __dir__() -> list[str]:
    return list(__all__)
