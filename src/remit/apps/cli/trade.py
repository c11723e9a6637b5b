"""Commands that state an intent: each type of request, submit and retry; and check and balances."""

from collections.abc import Awaitable, Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from remit.actions.requests import MEMO, Field, RequestType, Values
from remit.apps.cli.calls import Call, FileForm
from remit.apps.cli.common import (
    DEFAULT_HOME,
    AsJson,
    Exit,
    Home,
    config_path,
    emit,
    mistakes,
    note,
    person,
    read_file,
    run,
    say,
    table,
)

if TYPE_CHECKING:
    from remit.actions import Run
    from remit.actions.remote import AnyDesk
    from remit.protocol import Intent
    from remit.wallet import Verdict

T = TypeVar("T")

Key = Annotated[
    str | None,
    typer.Option("--key", metavar="KEY", help="An idempotency key. With the same key, it happens once."),
]
Yes = Annotated[
    bool,
    typer.Option(
        "--yes",
        "-y",
        help="Do not ask. A swap or bridge then needs a least output of yours, or a bound in the policy. "
        "A plan from words still waits for a person.",
    ),
]
Unattended = Annotated[
    bool,
    typer.Option(
        "--unattended",
        help="Sign what the policy covers, and leave the rest waiting for the owner (exit code 4).",
    ),
]
Wait = Annotated[
    float | None,
    typer.Option(
        "--wait", min=0, metavar="SECONDS", help="How long to wait for finality. The default suits the chain."
    ),
]


def command_for(request: RequestType, form: FileForm | None = None) -> Callable[..., None]:
    """The command that asks for one type of request. Its arguments are that type's fields."""
    fields = (*request.fields, *((form.file, *form.options) if form else ()))

    def command(
        *,
        context: typer.Context,
        key: Key = None,
        yes: Yes = False,
        unattended: Unattended = False,
        wait_s: Wait = None,
        home: Home = DEFAULT_HOME,
        as_json: AsJson = False,
        **given: Any,
    ) -> None:
        typed = {field.name: given[field.keyword] for field in fields}
        values = {name: " ".join(text) if isinstance(text, list) else text for name, text in typed.items()}
        call = Call(key, yes, unattended, wait_s, home, as_json)
        if form and (file := _file_of(form, request, values, context)):
            raise typer.Exit(form.carry_out(file, values, call))
        if (values.get("data") or "").startswith("@"):
            with mistakes(as_json):
                values["data"] = _read_text(Path(values["data"][1:]))

        def ask_for(desk: "AnyDesk", **options: Any) -> Awaitable["Run"]:
            own = {field.name: values[field.name] for field in request.fields}
            return desk.request(request.name, own, **call.options, **options)

        raise typer.Exit(call.carry_out(ask_for))

    *shared, _ = signature(command).parameters.values()
    shared = [each for each in shared if request.pays or each.name in ("context", "key", "home", "as_json")]
    parameters = [*(_parameter(field, has_file=form is not None) for field in fields), *shared]
    examples = (*request.examples, *((form.example,) if form else ()))
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__name__ = request.name
    command.__doc__ = "\n".join([request.help, "", "\b", *(f"remit {request.name} {x}" for x in examples)])
    return command


def _parameter(field: Field, *, has_file: bool) -> Parameter:
    if not field.metavar:
        words: Any = list[str] if field.is_prose else str
        argument = Annotated[words, typer.Argument(help=field.help, show_default=False)]
        default = None if has_file else Parameter.empty
        return Parameter(field.name, Parameter.KEYWORD_ONLY, annotation=argument, default=default)
    flag = "--" + field.name.replace("_", "-")
    option = Annotated[str | None, typer.Option(flag, metavar=field.metavar, help=field.help)]
    return Parameter(
        field.keyword,
        Parameter.KEYWORD_ONLY,
        annotation=option,
        default=Parameter.empty if field.is_required else None,
    )


def _file_of(form: FileForm, request: RequestType, values: Values, context: typer.Context) -> Path | None:
    """The file, if that is the form in which the command was typed. The two forms cannot be mixed."""
    file, flag = values[form.file.name], f"--{form.file.name}"
    for field in request.fields:
        if field.is_required and file is None and values[field.name] is None:
            context.fail(f"Missing argument '{field.name}'.")
        if field.is_required and file is not None and values[field.name] is not None:
            context.fail(f"{flag} takes the place of the arguments; give one or the other.")
    for field in form.options:
        if file is None and values[field.name] is not None:
            context.fail(f"--{field.name} goes with {flag}.")
    return None if file is None else Path(file)


def submit(
    file: Annotated[Path, typer.Argument(help="An intent as JSON, or - for standard input.")],
    key: Key = None,
    memo: Annotated[str | None, typer.Option(metavar="TEXT", help=MEMO.help)] = None,
    yes: Yes = False,
    unattended: Unattended = False,
    wait_s: Wait = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Carry out an intent from a JSON file. Its id is its key, so the same file runs once.

    \b
    remit submit intent.json --yes
    """
    import time

    with mistakes(as_json):
        read = _read_intent(file)
    # It is signed now, however old the file is. Hubs refuse an old timestamp as a replay.
    intent = read.model_copy(
        update={"metadata": read.metadata.model_copy(update={"timestamp": int(time.time())})}
    )

    def ask_for(desk: "AnyDesk", **options: Any) -> Awaitable["Run"]:
        return desk.run(intent, key=key, memo=memo, requester=person(), wait_s=wait_s, **options)

    raise typer.Exit(Call(key or intent.id, yes, unattended, wait_s, home, as_json).carry_out(ask_for))


def retry(
    key: Annotated[str, typer.Argument(help="The payment's key, as `remit history` lists it.")],
    min_out: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="For a swap or a bridge, a new least output.")
    ] = None,
    yes: Yes = False,
    unattended: Unattended = False,
    wait_s: Wait = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Try again a payment that has ended unpaid, under the same key.

    It needs final proof that no funds left and none can. You, or the policy, decide afresh.
    A plan or a batch goes on with what is not paid.

    \b
    remit retry invoice-12
    """

    def ask_for(desk: "AnyDesk", **options: Any) -> Awaitable["Run"]:
        return desk.retry(key, by=person(), min_out=min_out, wait_s=wait_s, **options)

    def remind(_: object, run: "Run") -> dict[str, Any]:
        if run.kind == "batch":
            note("To bring a file of results up to date, run its `remit send --csv` again.")
        return {}

    raise typer.Exit(Call(key, yes, unattended, wait_s, home, as_json).carry_out(ask_for, remind))


def check(
    intent: Annotated[Path, typer.Argument(help="The intent, as plain JSON.")],
    response: Annotated[Path, typer.Argument(help="The action response, as plain JSON.")],
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Decode and simulate a response against its intent. Nothing is signed.

    \b
    remit check intent.json response.json
    """
    from remit.apps.cli.terminal import Terminal, preview
    from remit.protocol import parse_response
    from remit.protocol.formats import printable
    from remit.wallet import Wallet

    async def work() -> "Verdict":
        asked, answered = _read_intent(intent), _read(response, parse_response)
        with Terminal().waiting("Simulating"):
            async with Wallet.from_config(config_path(home)) as wallet:
                return await wallet.inspect(asked, answered)

    verdict = run(work(), as_json)
    if as_json:
        emit(verdict.to_dict())
    elif verdict.ok:
        say(f"It does what the intent asks.\n{preview(verdict)}".strip())
    else:
        for reason in verdict.reasons:
            say(f"Refused ({reason.code}): {printable(reason.message)}", "red")
    raise typer.Exit(Exit.DONE if verdict.ok else Exit.REFUSED)


def balances(home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """Show what the wallet holds, and the budget left today.

    \b
    remit balances
    """
    from remit.actions import Holdings
    from remit.apps.cli.terminal import Terminal

    async def work() -> list[Holdings]:
        with (terminal := Terminal()).waiting("Asking the nodes"):
            async with terminal.desk(home) as desk:
                return await desk.holdings()

    found = run(work(), as_json)
    if as_json:
        emit([each.to_dict() for each in found])
    else:
        for each in found:
            say(f"\n{each.chain}  {each.address}", "cyan")
            table(
                ("Token", "Balance", "Budget left"),
                [(t.symbol, t.balance or "?", t.budget_left or "none") for t in each.tokens],
            )
    for each in found:
        if each.problem:
            note(f"Error: {each.problem}", "red")
    raise typer.Exit(Exit.FAILED if any(each.problem for each in found) else Exit.DONE)


def _read_text(path: Path) -> str:
    try:
        return read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise typer.BadParameter(f"{path} is not UTF-8 text") from None


def _read(path: Path, parse: Callable[[bytes], T]) -> T:
    from remit.protocol import ProtocolError

    try:
        return parse(read_file(path))
    except ProtocolError as error:
        raise ProtocolError(f"{path}: {error}", code=error.code) from None


def _read_intent(path: Path) -> "Intent":
    """The wire keeps unknown fields. In a typed file, a misspelt limit would silently limit nothing."""
    from difflib import get_close_matches

    from remit.protocol import ChainIntent, ProtocolError, parse_intent

    intent = _read(path, parse_intent)
    for typed in set(intent.capabilities) - set(built_in := ("TEXT", "SWAP", "TRANSFER")):
        if typed.upper().strip(".") in built_in:
            raise ProtocolError(f"{path}: capabilities: {typed} should be written {typed.upper().strip('.')}")
    parts = {"metadata": intent.metadata} | ({"data": intent.data} if isinstance(intent, ChainIntent) else {})
    for name, part in parts.items():
        known = {str(field.alias).lower(): field.alias for field in type(part).model_fields.values()}
        for typed in part.model_extra or ():
            if close := get_close_matches(typed.lower(), known, n=1, cutoff=0.75):
                raise ProtocolError(f"{path}: {name}.{typed} is not a field; did you mean {known[close[0]]}?")
    return intent
