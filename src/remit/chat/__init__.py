"""Conversations in which a model may act, and never acts twice."""

from remit.chat.anthropic import AnthropicModel
from remit.chat.commit import Context, Host, create_commit_action
from remit.chat.guard import Rewrite
from remit.chat.halts import Halt
from remit.chat.mcp import McpTool, mcp_tools
from remit.chat.messages import Message, ToolCall, ToolSpec, Usage
from remit.chat.models import FunctionModel, Model, ModelError, Reply
from remit.chat.openai import OpenAIModel, OpenAIResponsesModel
from remit.chat.session import Session
from remit.chat.swarm import Swarm
from remit.chat.team import ChatAgent, Limits
from remit.chat.turns import (
    ActionResult,
    ActionWaits,
    CarriedOn,
    ChatError,
    Event,
    Handoff,
    MessageWaits,
    Notice,
    OperatorWanted,
    Snapshot,
    TextDelta,
    ToolResult,
    Turn,
)
from remit.journal import ActionFailed, ActionUnderWay, ActionWaiting, Happened

__all__ = [
    "ActionFailed",
    "ActionResult",
    "ActionUnderWay",
    "ActionWaiting",
    "ActionWaits",
    "AnthropicModel",
    "CarriedOn",
    "ChatAgent",
    "ChatError",
    "Context",
    "Event",
    "FunctionModel",
    "Halt",
    "Handoff",
    "Happened",
    "Host",
    "Limits",
    "McpTool",
    "Message",
    "MessageWaits",
    "Model",
    "ModelError",
    "Notice",
    "OpenAIModel",
    "OpenAIResponsesModel",
    "OperatorWanted",
    "Reply",
    "Rewrite",
    "Session",
    "Snapshot",
    "Swarm",
    "TextDelta",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "Turn",
    "Usage",
    "create_commit_action",
    "mcp_tools",
]
