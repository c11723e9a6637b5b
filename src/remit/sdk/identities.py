"""The signing identity of an Agent or a Client."""

from remit.protocol import ConfigError, Identity
from remit.storage import MEMORY, Database, Schema, Store, Tx

_SCHEMA = Schema("identities", ["CREATE TABLE sdk_identities (name TEXT PRIMARY KEY, seed TEXT NOT NULL)"])


class OwnIdentity:
    """Holds the identity that was given, or makes one and keeps it in the store under `name`."""

    def __init__(self, identity: Identity | None, store: Store, name: str) -> None:
        if not isinstance(identity, Identity | None):
            raise ConfigError("identity should be an Identity, such as Identity.generate()")
        self._identity = identity or (Identity.generate() if store == MEMORY else None)
        self._name = name
        self.was_given = identity is not None

    @property
    def identity(self) -> Identity:
        if self._identity is None:
            raise ConfigError("the key is in the store, and is known once connected; or pass identity=")
        return self._identity

    async def load(self, db: Database) -> None:
        def work(tx: Tx) -> str:
            fresh = Identity.generate().seed.hex()
            tx.run("INSERT INTO sdk_identities VALUES (?, ?) ON CONFLICT DO NOTHING", self._name, fresh)
            return str(tx.all("SELECT seed FROM sdk_identities WHERE name = ?", self._name)[0][0])

        if self._identity is None:
            await db.migrate(_SCHEMA)
            self._identity = Identity(bytes.fromhex(await db.write(work)))
