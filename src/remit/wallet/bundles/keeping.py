"""Keeps a bundle and its parts in step, in the transaction that changes either. So neither is ever behind."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from remit.storage import Tx
from remit.wallet import events as on
from remit.wallet import records, spending
from remit.wallet.bundles import rows, store
from remit.wallet.bundles.parts import BINDING, MISSED, Part, State, label_of
from remit.wallet.bundles.state import BATCH, PLAN, Progress
from remit.wallet.kinds import kind_named
from remit.wallet.kinds.batch import rows_of
from remit.wallet.payments import UNSIGNED, Payment, Stage
from remit.wallet.refusals import RefusalCode, Refused

Apply = Callable[[str, on.Event], Payment]
"""Applies an event to the record under a key, in the same transaction."""

_STUCK_AMONG = 32


def part_changed(tx: Tx, old: Payment, new: Payment, change: Apply) -> None:
    if old.stage in UNSIGNED and new.stage not in UNSIGNED:
        spending.release(tx, [new.key])
    if new.part_of is None or (before := store.find(tx, new.key)) is None:
        return
    if (part := before.following(new, _paid(new))) != before:
        store.save(tx, new.part_of.key, [part])
        # A batch's record is large, so it waits for its last row, or for a caller that wants to show it.
        is_news = new.part_of.kind == PLAN or before.state is not State.LIVE
        if (is_news or not store.has_open(tx, new.part_of.key)) and (
            bundle := records.find(tx, new.part_of.key)
        ):
            review(tx, bundle, change)


def bundle_changed(tx: Tx, old: Payment, new: Payment, change: Apply) -> Payment:
    """Returns the record as it stands afterwards."""
    assert old.bundle and new.bundle
    if new.kind == BATCH and old.asked["data"] != new.asked["data"]:
        if new.stage is not Stage.UNDER_WAY:
            _withdraw(tx, new, change)
        parts = store.parts_of(tx, new.key)
        kept = rows.relisted(parts, rows_of(new.intent))
        store.delete(tx, parts)
        store.save(tx, new.key, kept)
    elif old.candidate == new.candidate and old.bundle.changed(progress=new.progress) == new.bundle:
        return review(tx, new, change) if old.stage in UNSIGNED and new.ending else new
    return review(tx, new, change)


def review(tx: Tx, bundle: Payment, change: Apply) -> Payment:
    """Withdraw what may no longer be signed, and bring a bundle's record up to date with its parts."""
    assert bundle.bundle
    if bundle.bundle.stopping or (bundle.kind == PLAN and store.parts_of(tx, bundle.key, *MISSED)):
        _withdraw(tx, bundle, change)
    missed = [part for part in store.parts_of(tx, bundle.key, *MISSED) if not part.is_gone]
    stuck = [part for part in store.parts_of(tx, bundle.key, State.LIVE, limit=_STUCK_AMONG) if part.problem]
    problem = None
    if (first := next(iter(stuck or missed), None)) and first.problem:
        problem = first.problem.changed(message=f"{label_of(bundle.kind, first)}: {first.problem.message}")
    by_owner = any(part.cancelled_by_owner for part in missed)
    return change(bundle.key, on.Tallied(_progress(tx, bundle), problem, by_owner))


def _withdraw(tx: Tx, bundle: Payment, change: Apply) -> None:
    due = store.parts_of(tx, bundle.key, State.DUE)
    store.save(tx, bundle.key, [part.changed(state=State.DRAWN, start=None) for part in due])
    spending.release(tx, [part.key for part in due])
    for part in store.parts_of(tx, bundle.key, State.LIVE):
        if part.transaction is None:
            change(part.key, on.Halted(Refused(RefusalCode.CANCELLED, f"its {bundle.kind} has stopped")))


def _paid(payment: Payment) -> str | None:
    if payment.status == "answered":
        return "fetched a URL that was free"
    if payment.status != "confirmed" or (receipt := payment.shown_receipt) is None:
        return None
    return kind_named(payment.kind).paid(receipt) + (", and got no content" if payment.shown_problem else "")


def _progress(tx: Tx, bundle: Payment) -> Progress:
    listed, gone = store.count(tx, bundle.key)
    every, again = listed + gone, "never"
    if bundle.kind == PLAN:
        total, text = listed.total(), " ".join(_about_steps(store.parts_of(tx, bundle.key)))
        if not (listed[State.LOST] or listed[State.LIVE]):
            again = "retry" if listed[State.UNPAID] else "ask"
    else:
        total = len(bundle.asked["data"]["rows"])
        text = _about_rows(total, listed, gone)
        if listed[State.UNPAID]:
            again = "retry"
        if total > sum(listed[state] for state in (*BINDING, State.UNPAID)):
            again = "ask"
    return Progress(
        total=total,
        paid=listed[State.PAID],
        pending=every[State.LIVE],
        to_come=listed[State.DUE],
        failed=sum(listed[state] for state in MISSED),
        has_moved_funds=any(every[state] for state in BINDING),
        again=again,
        text=text,
    )


def _about_steps(parts: Sequence[Part]) -> Iterator[str]:
    paid = [part for part in parts if part.state is State.PAID]
    yield from (f"Step {part.number} {part.paid}." for part in paid)
    if not any(part.state in (State.DUE, State.LIVE) for part in parts) and len(paid) < len(parts):
        held, names = Counter[tuple[str, str]](), {}
        for part in (each for each in parts if each.state in BINDING):
            held[part.terms.source] = max(held[part.terms.source] - (part.amount or 0), 0)
            if place := part.terms.delivers:
                held[place] += part.received or 0
                names[place] = part.terms.order.token_out, part.terms.arrives_on
        for place, (token, chain) in names.items():
            if held[place]:
                yield f"{token.show(held[place])} from this plan is in the wallet on {chain}."


def _about_rows(total: int, listed: Counter[State], gone: Counter[State]) -> str:
    counts = {"pending": listed[State.LIVE], "failed": sum(listed[state] for state in MISSED)}
    more = "".join(f", {many:,} {word}" for word, many in counts.items() if many)
    text = f"{listed[State.PAID]:,} of {total:,} {'row' if total == 1 else 'rows'} paid{more}."
    left = gone[State.PAID] + gone[State.LIVE]
    return f"{text} Paid, and no longer listed: {left:,}." if left else text
