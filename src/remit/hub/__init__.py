"""The hub: it routes signed messages between clients and agents, runs the auctions and keeps the record."""

from remit.hub.records import AgentRecord
from remit.hub.server import Hub, read_fees
from remit.hub.settings import Limits

__all__ = ["AgentRecord", "Hub", "Limits", "read_fees"]
