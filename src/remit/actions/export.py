"""The history as CSV, for a spreadsheet or an accountant."""

from collections.abc import AsyncIterable, AsyncIterator
from datetime import UTC, datetime

from remit.actions.runs import Run
from remit.actions.tables import csv_line
from remit.protocol import format_amount

COLUMNS = (
    "time", "key", "kind", "status", "request", "chain", "amount", "token", "received", "received_token",
    "recipient", "network_fee", "agent", "transactions", "outcome",
    "paid_at", "requested_at", "memo", "requester", "approver", "rent", "fee_token", "part_of",
)  # fmt: skip


async def csv_lines(runs: AsyncIterable[Run]) -> AsyncIterator[str]:
    """The header and a line for each run. A bad query raises before the header."""
    header = [csv_line(COLUMNS)]
    async for run in runs:
        if header:
            yield header.pop()
        row = _row(run)
        yield csv_line(row.get(column) or "" for column in COLUMNS)
    if header:
        yield header.pop()


def _row(run: Run) -> dict[str, str | None]:
    row = {
        "time": _utc(run.dated_at),
        "key": run.key,
        "kind": run.kind,
        "status": run.status,
        "request": run.summary,
        "outcome": run.answer or run.outcome,
        "paid_at": _utc(run.paid_at) if run.paid_at else None,
        "requested_at": _utc(run.created_at),
        "memo": run.memo,
        "requester": run.requester,
        "approver": run.approved_by,
        "part_of": run.part_of,
    }
    if attempts := [each for each in (*run.earlier, run.receipt) if each]:
        last = attempts[-1]
        order, coin = last.order, last.coin
        row |= {
            "chain": last.chain,
            "amount": format_amount(order.amount, order.token_in.decimals),
            "token": order.token_in.symbol,
            "received": None
            if last.received is None
            else format_amount(last.received, order.token_out.decimals),
            "received_token": order.token_out.symbol,
            "recipient": order.recipient,
            "network_fee": format_amount(sum(each.fee for each in attempts), coin.decimals),
            "rent": format_amount(last.rent_paid, coin.decimals),
            "fee_token": coin.symbol,
            "agent": last.agent_id,
            "transactions": " ".join(signed.hash for each in attempts for signed in each.transactions),
        }
    return row


def _utc(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
