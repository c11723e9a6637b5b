"""Remit inside other agent frameworks. Each module needs the extra of its name, and imports only its own.

`langchain` (with LangGraph), `openai_agents` and `pydantic_ai` each have `wallet_tools`, which gives an
agent the wallet, and `guarded_tool`, which puts the journal around a tool of your own.
"""

from remit.integrations.approvals import Waiting

__all__ = ["Waiting"]
