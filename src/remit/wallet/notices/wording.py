"""A notice in words, for a person's phone or mailbox. Pure."""

import re
from datetime import UTC, datetime

from remit.protocol.formats import printable
from remit.wallet.notices.notice import LOW_AT, Notice

_TITLES = {
    "payment.waiting": "A payment waits for your approval",
    "payment.unsent": "An approved payment could not be sent",
    "payment.failed": "A payment was not made",
    "payment.cancelled": "A payment was denied or cancelled",
    "payment.confirmed": "A payment is confirmed",
    "budget.low": f"A budget is {LOW_AT * 100}% spent",
    "channel.muted": "Too many notices",
    "channel.test": "A test notice",
}
_FULL_WIDTH = 0xFEE0
_INERT = {ord(c): ord(c) + _FULL_WIDTH for c in "@#&<>[]{}*_~`|\\/"} | dict.fromkeys(
    map(ord, '"“”'), ord("'")
)
_DOT_OF_A_HOST = re.compile(r"(?<=\S)[.\u3002\uff0e\uff61](?=[^\W\d]{2}|\d+\.\d)")
_COLON_OF_A_SCHEME = re.compile(r":(?=\S)")


def title(notice: Notice) -> str:
    """It has none of a requester's words, since it becomes a mail's subject."""
    if notice.status == "refund_due":
        return "Remit: A bridge was not filled, and a refund is due"
    if parts := notice.parts:
        if notice.status == "stopped":
            return f"Remit: A {parts.kind} has stopped, and some funds have moved"
        return f"Remit: {_TITLES[notice.type].replace('payment', parts.kind).replace('made', 'carried out')}"
    return f"Remit: {_TITLES[notice.type]}"


def body(notice: Notice) -> str:
    return "\n".join(filter(None, _lines(notice)))


def inert(text: str) -> str:
    """Someone's words as one line that no chat service reads as markup, a mention, a command or a link.

    Services find those in plain text too, and no escape is common to them all. So look-alikes stand in.
    """
    line = _DOT_OF_A_HOST.sub("(.)", printable(text, 300))
    return _COLON_OF_A_SCHEME.sub(": ", line).translate(_INERT)


def _lines(notice: Notice) -> list[str | None]:
    who = f"the grant {inert(notice.grant)}" if notice.grant else None
    until = f"{datetime.fromtimestamp(notice.expires_at or 0, UTC):%Y-%m-%d %H:%M} UTC"
    if notice.type == "channel.test":
        return ["This channel works. Nothing needs your attention."]
    if notice.muted:
        return [
            f"There have been many of this type{f' from {who}' if who else ''}: {_TITLES[notice.muted]}.",
            f"No more of them are sent here until {until}. See them with: remit history",
        ]
    if budget := notice.budget:
        token, whose = inert(budget.token), f"The budget of {who}" if who else "Your budget"
        whose += " for network fees" if budget.for_network_fees else ""
        return [f"{whose} is {budget.per_day} {token} a day, and {budget.left} {token} of it is left."]
    reasons = ", ".join(inert(code.replace("_", " ")) for code in notice.codes)
    requester = notice.requester and inert(notice.requester)
    return [
        inert(f"{notice.summary}{f' on {notice.chain}' if notice.chain else ''}"),
        f"Status: {notice.status}{f' ({reasons})' if reasons else ''}",
        f"Paid: {parts.paid:,} of {parts.total:,}" if (parts := notice.parts) and parts.total else None,
        f"Asked by: {who or requester}" if who or requester else None,
        f'Their key: "{inert(notice.own_key or "")}"',
        notice.memo and f'Their memo, which proves nothing: "{inert(notice.memo)}"',
        notice.request_id and f"Request {notice.request_id} lapses at {until}. See it with: remit pending",
    ]
