"""A run as a terminal shows it: progress, the preview, the question, the result."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

from remit.actions import Run, Step
from remit.apps.cli.common import Exit, config_path, emit, note, person, remote, say
from remit.apps.cli.endings import advice, exit_code, in_words
from remit.apps.cli.parts import Tally, activity, list_parts
from remit.apps.cli.passwords import keystore_password
from remit.protocol import RemitError
from remit.protocol.formats import printable
from remit.support.tasks import start_thread
from remit.wallet import Approval, RefusalCode, Refused, Verdict

if TYPE_CHECKING:
    from rich.status import Status

    from remit.actions.remote import AnyDesk

_OUTCOME_CHARS = 5000
_UNBOUNDED = {
    RefusalCode.NO_PRICE_FLOOR: ("swap", "a price floor in the policy"),
    RefusalCode.BRIDGE_FEE_NOT_COVERED: ("bridge", "a max_bridge_fee in the policy that covers the fee"),
}
_COLOURS = {
    **dict.fromkeys(("refused", "failed"), "red"),
    **dict.fromkeys(("stale", "waiting", "offline"), "yellow"),
    "checked": "green",
}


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
    return "\n".join(f"    {line.label:<12} {printable(line.text, len(line.text))}" for line in verdict.lines)


def about(run: Run) -> str:
    """Who asked, and their own words for why, which come below the facts."""
    lines = {"Part of": run.part_of, "Asked by": run.requester, "Their memo": run.memo and f'"{run.memo}"'}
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


async def _look_up(desk: "AnyDesk", key: str) -> Run | None:
    """An outage must not hide the key, which the person may never have seen."""
    try:
        return await desk.get(key)
    except RemitError as error:
        note(f"Its status is not known: {printable(error.message, _OUTCOME_CHARS)}")
        note(f"It may still be paid, so do not send it anew. Follow it: remit status {quote(key)}")
        return None


def _has_parts(verdict: Verdict) -> bool:
    return bool(verdict.bounds and verdict.bounds.parts)


def _hold_if_from_words(verdict: Verdict) -> None:
    """This refusal leaves the plan waiting for a person."""
    for reason in verdict.reasons:
        if reason.code == RefusalCode.PLAN_FROM_WORDS:
            raise Refused(reason.code, reason.message)


def _lacks_minimum(plan: Run | None, verb: str) -> bool:
    """Whether a written plan has an unpaid step of this sort without a least output."""
    steps = zip(plan.steps, plan.intent["data"].get("steps", ()), strict=False) if plan else ()
    unpaid = [written for part, written in steps if part.kind == verb and part.status != "confirmed"]
    return not (unpaid and all("min_out" in written for written in unpaid))


class Terminal:
    """Prints each step of a run once, with a spinner while it waits for the next."""

    def __init__(self, print: Callable[..., None] = note) -> None:
        self._print = print
        self._spinner: Status | None = None
        self._last: Step | None = None
        self._key: str | None = None
        self._tally = Tally()
        self._previewed: Verdict | None = None

    def desk(self, home: Path) -> "AnyDesk":
        """The service that REMIT_URL names, or else the wallet in this home."""
        if service := remote():
            from remit.actions.remote import RemoteDesk

            return RemoteDesk(*service)
        from remit.actions.desk import Desk

        return Desk.from_config(config_path(home), password=self.password)

    @asynccontextmanager
    async def interruptible(
        self, desk: "AnyDesk", key: str | None = None, keep: Callable[[Run], object] | None = None
    ) -> AsyncIterator[None]:
        """After Ctrl-C, say if the payment under this key, or the one that was followed, still stands."""
        try:
            yield
        except asyncio.CancelledError:
            self.rest()
            note("\nInterrupted.")
            left = await _look_up(desk, key) if (key := key or self._key) else None
            if left and left.progress and left.progress.has_moved_funds:
                note(printable(left.progress.text, _OUTCOME_CHARS))
            if left and keep:
                keep(left)
            if left and left.status in ("approved", "pending"):
                note(f"It is {left.status}, and may still be paid. Follow it: remit status {quote(left.key)}")
            if left and left.status == "approved" and not desk.grant:
                note(f"To stop it: remit deny {left.request_id}")
            if left and left.status == "pending" and left.progress:
                note(f"To stop it: remit status {quote(left.key)} --cancel")
            raise

    def follow(self, run: Run) -> None:
        if run.key != self._key:
            self._key, self._tally = run.key, Tally()
        if (step := run.timeline[-1]) == self._last:
            return
        self._last = step
        ended = run.status not in ("running", "pending")
        lines = [] if ended and step.kind == run.status else [step.text]  # The result is `show`'s to print.
        if run.progress and step.kind == "pending":
            lines = []
        if run.progress and run.status == "pending" and step.kind in ("started", "pending"):
            lines += self._tally.news(run, has_bar=sys.stderr.isatty())
        if lines or ended:
            self.rest()
        for line in lines:
            self._print(f"  {printable(line, len(line))}", _COLOURS.get(step.kind))
        if run.progress and run.status == "pending":
            self.busy(activity(run))
        elif not ended:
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
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            self._spinner = self._spinner or Console(stderr=True).status("")
            self._spinner.update(Text(text))
            self._spinner.start()

    def rest(self) -> None:
        if spinner := self._spinner:
            self._spinner = None
            spinner.stop()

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
        self._previewed = verdict

    async def confirm(self, verdict: Verdict) -> Approval:
        """Show the preview, and ask."""
        self.show_preview(verdict)
        if not os.isatty(0):  # What a pipe holds was written before the plan was.
            _hold_if_from_words(verdict)
        for reason in verdict.reasons:
            note(f"  Note: {printable(reason.message)}", "yellow")
        answer = await read_line("Sign all of it? [y/N] " if _has_parts(verdict) else "Sign it? [y/N] ")
        if answer is None:
            raise Refused(
                RefusalCode.APPROVAL_REQUIRED,
                "nobody is there to confirm it; pass --yes, or --unattended to ask the owner",
            )
        if answer.lower() not in ("y", "yes"):
            raise Refused(RefusalCode.DENIED, "you said no")
        return verdict.approval(person())

    async def agree(self, verdict: Verdict, asked: Callable[[], Awaitable[Run | None]]) -> Approval:
        """--yes approves what was typed. It cannot approve a price or a plan that is an agent's."""
        self.show_preview(verdict)
        _hold_if_from_words(verdict)
        for reason in verdict.reasons:
            if reason.code not in _UNBOUNDED:
                continue
            verb, bound = _UNBOUNDED[reason.code]
            if _has_parts(verdict) and _lacks_minimum(await asked(), verb):
                raise Refused(reason.code, f"--yes needs a min_out in each {verb}, or {bound}")
            if not (_has_parts(verdict) or verdict.minimum):
                raise Refused(reason.code, f"--yes needs --min-out, or {bound}")
        return verdict.approval(f"{person()}, with --yes")

    def show(
        self, run: Run, as_json: bool = False, *, more: Mapping[str, Any] = {}, every_part: bool = False
    ) -> Exit:
        """Print how a run ended, and give its exit code. `more` is added to its JSON."""
        self.rest()
        code, verdict = exit_code(run), run.verdict
        is_unseen = verdict and (self._previewed is None or self._previewed.lines != verdict.lines)
        if verdict and run.progress and run.status == "waiting" and is_unseen:
            self.show_preview(verdict)
        if as_json:
            emit({**run.to_dict(), **more})
        elif run.content is not None:
            note(printable(run.outcome, _OUTCOME_CHARS), "green")
            _write(run)
        elif run.answer is not None:
            say(paragraphs(run.answer))
        else:
            list_parts(run, every=every_part and run.status != "waiting")
            colour = {Exit.DONE: "green", Exit.PENDING: "yellow"}.get(code, "red")
            for line in in_words(run):
                say(printable(line, _OUTCOME_CHARS), colour)
        for line in advice(run):
            note(line)
        return code
