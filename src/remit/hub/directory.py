"""Which agents are connected, to which replica, and how to send them a frame."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from remit.hub.bus import Bus, Note
from remit.hub.jobs import JobRecord
from remit.hub.records import Records
from remit.protocol.frames import AgentInfo, FromHub

REPLICA_SILENCE_S = 4
"""A replica that has not marked itself alive for this long is taken for dead."""


class AgentConnection(Protocol):
    """A connection to an agent on this replica."""

    def send(self, frame: FromHub) -> None: ...


@dataclass(slots=True)
class _Presence:
    """Where an agent is connected, and since when."""

    info: AgentInfo
    replica: str | None
    """None while the agent is away: its connection broke, and it may be back in a moment."""
    since: float


class Directory:
    """Tracks the agents connected to any replica, and routes frames to them.

    The database has the whole list. Notes on the bus bring other replicas its changes sooner.
    """

    def __init__(self, records: Records, bus: Bus | None, replica: str, grace_s: float) -> None:
        self.replica = replica
        self.local: dict[str, AgentConnection] = {}
        """The connections of the agents on this replica, by id."""
        self._records = records
        self._bus = bus
        self._grace_s = grace_s
        self._started_at = time.time()
        self._entries: dict[str, _Presence] = {}
        self._by_capability: dict[str, dict[str, AgentInfo]] = {}

    def __contains__(self, agent_id: object) -> bool:
        entry = self._entries.get(str(agent_id))
        return entry is not None and entry.replica is not None

    def expected(self, agent_id: str) -> bool:
        """Whether the agent is connected, or has been away for too short a time to give up on it."""
        entry = self._entries.get(agent_id)
        return entry is not None and (entry.replica is not None or time.time() < entry.since + self._grace_s)

    def reconnecting(self, job: JobRecord) -> bool:
        """Whether the job is from before this replica started, too recently for its agent to be back."""
        return job.updated_at < self._started_at and time.time() < self._started_at + self._grace_s

    def connected(self) -> list[AgentInfo]:
        return [entry.info for entry in self._entries.values() if entry.replica]

    def capable(self, job: JobRecord) -> dict[str, str]:
        """The names, by id, of the agents to ask for a quote."""
        intent = job.intent.message
        offering = self._by_capability.get(intent.capabilities[0], {}).values()
        return {
            a.id: a.name for a in offering if a.serves(intent) and job.may_ask(a.id) and self.expected(a.id)
        }

    def send(self, agent_ids: Iterable[str], frame: FromHub) -> None:
        elsewhere = defaultdict(list)
        for agent_id in agent_ids:
            if connection := self.local.get(agent_id):
                connection.send(frame)
            elif (entry := self._entries.get(agent_id)) and entry.replica:
                elsewhere[entry.replica].append(agent_id)
        for replica, agents in elsewhere.items():
            self.tell({"note": "forward", "agents": agents, "frame": frame}, replica)

    def tell(self, note: Note, replica: str = "all") -> None:
        if self._bus:
            self._bus.send(note, replica)

    def arrive(self, agent: AgentInfo, connection: AgentConnection) -> None:
        self.local[agent.id] = connection
        self._set(agent, self.replica)
        self.tell({"note": "arrived", "agent": agent.to_dict(), "replica": self.replica})

    def depart(self, agent_id: str, *, for_good: bool) -> None:
        del self.local[agent_id]
        self.departed(agent_id, self.replica, for_good=for_good)
        self.tell({"note": "departed", "agentId": agent_id, "replica": self.replica, "forGood": for_good})

    def arrived(self, agent: AgentInfo, replica: str) -> None:
        if agent.id not in self.local:
            self._set(agent, replica)

    def departed(self, agent_id: str, replica: str, *, for_good: bool) -> None:
        if (entry := self._entries.get(agent_id)) and entry.replica == replica:
            if for_good:
                self._remove(agent_id)
            else:
                self._set(entry.info, None)

    async def refresh(self, *, starting: bool = False) -> list[AgentInfo]:
        """Catch up with the database, and return the agents that this brought in.

        At the start, the agents of a replica that is gone are taken to be away, and on their way back.
        """
        began, found = time.time(), []
        if starting:
            self._started_at = began
        if self._bus:
            await self._records.heartbeat(self.replica, began)
        rows = await self._records.presence() if self._bus or starting else []
        alive = {row[0] for row in rows if self._bus and row[3] > began - REPLICA_SILENCE_S}
        for agent_id, replica, info, _ in rows:
            entry = self._entries.get(agent_id)
            if agent_id not in alive:
                if starting:
                    self._set(AgentInfo.from_json(info), None)
            elif replica != self.replica and (
                not entry or (entry.since < began and entry.replica != replica)
            ):
                found.append(AgentInfo.from_json(info))
                self.arrived(found[-1], replica)
        for agent_id, entry in list(self._entries.items()):
            if not self.expected(agent_id):
                self._remove(agent_id)
            elif entry.replica not in (None, self.replica) and entry.since < began and agent_id not in alive:
                self._set(entry.info, None)
        if self._bus:
            await self._repair_presence({row[0] for row in rows if row[1] == self.replica}, alive)
        return found

    async def _repair_presence(self, listed_here: set[str], listed: set[str]) -> None:
        """Correct this replica's presence rows, which miss changes while the database is down."""
        for agent_id in listed_here - self.local.keys():
            await self._records.depart(agent_id, self.replica)
        for agent in [self._entries[agent_id].info for agent_id in self.local.keys() - listed]:
            await self._records.arrive(agent, self.replica)

    def _set(self, agent: AgentInfo, replica: str | None) -> None:
        self._remove(agent.id)
        self._entries[agent.id] = _Presence(agent, replica, time.time())
        for capability in agent.capabilities:
            self._by_capability.setdefault(capability, {})[agent.id] = agent

    def _remove(self, agent_id: str) -> None:
        if entry := self._entries.pop(agent_id, None):
            for capability in set(entry.info.capabilities):
                del self._by_capability[capability][agent_id]
                if not self._by_capability[capability]:
                    del self._by_capability[capability]
