"""`remit do --file`: a plan that is written as steps."""

from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remit.actions.requests import Field, Values
from remit.apps.cli.calls import Call, FileForm, fee_limit
from remit.apps.cli.common import Exit, mistakes, read_file

if TYPE_CHECKING:
    from remit.actions import Run
    from remit.actions.remote import AnyDesk

MAX_PLAN_BYTES = 2**18


def _do(path: Path, values: Values, call: Call) -> Exit:
    from remit.actions.steps import plan_intent, written_steps
    from remit.protocol import ProtocolError
    from remit.protocol.wire import load_json

    with mistakes(call.as_json):
        try:
            if len(data := read_file(path, MAX_PLAN_BYTES)) > MAX_PLAN_BYTES:
                raise ProtocolError(f"a plan has at most {MAX_PLAN_BYTES // 2**10} KiB", code="too_large")
            steps = written_steps(load_json(data))
        except ProtocolError as error:
            raise ProtocolError(f"{path}: {error}", code=error.code) from None

    def ask_for(desk: "AnyDesk", **options: Any) -> Awaitable["Run"]:
        intent = plan_intent(desk.wallet, steps, **fee_limit(values))
        return desk.run(intent, memo=values["memo"], **call.options, **options)

    return call.carry_out(ask_for)


FORM = FileForm(
    Field("file", "In place of words: the steps as JSON, or - for standard input.", "FILE"),
    "--file plan.json --key rent-3 --yes",
    _do,
)
