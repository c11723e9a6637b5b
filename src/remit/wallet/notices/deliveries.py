"""What each channel is still owed, and when it is tried next. Every function is part of one transaction."""

import json
import random
from collections import Counter

from remit.storage import Tx
from remit.wallet.notices import outbox
from remit.wallet.notices.channels import SEND_TIMEOUT_S, Channel, NotDelivered
from remit.wallet.notices.notice import Notice
from remit.wallet.payments import DAY_S

GIVE_UP_S = 3 * DAY_S
HELD_S = 2 * SEND_TIMEOUT_S
"""How long a try keeps other processes off its notice, and so how long a kill delays that notice."""
_FIRST_PAUSE_S = 5
_LONGEST_PAUSE_S = 900
_HOUR_S = 3600


def is_known(tx: Tx, name: str) -> bool:
    return tx.one("SELECT 1 FROM notice_channels WHERE name = ?", name) is not None


def introduce(tx: Tx, name: str) -> None:
    """A new channel is owed nothing from before its time."""
    sql = "INSERT INTO notice_channels VALUES (?, ?, '[0, {}]', 0, NULL) ON CONFLICT DO NOTHING"
    tx.run(sql, name, outbox.last_seq(tx))


def unseen(tx: Tx, name: str) -> bool:
    sql = "SELECT 1 FROM notices WHERE seq > (SELECT seq FROM notice_channels WHERE name = ?) LIMIT 1"
    return tx.one(sql, name) is not None


def queue(tx: Tx, name: str, channel: Channel) -> None:
    """Queue a page of the notices that a channel has not seen. One notice stands for all past its cap."""
    seq, tally = tx.all("SELECT seq, tally FROM notice_channels WHERE name = ?", name)[0]
    hour, counted = json.loads(tally)
    counts, owed = Counter[str](counted), []
    for notice in outbox.page(tx, seq):
        seq = notice.seq
        if not channel.wants(notice):
            continue
        if notice.at // _HOUR_S > hour:
            hour, counts = notice.at // _HOUR_S, Counter()
        counts[subject := f"{notice.type} {notice.grant or ''}"] += 1
        if (over := counts[subject] - channel.most_per_hour) <= 1:
            owed.append(_muting(notice, (hour + 1) * _HOUR_S) if over == 1 else notice)
    # This row goes first, so that PostgreSQL reports a rival as a conflict to retry, and not as a duplicate.
    tx.run(
        "UPDATE notice_channels SET seq = ?, tally = ? WHERE name = ?", seq, json.dumps([hour, counts]), name
    )
    for notice in owed:
        sql = "INSERT INTO notice_deliveries VALUES (?, ?, ?, 0, 0, ?)"
        tx.run(sql, name, notice.seq, notice.at, notice.model_dump_json())


def _muting(notice: Notice, until: float) -> Notice:
    return Notice(
        type="channel.muted",
        at=notice.at,
        id=f"{notice.id}_muted",
        seq=notice.seq,
        grant=notice.grant,
        muted=notice.type,
        expires_at=until,
    )


def next_due(tx: Tx, name: str, now: float) -> Notice | None:
    """What has been tried least goes first, so that a notice which is always turned down blocks no other."""
    row = tx.one(
        "SELECT notice FROM notice_deliveries JOIN notice_channels ON name = channel "
        "WHERE channel = ? AND due_at <= ? AND paused_until <= ? AND at > ? "
        "ORDER BY tries, notice_deliveries.seq LIMIT 1",
        *(name, now, now, now - GIVE_UP_S),
    )
    return Notice.model_validate_json(row[0]) if row else None


def take(tx: Tx, name: str, now: float) -> Notice | None:
    """The next notice that is due, held for this caller to try."""
    if notice := next_due(tx, name, now):
        sql = "UPDATE notice_deliveries SET tries = tries + 1, due_at = ? WHERE channel = ? AND seq = ?"
        tx.run(sql, now + HELD_S, name, notice.seq)
    return notice


def finish(tx: Tx, name: str, seq: int, failure: NotDelivered | None, now: float) -> None:
    """Store how a try ended."""
    pause = "UPDATE notice_channels SET problem = ?, paused_until = ? WHERE name = ?"
    tx.run(pause, failure and failure.message, now + failure.retry_after_s if failure else 0, name)
    this = "channel = ? AND seq = ?"
    if failure is None:
        tx.run(f"DELETE FROM notice_deliveries WHERE {this}", name, seq)
    elif row := tx.one(f"SELECT tries FROM notice_deliveries WHERE {this}", name, seq):
        pause_s = min(_FIRST_PAUSE_S * 3 ** min(row[0] - 1, 10), _LONGEST_PAUSE_S) * random.uniform(0.8, 1)
        tx.run(f"UPDATE notice_deliveries SET due_at = ? WHERE {this}", now + pause_s, name, seq)


def trouble(tx: Tx, name: str, now: float) -> str | None:
    """Why a channel is behind, if it is."""
    sql = "SELECT count(*) FROM notice_deliveries WHERE channel = ? AND at > ?"
    ((owed,),) = tx.all(sql, name, now - GIVE_UP_S)
    (problem,) = tx.one("SELECT problem FROM notice_channels WHERE name = ?", name) or (None,)
    return f"notices not delivered yet: {owed}; at the last try, {problem}" if owed and problem else None
