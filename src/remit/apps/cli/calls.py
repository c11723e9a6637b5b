"""One call of a paying command: who decides, and how it is followed to its end."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import typer

from remit.actions.requests import Field, Values
from remit.apps.cli.common import Exit, person, run

if TYPE_CHECKING:
    from remit.actions import Run
    from remit.actions.remote import AnyDesk

Keep = Callable[["AnyDesk", "Run"], dict[str, Any]]
"""Is given the run as it ends or is interrupted, and returns fields to add to its JSON."""


@dataclass(frozen=True)
class Call:
    typed_key: str | None
    yes: bool
    unattended: bool
    wait_s: float | None
    home: Path
    as_json: bool

    def __post_init__(self) -> None:
        if self.yes and self.unattended:
            raise typer.BadParameter("choose --yes or --unattended")

    @cached_property
    def key(self) -> str:
        return str(uuid4()) if self.typed_key is None else self.typed_key

    @property
    def options(self) -> dict[str, Any]:
        """For `Desk.run`, when the request is one that the owner has typed."""
        return {"key": self.key, "requester": person(), "wait_s": self.wait_s, "from_owner": True}

    def carry_out(self, ask_for: Callable[..., Awaitable["Run"]], keep: Keep = lambda *_: {}) -> Exit:
        """`ask_for` is given the desk, and the options `confirm` and `on_update`."""
        from remit.apps.cli.terminal import Terminal

        terminal = Terminal()

        async def work() -> Exit:
            async with terminal.desk(self.home) as desk:
                agree = partial(terminal.agree, asked=partial(desk.get, self.key))
                confirm = agree if self.yes else None if self.unattended else terminal.confirm
                async with terminal.interruptible(desk, self.key, partial(keep, desk)):
                    ended = await ask_for(desk, confirm=confirm, on_update=terminal.follow)
                terminal.rest()
                return terminal.show(ended, self.as_json, more=keep(desk, ended))

        return run(work(), self.as_json)


@dataclass(frozen=True)
class FileForm:
    """A second form of a command, which reads a file in place of its arguments."""

    file: Field
    example: str
    carry_out: Callable[[Path, Values, Call], Exit]
    options: tuple[Field, ...] = ()
    """Those that only this form takes."""


def fee_limit(values: Values) -> dict[str, Any]:
    """`--max-fee`, as an intent's maker takes it."""
    return {} if (text := values["max_fee"]) is None else {"max_fee": text.strip()}
