"""What has become of each row of a batch, in the columns that `write_results` takes. Pure."""

from remit.actions.runs import Run, RunPart
from remit.protocol import Intent, format_amount
from remit.wallet.directory import Directory
from remit.wallet.kinds.batch import BatchKind, row_name, rows_of


def results_of(wallet: Directory, intent: Intent, run: Run) -> list[dict[str, object]] | None:
    """One for each row that `intent` lists, and so none for a paid row that has gone.

    None if the run is about other rows, as when another call has changed them since.
    """
    parts = {row_name(p.id, p.chain, p.token, p.to): p for p in run.steps if not p.is_gone}
    results = list[dict[str, object]]()
    for row in rows_of(intent):
        chain = wallet.account(row.chain).chain
        token = chain.token(row.token)
        amount = format_amount(row.amount, token.decimals)
        part = parts.pop(row_name(row.id, chain.name, token.symbol, row.to), None)
        if part and (part.amount, part.to.lower()) != (amount, row.to.lower()):
            return None
        asked = {"line": row.line, "id": row.id, "to": row.contact or row.to, "address": row.to}
        paid_in = {"amount": amount, "token": token.symbol, "chain": chain.name, "memo": row.memo}
        results.append(asked | paid_in | _fate(part, run))
    return results if run.kind == BatchKind.name and not parts else None


def _fate(part: RunPart | None, run: Run) -> dict[str, object]:
    """A row that has not begun stands as the batch does."""
    if part and part.key:
        return {
            "status": part.status,
            "transaction": part.transaction,
            "network_fee": part.network_fee,
            "detail": part.problem and part.problem.message,
        }
    if run.status in ("waiting", "approved"):
        return {"status": run.status, "detail": f"request {run.request_id}"}
    if run.status in ("running", "pending"):
        return {"status": "planned"}
    return {"status": "skipped", "detail": run.problem and run.problem.message}
