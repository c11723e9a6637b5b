"""Conversations in which a model may act, and never acts twice."""

from remit.chat.commit import Context, Host, create_commit_action
from remit.chat.messages import Message, ToolCall, ToolSpec, Usage
from remit.chat.models import FunctionModel, Model, ModelError, Reply
from remit.chat.session import Session
from remit.chat.swarm import Swarm
from remit.chat.team import ChatAgent, Limits
from remit.chat.turns import ActionResult, ChatError, Event, Handoff, TextDelta, ToolResult, Turn
from remit.journal import ActionFailed, Happened

__all__ = [
    "ActionFailed",
    "ActionResult",
    "ChatAgent",
    "ChatError",
    "Context",
    "Event",
    "FunctionModel",
    "Handoff",
    "Happened",
    "Host",
    "Limits",
    "Message",
    "Model",
    "ModelError",
    "Reply",
    "Session",
    "Swarm",
    "TextDelta",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "Turn",
    "Usage",
    "create_commit_action",
]
