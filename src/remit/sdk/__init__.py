"""Agent and Client, the two sides of a hub's auction. Each keeps one connection, and reconnects."""

from remit.protocol.frames import AgentInfo
from remit.sdk.agent import Agent
from remit.sdk.client import Client
from remit.sdk.events import Event, FailedAttempt, IntentFailed
from remit.sdk.job import Job
from remit.sdk.link import HubError
from remit.sdk.track_records import TrackRecord

__all__ = [
    "Agent",
    "AgentInfo",
    "Client",
    "Event",
    "FailedAttempt",
    "HubError",
    "IntentFailed",
    "Job",
    "TrackRecord",
]
