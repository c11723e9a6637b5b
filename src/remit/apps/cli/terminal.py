"""A run as a terminal shows it: progress, the preview, the question, the result."""

import asyncio
import getpass
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING

from rich.console import Console

from remit.actions import Desk, Run, Step
from remit.apps.cli.common import Exit, config_path, emit, note, remote, say
from remit.apps.cli.passwords import keystore_password
from remit.protocol.formats import printable
from remit.support.tasks import start_thread
from remit.wallet import Approval, RefusalCode, Refused, Verdict

if TYPE_CHECKING:
    from remit.actions.remote import AnyDesk

_COLOURS = {"refused": "red", "failed": "red", "stale": "yellow", "waiting": "yellow", "checked": "green"}
_EXITS = {"confirmed": Exit.DONE, "answered": Exit.DONE, "refused": Exit.REFUSED}
_UNFINISHED = ("running", "waiting", "approved", "pending")


def person() -> str:
    """Who is at this terminal, for the record of approvals."""
    with suppress(OSError, KeyError):
        return f"{getpass.getuser()} (terminal)"
    return "the owner (terminal)"


def paragraphs(text: str) -> str:
    """An agent's or a model's words, keeping their line breaks and none of their control characters."""
    return "\n".join(printable(line, len(line)) for line in text.expandtabs().splitlines())


def _write(run: Run) -> None:
    """A seller's content: as it came into a pipe or file, and without control characters on a screen."""
    if sys.stdout.isatty():
        say(paragraphs(run.body or ""))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(run.content or b"")


def preview(verdict: Verdict) -> str:
    return "\n".join(f"    {line.label:<13}{printable(line.text, len(line.text))}" for line in verdict.lines)


def about(run: Run) -> str:
    """Who asked, and their own words for why, which come below the facts."""
    lines = {"Asked by": run.requester, "Their memo": run.memo and f'"{run.memo}"'}
    return "\n".join(f"    {label:<13}{printable(text)}" for label, text in lines.items() if text)


async def read_line(prompt: str) -> str | None:
    """A line of input, or None at its end. A daemon thread waits, so sockets stay alive and Ctrl-C works."""

    def read() -> bytes:
        with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as keyboard:
            return keyboard.readline()
        return b""

    print(prompt, end="", file=sys.stderr, flush=True)
    typed = await asyncio.wrap_future(start_thread(read))
    if not (typed and os.isatty(0)):
        note()
    return typed.decode(errors="replace").strip() if typed else None


class Terminal:
    """Prints each step of a run once, with a spinner while it waits for the next."""

    def __init__(self, print: Callable[..., None] = note) -> None:
        self._print = print
        self._spinner = Console(stderr=True).status("")
        self._spinning = False
        self._last: Step | None = None
        self._key: str | None = None

    def desk(self, home: Path) -> "AnyDesk":
        """The service that REMIT_URL names, or else the wallet in this home."""
        if service := remote():
            return Desk.connect(*service)
        return Desk.from_config(config_path(home), password=self.password)

    @asynccontextmanager
    async def interruptible(self, desk: "AnyDesk", key: str | None = None) -> AsyncIterator[None]:
        """After Ctrl-C, say if the payment under this key, or the one that was followed, still stands."""
        try:
            yield
        except asyncio.CancelledError:
            self.rest()
            note("\nInterrupted.")
            left = await desk.get(key) if (key := key or self._key) else None
            if left and left.status in ("approved", "pending"):
                note(f"It is {left.status}, and may still be paid. Follow it: remit status {quote(left.key)}")
            if left and left.status == "approved" and not desk.grant:
                note(f"To stop it: remit deny {left.request_id}")
            raise

    def follow(self, run: Run) -> None:
        self._key = run.key
        if (step := run.timeline[-1]) == self._last:
            return
        self._last = step
        ended = run.status not in ("running", "pending")
        self.rest()
        if not (ended and step.kind == run.status):  # The result is `show`'s to print.
            self._print(f"  {step.text}", _COLOURS.get(step.kind))
        if not ended:
            whom = "the seller" if run.kind == "pay" else "agents"
            self.busy(
                "Waiting for the chain" if run.receipt and not run.awaits_reply else f"Waiting for {whom}"
            )

    def recount(self, run: Run) -> None:
        """Print what happened before this command."""
        self.rest()
        self._print(run.summary, bold=True)
        if provenance := about(run):
            self._print(provenance)
        for step in run.timeline:
            self._print(f"  {datetime.fromtimestamp(step.at):%H:%M:%S}  {step.text}", _COLOURS.get(step.kind))

    def busy(self, text: str) -> None:
        self._spinner.update(text)
        if sys.stderr.isatty():
            self._spinning = True
            self._spinner.start()

    def rest(self) -> None:
        if self._spinning:
            self._spinning = False
            self._spinner.stop()

    @contextmanager
    def waiting(self, text: str) -> Iterator[None]:
        self.busy(text)
        try:
            yield
        finally:
            self.rest()

    def password(self) -> str:
        self.rest()
        return keystore_password()

    def show_preview(self, verdict: Verdict) -> None:
        self.rest()
        self._print(f"\n{preview(verdict)}\n")

    async def confirm(self, verdict: Verdict) -> Approval:
        """Show the preview, and ask."""
        self.show_preview(verdict)
        for reason in verdict.reasons:
            note(f"  Note: {printable(reason.message)}", "yellow")
        answer = await read_line("Sign it? [y/N] ")
        if answer is None:
            raise Refused(
                RefusalCode.APPROVAL_REQUIRED,
                "nobody is there to confirm it; pass --yes, or --unattended to ask the owner",
            )
        if answer.lower() not in ("y", "yes"):
            raise Refused(RefusalCode.DENIED, "you said no")
        return verdict.approval(person())

    async def agree(self, verdict: Verdict) -> Approval:
        """--yes approves what was typed. It cannot approve a price that only an agent has named."""
        self.show_preview(verdict)
        unfloored = any(reason.code == RefusalCode.NO_PRICE_FLOOR for reason in verdict.reasons)
        if unfloored and not verdict.minimum:
            raise Refused(RefusalCode.NO_PRICE_FLOOR, "--yes needs --min-out, or a price floor in the policy")
        uncapped = RefusalCode.BRIDGE_FEE_NOT_COVERED
        if any(reason.code == uncapped for reason in verdict.reasons) and not verdict.minimum:
            raise Refused(
                uncapped, "--yes needs --min-out, or a max_bridge_fee in the policy that covers the fee"
            )
        return verdict.approval(f"{person()}, with --yes")

    def show(self, run: Run, as_json: bool = False) -> Exit:
        """Print how a run ended, and give its exit code."""
        self.rest()
        code = Exit.PENDING if run.status in _UNFINISHED else _EXITS.get(run.status, Exit.FAILED)
        if run.content is not None:
            code = Exit.DONE
        elif run.problem and code is Exit.DONE:  # Paid without content.
            code = Exit.FAILED
        if as_json:
            emit(run.to_dict())
        elif run.content is not None:
            note(printable(run.outcome, 2000), "green")
            _write(run)
        elif run.answer is not None:
            say(paragraphs(run.answer))
        else:
            say(printable(run.outcome, 2000), {Exit.DONE: "green", Exit.PENDING: "yellow"}.get(code, "red"))
        if run.content is not None:
            return code
        if run.problem and run.receipt and run.status in ("pending", "confirmed"):
            note(f"The same command with --key {quote(run.key)} asks the seller again, and pays no more.")
        if run.receipt and run.receipt.awaits_fill:
            note(f"The funds have left, so do not send them anew. Follow it: remit status {quote(run.key)}")
        elif run.status == "pending":
            note(f"It may still land, so do not send it anew. Follow it with: remit status {quote(run.key)}")
        elif run.status == "waiting" and remote():
            note(
                f"The owner has been asked. Do not send it anew, but follow it: remit status {quote(run.key)}"
            )
        elif run.status == "waiting":
            note(f"Decide with: remit approve {run.request_id}, or remit deny {run.request_id}")
        elif run.status == "approved" and not remote():
            note(f"Send it with: remit status {quote(run.key)}, or stop it: remit deny {run.request_id}")
        elif run.status == "running":
            note(f"Another process is working on it. Follow it with: remit status {quote(run.key)}")
        elif run.can_retry and run.status != "refused":
            note(f"To try again: remit retry {quote(run.key)}")
        return code
