"""What sellers have sent back. The content lies apart from its payment's record, which stays small."""

import base64
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pydantic import Field

from remit.wallet.plans import Record

if TYPE_CHECKING:
    from remit.storage import Tx

_MAX_HEADER_CHARS = 16_384


class Reply(Record):
    """How the latest request to a seller ended. Everything in it but `problem` is the seller's own text."""

    status_code: int | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    size: int = 0
    problem: str | None = None
    """Why there is no content, if there is none."""


def worth_keeping(headers: Mapping[str, str]) -> dict[str, str]:
    """No cookie, and of the others as many as fit, the shortest first."""
    kept, room = {}, _MAX_HEADER_CHARS
    for name, value in sorted(headers.items(), key=lambda header: len(header[1])):
        if name != "set-cookie" and (room := room - len(name) - len(value)) >= 0:
            kept[name] = value
    return kept


def keep(tx: "Tx", key: str, content: bytes) -> None:
    sql = (
        "INSERT INTO wallet_contents VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET content = excluded.content"
    )
    tx.run(sql, key, base64.b64encode(content).decode())


def kept(tx: "Tx", key: str) -> bytes:
    return base64.b64decode(tx.all("SELECT content FROM wallet_contents WHERE key = ?", key)[0][0])
