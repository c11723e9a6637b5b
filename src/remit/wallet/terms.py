"""What an intent asks for: its first record, when two are the same, and when one asks for more. Pure."""

import math
from collections.abc import Sequence

from remit.chains.config import Chain
from remit.protocol import ConfigError, Intent
from remit.protocol.formats import printable
from remit.protocol.intents import WordsIntent
from remit.wallet.bundles.state import Bundle
from remit.wallet.grants import key_within
from remit.wallet.kinds import kind_of
from remit.wallet.kinds.base import BundleKind, Show
from remit.wallet.payments import Payment, Story

MAX_KEY_CHARS = 200
MAX_MEMO_CHARS = 280


def draft(
    intent: Intent,
    chains: Sequence[Chain],
    now: float,
    *,
    key: str | None = None,
    memo: str | None = None,
    requester: str | None = None,
    grant: str | None = None,
) -> Payment:
    """The record that an intent gets if its key is new."""
    intent.to_json()  # Raises for what cannot be stored, such as half a surrogate pair.
    if kind := kind_of(intent):
        verb, summary = kind.verb, kind.summary(intent, amounts_of(intent, chains))
    elif isinstance(intent, WordsIntent):
        verb, summary = "ask", printable(intent.data.raw_intent, 200)
    else:
        verb, summary = "task", f"Task for {', '.join(intent.capabilities)}"
    chain, asked = _chain_of(intent, chains), intent.to_dict()
    return Payment(
        key=key_within(grant, intent.id if key is None else valid_key(key)),
        grant=grant,
        kind=verb,
        summary=summary,
        asked=asked,
        created_at=now,
        chain=chain.name if chain else None,
        requester=printable(requester, MAX_KEY_CHARS) if requester else None,
        memo=shown_memo(memo),
        bundle=Bundle() if isinstance(kind, BundleKind) else None,
        story=Story(intent=kind.shown(intent) if kind else asked),
    )


def shown_memo(typed: str | None) -> str | None:
    """One line with nothing hidden in it. Its escapes can make it longer than a memo may be typed."""
    if typed and len(typed) > MAX_MEMO_CHARS:
        raise ConfigError(f"a memo has at most {MAX_MEMO_CHARS} characters")
    return printable(" ".join((typed or "").split()), MAX_MEMO_CHARS) or None


def valid_key(key: str) -> str:
    if not 0 < len(key) <= MAX_KEY_CHARS or not key.isprintable():
        raise ConfigError(f"a key is 1 to {MAX_KEY_CHARS} printable characters", code="invalid_key")
    return key


def amounts_of(intent: Intent, chains: Sequence[Chain]) -> Show:
    """Words for amounts on an intent's chain, even if the wallet does not know it."""
    return Show(_chain_of(intent, chains), chains)


def _chain_of(intent: Intent, chains: Sequence[Chain]) -> Chain | None:
    return next((chain for chain in chains if intent.user and chain.id == intent.user.chain), None)


def is_same_request(first: Intent, second: Intent) -> bool:
    """The one meaning of "the same request", for every door. Ids, times and price bounds may differ."""
    return _identity(first) == _identity(second)


def is_tighter(new: Intent, old: Intent) -> bool:
    """Whether a response that is within `old`'s bounds could be outside `new`'s."""
    if new.metadata.max_fee < old.metadata.max_fee:
        return True
    if (new.metadata.deadline or math.inf) < (old.metadata.deadline or math.inf):
        return True
    kind = kind_of(new)
    return bool(kind and kind.is_tighter(new, old))


def _identity(intent: Intent) -> object:
    kind = kind_of(intent)
    return kind.identity(intent) if kind else intent.model_dump(exclude={"id", "metadata"})
