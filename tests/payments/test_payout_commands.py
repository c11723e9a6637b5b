"""`remit send --csv`."""

import csv
from pathlib import Path

from remit.apps.service import open_service
from tests.payments.kit import new_address


def payroll(owner, *rows):
    lines = ["To;Amount;Token;Memo", *(";".join(row) for row in rows)]
    (path := owner.home / "payroll.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return path


def results(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def rows_for(many):
    return [(new_address(), f"{n},5", "usdc", "=1+1") for n in range(many)]


async def test_a_payout_is_shown_once_paid_once_and_written_down(owner):
    rows = rows_for(4)
    pay = ("send", "--csv", payroll(owner, *rows[:3]), "--key", "2027/01")
    done = await owner.cli(*pay, "--yes")
    assert done.stderr.count("4.5 USDC on evm, in 3 rows") == 1
    assert done.stdout == "Confirmed. 3 of 3 rows paid.\n"
    first = results(path := owner.home / "payroll.2027_01.results.csv")
    assert [(row["line"], row["amount"], row["status"], row["memo"]) for row in first] == [
        (str(n + 2), f"{n}.5", "confirmed", "'=1+1") for n in range(3)
    ]

    payroll(owner, rows[3], rows[1], rows[0])
    waiting = await owner.json(*pay, "--unattended", code=4)
    assert [row["status"] for row in results(waiting["results"])] == ["waiting", "confirmed", "confirmed"]
    shown = (await owner.cli("approve", waiting["requestId"])).stderr
    assert f"No longer listed Send 2.5 USDC on evm to {rows[2][0]}" in shown
    assert rows[2][0] in (await owner.cli(*pay)).stdout
    assert [row["address"] for row in results(path)] == [rows[n][0] for n in (3, 1, 0)]
    assert results(path)[2]["transaction"] == first[0]["transaction"]

    await owner.cli("send", "--csv", path, "--key", "2027/01")
    refused = await owner.json("send", "--csv", path, "--key", "again", "--yes", code=3)
    assert (refused["problem"]["code"], refused["results"]) == ("already_sent", None)
    assert [owner.usdc(row[0]) for row in rows] == [0.5, 1.5, 2.5, 3.5]


async def test_nothing_is_paid_if_a_row_or_the_command_is_wrong(owner, desk):
    path = payroll(owner, (owner.friend, "1", "USDC"), *[("zed\x1b[2J", "1", "USDC")] * 25)
    pay = ("send", "--csv", path, "--yes", "--key", "k")
    done = await owner.cli(*pay, code=2)
    assert "\n  line 3: " in done.stderr and "\n  line 27: " in done.stderr and "\x1b" not in done.stderr
    assert [row["line"] for row in (await owner.json(*pay, code=2))["error"]["rows"]] == [*range(3, 28)]

    text = payroll(owner, (owner.friend, "1", "USDC")).read_bytes()
    (link := owner.home / "link.csv").symlink_to(path)
    for line, complaint in {
        pay[:-2]: "pay everyone again",
        (*pay, "--results", link): "the file of payments itself",
        (*pay, "--results", owner.home): "not a file",
        (*pay, "--results", owner.home / "no" / "r.csv"): "cannot write the results",
        (*pay, "--chain", "moon"): "moon",
        (*pay, "5"): "one or the other",
        ("send", "5", "USDC"): "Missing argument 'to'",
        ("send", "5", "USDC", owner.friend, "--results", "r.csv"): "goes with --csv",
    }.items():
        assert complaint in (await owner.cli(*line, code=2)).stderr
    assert (await desk.history(), path.read_bytes()) == ([], text)


async def test_rows_that_the_wallet_refuses_are_named_and_shown_as_unpaid(owner):
    usdc = owner.evm.chain.token("USDC").address
    path = payroll(owner, (owner.friend, "1", "USDC"), (usdc, "1", "USDC"), ("0x" + "00" * 20, "1", "USDC"))
    out = owner.home / "out.csv"
    done = await owner.cli("send", "--csv", path, "--yes", "--key", "k", "--results", out, code=3)
    assert [line[:9] for line in done.stdout.splitlines()] == ["  line 3:", "  line 4:", "Refused: "]
    assert [row["status"] for row in results(out)] == ["skipped"] * 3


async def test_a_grant_pays_a_sheet_and_asks_for_a_plan(owner, desk, monkeypatch):
    _, token = await desk.wallet.control.add_grant("clerk", by="ann", per_day={"USDC": "20"})
    path = payroll(owner, (owner.friend, "1", "USDC"), (owner.stranger, "2", "USDC"))
    async with open_service(desk, mcp=False) as service:
        monkeypatch.setenv("REMIT_URL", service.url)
        monkeypatch.setenv("REMIT_TOKEN", token)
        pay = ("send", "--csv", path, "--key", "k", "--yes", "--memo", "January")
        await desk.approve((await owner.json(*pay, code=4))["requestId"], by="ann")
        run = await owner.json(*pay)
        plan = await owner.cli("do", f"send 1 USDC to {owner.friend}", "--yes", code=4)
    assert [row["status"] for row in results(run["results"])] == ["confirmed"] * 2
    assert "Send 1 USDC on evm" in plan.stderr and "The owner has been asked" in plan.stderr
    assert (run["memo"], owner.usdc(owner.friend), owner.usdc(owner.stranger)) == ("January", 1, 2)
