"""What sellers have sent back. The content lies apart from its payment's record, which stays small."""

import base64

from pydantic import Field

from remit.storage import Tx
from remit.wallet.plans import Record


class Reply(Record):
    """How the latest request to a seller ended. Everything in it but `problem` is the seller's own text."""

    status_code: int | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    size: int = 0
    problem: str | None = None
    """Why there is no content, if there is none."""


def keep(tx: Tx, key: str, content: bytes) -> None:
    sql = (
        "INSERT INTO wallet_contents VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET content = excluded.content"
    )
    tx.run(sql, key, base64.b64encode(content).decode())


def kept(tx: Tx, key: str) -> bytes:
    return base64.b64decode(tx.all("SELECT content FROM wallet_contents WHERE key = ?", key)[0][0])
