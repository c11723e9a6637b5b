"""Commands that state an intent: ask, swap, send, submit; and check and balances, which sign nothing."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from remit.apps.cli.common import (
    DEFAULT_HOME,
    AsJson,
    Exit,
    Home,
    config_path,
    emit,
    note,
    read_file,
    run,
    say,
    table,
)

if TYPE_CHECKING:
    from remit.protocol import Intent
    from remit.wallet import Approval, Verdict, Wallet

T = TypeVar("T")

Amount = Annotated[str, typer.Argument(help="Whole tokens, like 2.5.")]
ChainName = Annotated[
    str | None, typer.Option("--chain", metavar="NAME", help="Needed only where several chains fit.")
]
Key = Annotated[
    str | None,
    typer.Option("--key", metavar="KEY", help="Names its purpose. With the same key, it happens once."),
]
Yes = Annotated[
    bool,
    typer.Option(
        "--yes",
        "-y",
        help="Do not ask. A swap then needs a least output of yours, or a price floor in the policy.",
    ),
]
MaxFee = Annotated[
    str, typer.Option(metavar="FEE", help="The most that the agent may charge, in the hub's fee unit.")
]
Wait = Annotated[
    float, typer.Option("--wait", min=0, metavar="SECONDS", help="How long to wait for finality.")
]


def ask(
    question: Annotated[list[str], typer.Argument(help="The question, in words.")],
    chain: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose address the agents are told.")
    ] = None,
    key: Key = None,
    max_fee: MaxFee = "1",
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Put a question to the agents.

    \b
    remit ask "What is my USDC balance?"
    """
    from remit.actions import ask_intent

    _carry_out(
        lambda wallet: ask_intent(wallet, " ".join(question), chain=chain, max_fee=max_fee),
        key,
        False,
        0,
        home,
        as_json,
    )


def swap(
    amount: Amount,
    sell: Annotated[str, typer.Argument(help="The token that leaves.")],
    buy: Annotated[str, typer.Argument(help="The token that arrives.")],
    chain: ChainName = None,
    slippage: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="How far below its quote it may end. [default: 0.5]")
    ] = None,
    min_out: Annotated[str | None, typer.Option(metavar="AMOUNT", help="The least that must arrive.")] = None,
    dex: Annotated[str | None, typer.Option(metavar="NAME", help="Only this router or program.")] = None,
    key: Key = None,
    yes: Yes = False,
    max_fee: MaxFee = "1",
    wait_s: Wait = 600,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Swap one token for another at the best quote.

    \b
    remit swap 50 USDC WETH
    remit swap 50 usdc weth --min-out 0.01 --key rebalance-7 --yes
    """
    from remit.actions import swap_intent

    def intent(wallet: "Wallet") -> "Intent":
        return swap_intent(
            wallet,
            amount,
            sell,
            buy,
            chain=chain,
            slippage=slippage,
            min_out=min_out,
            dex=dex,
            max_fee=max_fee,
        )

    _carry_out(intent, key, yes, wait_s, home, as_json)


def send(
    amount: Amount,
    token: Annotated[str, typer.Argument(help="Its symbol.")],
    to: Annotated[str, typer.Argument(help="The recipient's address.")],
    chain: ChainName = None,
    key: Key = None,
    yes: Yes = False,
    max_fee: MaxFee = "1",
    wait_s: Wait = 600,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Send a token to an address.

    \b
    remit send 2.5 USDC 0x2222222222222222222222222222222222222222 --key invoice-12
    """
    from remit.actions import send_intent

    _carry_out(
        lambda wallet: send_intent(wallet, amount, token, to, chain=chain, max_fee=max_fee),
        key,
        yes,
        wait_s,
        home,
        as_json,
    )


def submit(
    file: Annotated[Path, typer.Argument(help="An intent as JSON, or - for standard input.")],
    key: Key = None,
    yes: Yes = False,
    wait_s: Wait = 600,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Carry out an intent from a JSON file. Its id is its key, so the same file runs once.

    \b
    remit submit intent.json --yes
    """
    import time

    def intent(_: "Wallet") -> "Intent":
        """It is signed now, however old the file is. Hubs refuse an old timestamp as a replay."""
        read = _read_intent(file)
        metadata = read.metadata.model_copy(update={"timestamp": int(time.time())})
        return read.model_copy(update={"metadata": metadata})

    _carry_out(intent, key, yes, wait_s, home, as_json)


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
    from remit.actions import Holdings, holdings
    from remit.apps.cli.terminal import Terminal
    from remit.wallet import Wallet

    async def work() -> list[Holdings]:
        with Terminal().waiting("Asking the nodes"):
            async with Wallet.from_config(config_path(home)) as wallet:
                return await holdings(wallet)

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


def _carry_out(
    make: Callable[["Wallet"], "Intent"], key: str | None, yes: bool, wait_s: float, home: Path, as_json: bool
) -> None:
    from asyncio import CancelledError
    from shlex import quote

    from remit.apps.cli.terminal import Terminal, person
    from remit.wallet import RefusalCode, Refused

    terminal = Terminal()

    async def work() -> Exit:
        async with terminal.desk(home) as desk:
            intent = make(desk.wallet)

            async def agree(verdict: "Verdict") -> "Approval":
                """--yes approves what was typed. It cannot approve a price that only an agent has named."""
                terminal.show_preview(verdict)
                unfloored = any(reason.code == RefusalCode.NO_PRICE_FLOOR for reason in verdict.reasons)
                if unfloored and not intent.data.min_amount_out:
                    raise Refused(
                        RefusalCode.NO_PRICE_FLOOR, "--yes needs --min-out, or a price floor in the policy"
                    )
                return verdict.approval(f"{person()}, with --yes")

            confirm = agree if yes else terminal.confirm
            try:
                done = await desk.run(
                    intent, key=key, confirm=confirm, wait_s=wait_s, on_update=terminal.follow
                )
            except CancelledError:
                terminal.rest()
                note("\nInterrupted.")
                if signed := await desk.wallet.receipt(key or intent.id):
                    note(f"It is signed, and may still land. Follow it: remit status {quote(signed.key)}")
                raise
            return terminal.show(done, as_json)

    raise typer.Exit(run(work(), as_json))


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
