"""The steps that no implementation of the protocol can skip, and how many of them Remit takes."""

import sqlite3
from contextlib import asynccontextmanager, closing
from time import perf_counter

import uvloop
from nacl.bindings import crypto_sign, crypto_sign_keypair, crypto_sign_open
from websockets.asyncio.client import connect

from benchmarks.worker import child, expect, in_wal_mode, main, versions

MESSAGE = b"m" * 600

# Beside the chain's own work: the claim of its key, and the signed bytes before they are sent.
TRANSFER = {"commit": 2}
# Beside the seller's own work: the claim of its key, the authorization before it is sent, and the content.
PURCHASE = {"commit": 3}
# The call and its claim; the action's result; the answer.
TURN = {"commit": 3}
# What a round with three bidders waits for, one step after another. Bidders work side by side.
ROUND = {
    # The hub stores the intent with its quotes, the acceptance, and the response.
    "commit": 3,
    # The intent, a quote, the acceptance and the response.
    "sign": 4,
    # Hub: the intent, the best quote, the acceptance and the response. Winner: the intent and the
    # acceptance. Client: the winning quote and the response.
    "verify": 8,
    # From the client through the hub to an agent and back, once to quote and once to execute.
    "hop": 8,
}

ECHO_SERVER = """
import uvloop
from websockets.asyncio.server import serve

async def echo(socket):
    async for message in socket:
        await socket.send(message)

async def run():
    server = await serve(echo, "127.0.0.1", 0, compression=None)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

uvloop.run(run())
"""


@asynccontextmanager
async def workload(folder):
    """A synced SQLite commit, an Ed25519 signature, its check, and a WebSocket hop: each of 600 bytes."""
    public, secret = crypto_sign_keypair()
    signed = crypto_sign(MESSAGE, secret)
    db = sqlite3.connect(in_wal_mode(folder / "floor.db"), isolation_level=None)
    db.executescript("PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; CREATE TABLE log (body BLOB)")

    async def commit():
        db.execute("INSERT INTO log VALUES (?)", [MESSAGE])

    async def sign():
        expect(crypto_sign(MESSAGE, secret), signed, "the signature")

    async def verify():
        expect(crypto_sign_open(signed, public), MESSAGE, "the signed message")

    async def hop():
        start = perf_counter()
        await socket.send(MESSAGE)
        expect(await socket.recv(), MESSAGE, "the echo")
        return (perf_counter() - start) / 2

    with closing(db):
        async with (
            child("-c", ECHO_SERVER) as port,
            connect(f"ws://127.0.0.1:{port}", compression=None, proxy=None) as socket,
        ):
            yield (
                {"commit": commit, "sign": sign, "verify": verify, "hop": hop},
                versions("pynacl", "websockets"),
            )


if __name__ == "__main__":
    main(workload, uvloop.run)
