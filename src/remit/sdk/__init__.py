"""Agent and Client, the two sides of a hub's auction. Each keeps one connection, and reconnects.

Each name is loaded on first use, so that a client loads nothing of an agent's.
"""

from typing import TYPE_CHECKING

from remit.support.exports import on_first_use

if TYPE_CHECKING:
    from remit.protocol.frames import AgentInfo
    from remit.sdk.agent import Agent
    from remit.sdk.client import Client
    from remit.sdk.events import Event, FailedAttempt, IntentFailed
    from remit.sdk.job import Job
    from remit.sdk.link import HubError
    from remit.sdk.track_records import TrackRecord

_HOMES = {
    "protocol.frames": ("AgentInfo",),
    "sdk.agent": ("Agent",),
    "sdk.client": ("Client",),
    "sdk.events": ("Event", "FailedAttempt", "IntentFailed"),
    "sdk.job": ("Job",),
    "sdk.link": ("HubError",),
    "sdk.track_records": ("TrackRecord",),
}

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

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, _HOMES)
