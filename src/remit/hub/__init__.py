"""The hub: it routes signed messages between clients and agents, runs the auctions and keeps the record."""

from remit.hub.limits import Limits
from remit.hub.records import AgentRecord
from remit.hub.server import Hub, read_fees

__all__ = ["AgentRecord", "Hub", "Limits", "read_fees"]
