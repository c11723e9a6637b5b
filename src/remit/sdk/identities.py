"""The identity that the SDK makes when it is given none. It lives in the store, beside what it has signed."""

from remit.protocol import Identity
from remit.storage import Database, Schema, Tx

_SCHEMA = Schema("identities", ["CREATE TABLE sdk_identities (name TEXT PRIMARY KEY, seed TEXT NOT NULL)"])


async def kept_identity(db: Database, name: str, fresh: Identity) -> Identity:
    """The identity stored under `name`, which is `fresh` the first time."""

    def work(tx: Tx) -> str:
        tx.run("INSERT INTO sdk_identities VALUES (?, ?) ON CONFLICT DO NOTHING", name, fresh.seed.hex())
        return str(tx.all("SELECT seed FROM sdk_identities WHERE name = ?", name)[0][0])

    await db.migrate(_SCHEMA)
    return Identity(bytes.fromhex(await db.write(work)))
