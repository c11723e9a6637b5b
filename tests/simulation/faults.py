"""What goes wrong between a process and its store, node, hub and key, and how the process is killed."""

import asyncio
import itertools
import json
from contextlib import contextmanager
from contextvars import ContextVar
from unittest.mock import patch
from weakref import WeakValueDictionary

from aiohttp import web
from filelock import FileLock

from remit.actions import buying, sellers
from remit.sdk import Client, HubError
from remit.storage import SqliteDatabase, StorageError

PROCESS = ContextVar("process", default=None)
CALL = ContextVar("call", default=None)

OF_A_PROCESS = {"killed": 8, "disk full": 2, "one write fails": 3, "one write is unacknowledged": 3,
                "signer fails": 3, "signer is slow": 4, "signer takes an hour": 1, "hub down": 2}  # fmt: skip
"""These last for one step. The numbers are weights."""
OF_THE_NODE = {"down": 3, "hangs": 1, "flaky": 2, "rejects sends": 3, "swallows sends": 3,
               "loses replies to sends": 2, "lags": 2, "stale nonces": 2, "odd replies": 2}  # fmt: skip
"""These last for a few steps."""
SLOW_SIGNER_S = 25

_ODDITIES = {
    "eth_getTransactionReceipt": lambda r: r and {k: v for k, v in r.items() if k != "effectiveGasPrice"},
    "eth_blockNumber": lambda _: None,
    "eth_getBlockByNumber": lambda _: None,
    "getSignatureStatuses": lambda _: None,
    "getTransaction": lambda _: None,
    "getEpochInfo": lambda _: {},
}


class Faults:
    """The faults of one process. Each contact with the outside is a moment at which it can die."""

    def __init__(self, rng):
        self.rng = rng
        self.dead = False
        self.tasks, self.locks = set(), []
        self.arm(None)

    def arm(self, fault, after=0):
        """Let a fault begin once so many moments have passed."""
        self.fault, self._moments_left = fault, after

    def strikes(self, fault):
        return self.fault == fault and self._moments_left <= 0

    def moment(self):
        """Count a moment, and say whether the process lives on."""
        self._moments_left -= 1
        if self.strikes("killed") and not self.dead:
            self.kill()
        return not self.dead

    def kill(self):
        """Stop its tasks and free its lock files. What they try as they unwind reaches nothing."""
        self.dead = True
        for task in self.tasks:
            task.cancel()
        for lock in self.locks:
            lock.release(force=True)

    async def pause(self):
        """Take a moment that the seed decides, which sets the order of calls that run side by side."""
        await asyncio.sleep(self.rng.expovariate(1000) * self.rng.choice([1, 1, 1, 10]))


@contextmanager
def injected():
    """Give each process's faults a hold on its tasks, its lock files and its databases."""
    read, write, acquire = SqliteDatabase.read, SqliteDatabase.write, FileLock.acquire

    def new_task(loop, coroutine, context=None):
        task = asyncio.Task(coroutine, loop=loop, context=context)
        if faults := context.get(PROCESS) if context else PROCESS.get():
            faults.tasks.add(task)
            task.add_done_callback(faults.tasks.discard)
        return task

    def noted_acquire(lock, *arguments, **options):
        if faults := PROCESS.get():
            faults.locks.append(lock)
        return acquire(lock, *arguments, **options)

    async def faulty_read(db, work):
        if (faults := PROCESS.get()) and not faults.moment():
            raise StorageError("the process is dead")
        return await read(db, work)

    async def faulty_write(db, work, **options):
        if (faults := PROCESS.get()) is None:
            return await write(db, work, **options)
        if not faults.moment() or faults.strikes("disk full"):
            raise StorageError("the disk is full")
        if faults.strikes("one write fails"):
            faults.arm(None)
            raise StorageError("the write failed")
        result = await write(db, work, **options)
        if not faults.moment():
            raise StorageError("the process is dead")
        if faults.strikes("one write is unacknowledged"):
            faults.arm(None)
            raise StorageError("the connection broke at the commit")
        await faults.pause()
        return result

    async def faulty_fetch(*arguments):
        if PROCESS.get().moment():
            fetched = await sellers.fetch(*arguments)
            if PROCESS.get().moment():
                return fetched
        raise sellers.NoReply("the process is dead")

    asyncio.get_running_loop().set_task_factory(new_task)
    with (
        patch.multiple(SqliteDatabase, read=faulty_read, write=faulty_write),
        patch.object(buying, "fetch", faulty_fetch),
        patch.object(FileLock, "acquire", noted_acquire),
    ):
        yield


class FaultyClient(Client):
    async def submit(self, intent, **options):
        if PROCESS.get().fault == "hub down":
            raise HubError("cannot reach the hub")
        return await super().submit(intent, **options)


class Unplugged(OSError):
    """A signer's own error."""


class FaultySigner:
    """The scene's key. It writes what it signs in the log."""

    def __init__(self, scene, faults):
        self.address = scene.chain.key.address
        self._scene, self._faults = scene, faults

    async def sign(self, payload):
        return await self._sign(payload, self._scene.chain.key.sign, self._scene.read)

    async def sign_typed_data(self, data):
        return await self._sign(data, self._scene.chain.key.sign_typed_data, self._scene.chain.read_typed)

    async def _sign(self, payload, sign, read):
        scene, faults, call = self._scene, self._faults, CALL.get()
        call.used_signer = True
        if not faults.moment() or faults.fault == "signer fails":
            raise Unplugged("the device is unplugged")
        if faults.fault == "signer is slow":
            faults.arm(None)
            await asyncio.sleep(SLOW_SIGNER_S)
        elif faults.fault == "signer takes an hour":
            faults.arm(None)
            await asyncio.sleep(3)
            scene.clock.leap(3700)
        await faults.pause()
        signature = await sign(payload)
        if scene.paid and isinstance(payload, dict):
            return signature  # A fee, which is judged by what its agent gets.
        signed = read(payload, signature, scene.payments)
        signed.chain, signed.call, signed.at = signed.chain or scene.chain, call, scene.clock.stamp()
        scene.log.sign(signed)
        return signature


class Nodes:
    """Serves the chains over HTTP on the simulation's own loop, at a URL for each caller."""

    def __init__(self):
        self._callers, self._numbers = WeakValueDictionary(), itertools.count()

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(
            web.Server(self._serve, access_log=None, keepalive_timeout=1e12), "127.0.0.1", 0
        )
        return self

    async def __aexit__(self, *_):
        self._server.close()

    def url(self, exchange):
        """Where `await exchange(request)` answers, for as long as the caller keeps that function.

        It returns a Response, or None to cut the connection.
        """
        self._callers[path := f"/{next(self._numbers)}"] = exchange
        return f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}{path}"

    async def _serve(self, request):
        exchange = self._callers.get(request.path)
        response = exchange and await exchange(json.loads(await request.read()))
        if response is None and request.transport:
            request.transport.abort()
        return web.Response() if response is None else response


def healthy_node(chain):
    async def exchange(request):
        return _each(request, chain.answer)

    return exchange


def faulty_node(scene, chain, faults):
    def node_fault():
        return scene.node_fault if chain in scene.faulty else None

    def answer(call):
        fault, method, reply = node_fault(), call["method"], {"jsonrpc": "2.0", "id": call["id"]}
        if method == chain.send_method:
            if fault == "rejects sends":
                return reply | {"error": {"code": -32000, "message": "txpool is full"}}
            if fault == "swallows sends":
                return reply | {"result": chain.hash_of(call["params"][0])}
        elif fault == "lags" or (fault == "stale nonces" and method == "eth_getTransactionCount"):
            return chain.answer_late(call)
        reply = chain.answer(call)
        if fault == "odd replies" and method in _ODDITIES and "result" in reply and faults.rng.random() < 0.5:
            return reply | {"result": _ODDITIES[method](reply["result"])}
        return reply

    def flakes():
        return node_fault() == "flaky" and faults.rng.random() < 0.2

    async def exchange(request):
        if not faults.moment():
            return None
        calls = request if isinstance(request, list) else [request]
        sent = [call["params"][0] for call in calls if call["method"] == chain.send_method]
        for each in sent:
            scene.log.send(chain.hash_of(each))
        await faults.pause()
        if node_fault() == "hangs":
            return await asyncio.sleep(60)
        if node_fault() == "down" or flakes():
            return None
        response = _hosted(scene.hosted, request, answer) if scene.hosted else _each(request, answer)
        if not faults.moment() or flakes() or (sent and node_fault() == "loses replies to sends"):
            return None
        await faults.pause()
        return response

    return exchange


def _each(request, answer):
    return web.json_response([*map(answer, request)] if isinstance(request, list) else answer(request))


def _hosted(node, request, answer):
    """A HostedNode draws by what it is asked. Times and hashes vary on a replay, so it sees only methods."""
    batched = isinstance(request, list)
    calls = {call["id"]: call for call in (request if batched else [request])}
    bare = [{"id": id, "method": call["method"]} for id, call in calls.items()]

    def forward(asked):
        return [answer(calls[each["id"]]) for each in asked] if batched else answer(request)

    if (reply := node.serve(bare if batched else bare[0], forward)) is None:
        return None
    body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
    return web.Response(
        status=reply.status, headers=reply.headers, body=body, content_type="application/json"
    )
