"""All that was asked, answered, signed and sent in one seed: the judge's evidence, and the story."""

import time
from dataclasses import dataclass, field

from remit.actions import Run

ASKING = ("run", "commit", "hold")


@dataclass(eq=False)
class Call:
    """One use of a door."""

    name: str
    payment: object
    key: str | None
    start: float
    end: float = float("inf")
    took_s: float = 0
    options: dict = field(default_factory=dict)
    """What the judge must know of its arguments."""
    result: object = None
    error: Exception | None = None
    killed: bool = False
    alone: bool = True
    node_is_well: bool = True
    used_signer: bool = False

    @property
    def returned(self):
        return self.result is not None and not self.killed

    @property
    def code(self):
        return getattr(self.error, "code", None)


@dataclass(frozen=True)
class Shown:
    """A payment's status, as a call reported it."""

    payment: object
    status: str
    run: Run | None
    receipt: object
    call: Call


@dataclass(frozen=True)
class Yes:
    """A person's approval. Those that share a `token` are one approval, given again."""

    payment: object
    token: object
    bounds: object
    at: float
    stored: bool
    preview: object = None
    """The Verdict that the person read."""


class Log:
    def __init__(self, clock):
        self.calls, self.shown, self.yeses, self.signed, self.story = [], [], [], [], []
        self.latest = {}
        """What the history last showed of each payment."""
        self.on_sent = lambda signed: None
        self._clock, self._began = clock, time.time()

    def tell(self, line):
        self.story.append(f"{time.time() - self._began:10.2f}  {line}")

    def sign(self, signed):
        self.signed.append(signed)
        self.tell(f"    signed: {describe(signed)}")

    def send(self, name):
        same = [signed for signed in self.signed if signed.hash == name]
        if not any(signed.left_at for signed in same):
            same[-1].left_at = self._clock.stamp()
            self.tell(f"    sent: {describe(same[-1])}")
            self.on_sent(same[-1])

    def left(self):
        """What has left the process, in the order of signing. Anyone may hold these bytes."""
        return [signed for signed in self.signed if signed.left_at]

    def actions(self, payment):
        return [signed for signed in self.left() if signed.role == "action" and signed.payment is payment]

    def calls_of(self, payment, *names):
        """Those that asked for this payment, and those that only named a key, which may have been its own."""
        return [
            call
            for call in self.calls
            if call.name in names
            if call.payment is payment or (call.name not in ASKING and call.payment.key == payment.key)
        ]


def describe(signed):
    whose = f" of {signed.payment.name}" if signed.payment else ""
    whose += f" on {signed.chain.settings.name}" if signed.chain.settings.name == "rollup" else ""
    return signed.role + whose + (f", nonce {signed.slot}" if isinstance(signed.slot, int) else "")
