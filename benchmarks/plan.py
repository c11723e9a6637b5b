"""What is measured, and what it is held against."""

from dataclasses import dataclass, field, replace
from typing import Literal

from benchmarks import floors


@dataclass(frozen=True)
class Side:
    """One operation of one workload. Sides of a group that have the same `command` share a process."""

    label: str
    command: str
    """A module of this package, and its settings."""
    operation: str
    pins: str | None = None
    """The peer's environment. None is Remit's own."""
    at_once: int = 1
    weight: float = 1
    """How long a sample lasts, as a multiple of the usual."""
    each: int = 1
    """How many of the things that its rate counts are in one operation."""


@dataclass(frozen=True)
class Row:
    """Remit against the best of `others`.

    `rate` and `speed` say how many times faster Remit is, and must reach the target. `time` and `p99`
    are Remit's time as a multiple of the other's, and must stay within it.
    """

    work: str
    remit: Side
    others: tuple[Side, ...]
    measure: Literal["rate", "speed", "time", "p99"]
    target: float | None = None


@dataclass(frozen=True)
class Floor:
    work: str
    remit: Side
    steps: dict[Side, int]


@dataclass(frozen=True)
class Group:
    """Sides that are up together and take turns, so that a change in the machine's speed meets them all."""

    rows: tuple[Row, ...]
    floor: Floor | None = None
    most: dict[str, int] = field(default_factory=dict)
    """Targets for the `counts` that its workloads give among their facts."""
    needs_anvil: bool = False

    @property
    def sides(self):
        sides = [side for row in self.rows for side in (row.remit, *row.others)]
        return list(dict.fromkeys([*sides, *(self.floor.steps if self.floor else ())]))


BARE_TRANSFER = Side("signature, broadcast and receipt", "peers.web3", "bare", "web3", weight=0.5)


def durable_turns(at_once):
    """Remit's side, and the peers'."""
    peers = (
        ("LangGraph", "peers.langgraph", "langgraph"),
        ("OpenAI Agents SDK", "peers.openai_agents", "openai-agents"),
        ("DBOS, async steps", "peers.dbos form=async", "pydantic-ai-dbos"),
        ("DBOS, sync steps", "peers.dbos form=sync", "pydantic-ai-dbos"),
        ("pydantic-ai with DBOS", "peers.dbos form=pydantic-ai", "pydantic-ai-dbos"),
    )
    others = tuple(Side(label, command, "turn", pins, at_once) for label, command, pins in peers)
    return Side("Remit", "turns", "turn", at_once=at_once), others


def round_on(label, command, pins=None, *, at_once=1):
    return Side(label, command, "round", pins, at_once, weight=2)


def steps(counts):
    labels = {
        "commit": "synced SQLite commit",
        "sign": "Ed25519 signature",
        "verify": "Ed25519 verification",
        "hop": "WebSocket hop",
    }
    return {Side(labels[name], "floors", name, weight=0.25): count for name, count in counts.items()}


def transfers():
    remit = Side("Remit", "transfers pending=200", "transfer", weight=2)
    loop = Side("web3.py", "peers.web3", "transfer", "web3", weight=2)
    row = Row("One transfer on anvil, the whole path", remit, (loop,), "time", 0.5)
    floor = Floor("One transfer", remit, {BARE_TRANSFER: 1, **steps(floors.TRANSFER)})
    most = {f"HTTP requests for a transfer, with {many} pending": 4 for many in (1, 200)}
    return Group((row,), floor, most, needs_anvil=True)


def payouts():
    remit = Side("Remit", "transfers rows=1000", "payout", weight=0, each=1000)
    loop = Side("web3.py", "peers.web3 recipients=1000", "transfer", "web3", weight=3)
    floor = Floor("A row of a payout", remit, {replace(BARE_TRANSFER, command=loop.command): 1})
    return Group((Row("A payout of 1,000 rows", remit, (loop,), "rate", 5),), floor, needs_anvil=True)


def volume():
    busy = Side("100,000 earlier payments", "transfers history=100000", "transfer", weight=2)
    idle = Side("no earlier payments", "transfers", "transfer", weight=2)
    row = Row("A payment with 100,000 in the day's history", busy, (idle,), "time", 1.2)
    return Group((row,), needs_anvil=True)


def purchases():
    remit = Side("Remit", "purchases", "call", weight=2)
    official = Side("x402's own client", "peers.x402", "call", "x402", weight=2)
    bare = Side("price, signature and paid request", "peers.x402", "bare", "x402")
    floor = Floor("A paid call", remit, {bare: 1, **steps(floors.PURCHASE)})
    return Group((Row("A paid call by x402", remit, (official,), "time", 1),), floor, needs_anvil=True)


def turns():
    alone = durable_turns(1)
    rows = (
        Row("Durable write turn, one at a time", *alone, "speed", 7),
        Row("Durable write turns, 64 at once", *durable_turns(64), "rate", 10),
    )
    return Group(rows, Floor("Durable write turn", alone[0], steps(floors.TURN)))


def memory():
    remit = Side("Remit", "turns store=memory", "turn")
    peer = Side("LangGraph, no checkpointer", "peers.langgraph store=memory", "turn", "langgraph")
    return Group((Row("Write turn in memory", remit, (peer,), "speed", 8),))


def rounds():
    remit, all_on_disk = ("Remit", "rounds"), ("Remit, every store on disk", "rounds stores=disk")
    sqlite = ("a2a-sdk on SQLite", "peers.a2a", "a2a")
    in_memory = ("a2a-sdk in memory", "peers.a2a store=memory", "a2a")

    def row(work, ours, theirs, at_once, measure, target=None):
        return Row(
            work, round_on(*ours, at_once=at_once), (round_on(*theirs, at_once=at_once),), measure, target
        )

    rows = (
        row("Rounds, 32 at once", remit, sqlite, 32, "rate", 15),
        row("Rounds, 32 at once", remit, in_memory, 32, "rate", 4),
        row("Round, one at a time", remit, in_memory, 1, "time", 0.5),
        row("Round, one at a time, p99", remit, in_memory, 1, "p99"),
        row("Rounds, 32 at once, every store on disk", all_on_disk, sqlite, 32, "rate"),
        row("Round, one at a time, every store on disk", all_on_disk, sqlite, 1, "time"),
    )
    return Group(rows, Floor("Round", round_on(*remit), steps(floors.ROUND)))


def bidders():
    few, some, many = (round_on(f"{count} bidders", f"rounds bidders={count}") for count in (3, 30, 300))
    rows = (
        Row("Round with 30 bidders", some, (few,), "time"),
        Row("Round with 300 bidders", many, (few,), "time", 8),
    )
    return Group(rows)


def check():
    remit, bare = Side("wallet.check", "swaps", "check"), Side("bare eth_simulateV1", "swaps", "simulate")
    row = Row("Checking a swap on anvil", remit, (bare,), "time", 3)
    return Group((row,), most={"HTTP requests in a check": 2}, needs_anvil=True)


def history():
    long = Side("10,000 messages", "turns history=10000", "long")
    short = Side("100 messages", "turns history=10000", "short", weight=2)
    return Group((Row("Turn in a conversation of 10,000 messages", long, (short,), "time", 1.2),))


def imports():
    def row(work, operation):
        peer = Side(f"LangGraph's {operation}", "startup library=langgraph", operation, "langgraph")
        return Row(work, Side(f"Remit's {operation}", "startup", operation), (peer,), "time", 1 / 3)

    return Group(
        (
            row("`from remit import Agent, Client, Swarm`", "import"),
            row("`remit --help`, whole process", "process"),
        )
    )


def balances():
    remit = Side("remit balances", "balances", "balances")
    script = Side("a web3.py script", "balances library=web3", "balances", "web3")
    return Group((Row("`remit balances`, whole process", remit, (script,), "time"),), needs_anvil=True)


GROUPS = {
    group.__name__: group()
    for group in (
        *(transfers, payouts, volume, purchases),
        *(turns, memory, rounds, bidders, check, history, imports, balances),
    )
}
