"""Tells which of a batch's rows have been seen before, however the file was sorted or edited since. Pure."""

from collections import defaultdict
from collections.abc import Sequence

from remit.protocol import ConfigError
from remit.protocol.formats import same_address
from remit.wallet.bundles.parts import BINDING, Part, State
from remit.wallet.kinds.batch import BatchRow, row_name
from remit.wallet.refusals import RefusalCode, Refused

_MAX_NAMED = 10


def name_of(part: Part) -> str:
    return row_name(part.id, *part.terms.source, part.terms.order.recipient)


def relisted(parts: Sequence[Part], rows: Sequence[BatchRow]) -> list[Part]:
    """The parts to keep for these rows. It raises `key_conflict` where a paid row could be paid again."""
    unseen, kept, gone, conflicts = {row.name: row for row in rows}, [], [], []
    for part in parts:
        row = unseen.get(name_of(part))
        if row and _is_same_payment(row, part):
            kept.append(_listed_as(part, unseen.pop(row.name)))
        elif row and part.state in BINDING:
            conflicts.append((unseen.pop(row.name), f"has changed, and {_fate(part)}"))
        elif part.state in BINDING:
            gone.append(part)

    # A row may have been given an id or lost it, its contact may have a new address, or it may now resolve to
    # another chain or token.
    by_payee = defaultdict(list)
    for row in unseen.values():
        for payee in {row.to.lower(), row.contact}:
            by_payee[payee].append(row)

    def twins_of(part: Part) -> list[BatchRow]:
        payees = filter(None, (part.terms.order.recipient.lower(), part.contact))
        return [row for payee in payees for row in by_payee[payee] if row.name in unseen]

    unclaimed = []
    for part in gone:
        same = [r for r in twins_of(part) if _is_same_payment(r, part) and None in (r.id, part.id)]
        if same:
            kept.append(_listed_as(part, unseen.pop(same[0].name)))
        else:
            unclaimed.append(part)
    for part in unclaimed:
        kept.append(part.changed(is_gone=True))
        if twins := twins_of(part):
            known = f" with the id {part.id}" if part.id else ""
            conflicts.append((twins[0], f"is like a row{known} that has gone, and that row {_fate(part)}"))

    if conflicts:
        conflicts.sort(key=lambda pair: pair[0].line)
        named = "; ".join(f"line {row.line} {why}" for row, why in conflicts[:_MAX_NAMED])
        more = f"; and {len(conflicts) - _MAX_NAMED} more" if len(conflicts) > _MAX_NAMED else ""
        advice = "Put those rows back as they were. To pay someone again, add a row with a new id"
        raise ConfigError(f"{named}{more}. {advice}", code="key_conflict")
    return kept


def refuse_sent_elsewhere(parts: Sequence[Part], rows: Sequence[BatchRow]) -> None:
    """Under a new key, a payout's results would pay again the very rows that they show as paid."""
    known = {name_of(part) for part in parts}
    if lines := [row.line for row in rows if row.is_sent and row.name not in known]:
        more = f" and {len(lines) - 1:,} more" if lines[1:] else ""
        why = f"the file shows a transaction for line {lines[0]}{more}, which this key has not sent"
        advice = "use the key that did, or empty the column `transaction` to pay again"
        raise Refused(RefusalCode.ALREADY_SENT, f"{why}; {advice}")


def _is_same_payment(row: BatchRow, part: Part) -> bool:
    order, (chain, token) = part.terms.order, part.terms.source
    is_same_token = row.chain == chain and same_address(row.token, token)
    return is_same_token and row.amount == order.amount and same_address(row.to, order.recipient)


def _listed_as(part: Part, row: BatchRow) -> Part:
    return part.changed(number=row.line, id=row.id, contact=row.contact, memo=row.memo, is_gone=False)


def _fate(part: Part) -> str:
    order = part.terms.order
    how = {State.PAID: "was paid", State.LIVE: "is being paid"}.get(part.state, "was closed")
    return f"{how} as {order.token_in.show(order.amount)} on {part.terms.leaves_on} to {order.recipient}"
