"""Faults between a wallet and its node: lost requests, lost replies, a process killed on the way, and
the habits of hosted nodes."""

import json
import random
import socket
import subprocess
import sys
import threading
import urllib.request
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Moment:
    """A moment in one HTTP exchange: `before` the node has seen it, or `after` it has answered."""

    index: int
    """Counts both moments of every exchange, from 0."""
    when: str
    methods: tuple
    """One name, or those of a batch."""


def _error(call, number, message):
    return {"jsonrpc": "2.0", "id": call and call["id"], "error": {"code": number, "message": message}}


@dataclass(frozen=True)
class Http:
    """A whole HTTP reply. `body` is bytes, or a value to send as JSON."""

    status: int
    body: object
    headers: tuple = ()


# How nodes turn down a batch that is past their limit: (calls, limit, forward) -> Http.
REFUSALS = {
    "one error": lambda calls, n, _: Http(200, _error(None, -32014, f"maximum {n} calls in 1 batch")),
    "first id": lambda calls, n, _: Http(200, [_error(calls[0], -32600, "batch too large")]),
    "each id": lambda calls, n, _: Http(
        500, [_error(call, 31, f"Batch of more than {n} requests are not allowed") for call in calls]
    ),
    "paid plans": lambda calls, n, _: Http(
        403, _error(None, -32403, "Batch requests are only available for paid plans")
    ),
    "like a rate limit": lambda calls, n, _: Http(429, _error(None, -32005, "batch request limit exceeded")),
    "bare 403": lambda calls, n, _: Http(403, b""),
    "413": lambda calls, n, _: Http(413, b"<html><title>413 Request Entity Too Large</title></html>"),
    "truncated": lambda calls, n, forward: Http(200, forward(calls[:n])),
    "the rest fail": lambda calls, n, forward: Http(
        200, forward(calls[:n]) + [_error(call, -32003, "response too large") for call in calls[n:]]
    ),
}
# Faults of a whole request. None cuts the connection. A gateway's may come after the node has acted.
OUTAGES = {
    "429": Http(429, _error(None, 429, "Too many requests for a specific RPC call"), (("Retry-After", "0"),)),
    "500": Http(500, _error(None, -32013, "backend returned an invalid response")),
    "502": Http(502, b"<html><head><title>502 Bad Gateway</title></head></html>"),
    "503": Http(503, b"no healthy upstream"),
    "cut short": Http(200, b'[{"jsonrpc":"2.0","id":0,"resu'),
    "dropped": None,
}
# Faults of one call, under HTTP 200.
CALL_FAULTS = [
    (-32016, "over rate limit"),
    (429, "Your app has exceeded its compute units per second capacity"),
    (-32005, "daily request count exceeded, request rate limited"),
    (-32007, "15/second request limit reached"),
    (-32000, "header not found"),
    (-32002, "request timed out"),
    (-32005, "Node is behind by 42 slots"),
]


class HostedNode:
    """The habits of hosted nodes, drawn from a seed: `FaultyProxy(url, hosted=HostedNode(seed))`.

    It caps batches, shuffles their replies, and fails `fault_rate` of requests, whole or in one call. Any
    attribute may be changed on the way. The same request fails at most twice in a row, so a client that
    retries always gets through, unless `fault_rate` is 1. Draws depend on the request and on how often it
    has come, not on the order of threads. `seen` counts what was done.
    """

    def __init__(self, seed=0, *, batch_limit=None, refusal=None, fault_rate=0.15):
        draw = random.Random(seed)
        self.seed, self.fault_rate = seed, fault_rate
        self.batch_limit = draw.choice([0, 3, 10]) if batch_limit is None else batch_limit
        """0 is for a node that takes no batch at all."""
        self.refusal = refusal or draw.choice(sorted(REFUSALS))
        self.seen, self._times, self._in_a_row = Counter(), Counter(), Counter()
        self._lock = threading.Lock()

    def serve(self, request, forward):
        """The Http to send, or None to cut the connection. `forward(request)` asks the node."""
        batched = isinstance(request, list)
        if batched and len(request) > self.batch_limit:
            self.seen[self.refusal] += 1
            return REFUSALS[self.refusal](
                request, self.batch_limit, lambda calls: (calls and forward(calls)) or []
            )
        draw, failing = self._draw(request if batched else [request])
        if failing and draw.random() < 0.5:
            self.seen[outage := draw.choice(sorted(OUTAGES))] += 1
            if outage != "429" and draw.random() < 0.5:
                forward(request)
            return OUTAGES[outage]
        if (reply := forward(request)) is None:
            return None
        replies = draw.sample(reply, len(reply)) if batched else [reply]
        if failing:
            number, message = draw.choice(CALL_FAULTS)
            self.seen[message] += 1
            replies[0] = _error(replies[0], number, message)
        return Http(200, replies if batched else replies[0])

    def _draw(self, calls):
        names = [json.dumps([call["method"], call.get("params")]) for call in calls]
        with self._lock:
            self._times[key := "".join(names)] += 1
            draw = random.Random(f"{self.seed} {self._times[key]} {key}")
            spared = self.fault_rate < 1 and any(self._in_a_row[name] >= 2 for name in names)
            failing = draw.random() < self.fault_rate and not spared
            for name in names:
                self._in_a_row[name] = self._in_a_row[name] + 1 if failing else 0
        return draw, failing


class FaultyProxy(ThreadingHTTPServer):
    """Passes JSON-RPC from `.url` to a node on loopback.

    `fault(step)` is called at each Moment. If it returns true, the connection is cut there: `before` loses
    the request, `after` loses the reply. To delay, let it block. `rewrite(call, reply)` may return another
    reply for one call. `steps` is all that was seen. `hosted`, a HostedNode, stands in front of all that.
    """

    request_queue_size = 128

    def __init__(self, node_url, fault=None, rewrite=None, hosted=None):
        assert node_url.startswith("http://127.0.0.1:")
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.node_url, self.fault, self.rewrite = node_url, fault, rewrite
        self.hosted, self.steps = hosted, []
        self._lock = threading.Lock()
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def drop(self, method, when="after", times=1):
        """Cut the next `times` exchanges that call this method."""
        left = iter(range(times))
        self.fault = lambda step: step.when == when and method in step.methods and next(left, -1) >= 0

    def run_killed(self, script, *arguments, at, timeout_s=120):
        """Run `python script arguments`, and SIGKILL it at the first Moment for which `at(step)` holds.

        Steps count from 0 for each run. Returns that Moment, or None if the script ended well before it.
        """
        killed, started = [], threading.Event()

        def kill(step):
            started.wait()
            if not killed and at(step):
                killed.append(step)
                child.kill()
            return bool(killed)

        self.steps, self.fault = [], kill
        child = subprocess.Popen([sys.executable, script, *map(str, arguments)])
        started.set()
        try:
            status = child.wait(timeout_s)
        finally:
            child.kill()
            child.wait()
            self.fault = None
        assert killed or status == 0, f"{script} failed by itself, with status {status}"
        return killed[0] if killed else None

    def exchange(self, body):
        """The Http to send back, or None to cut the connection."""
        request = json.loads(body)
        if hosted := self.hosted:
            return hosted.serve(request, self._forward)
        reply = self._forward(request)
        return None if reply is None else Http(200, reply)

    def _forward(self, request):
        body = json.dumps(request).encode()
        calls = request if isinstance(request, list) else [request]
        if self._cut("before", calls):
            return None
        forward = urllib.request.Request(self.node_url, body, {"Content-Type": "application/json"})
        with self._opener.open(forward, timeout=60) as answer:
            reply = json.load(answer)
        if self._cut("after", calls):
            return None
        if rewrite := self.rewrite:
            by_id = {call["id"]: call for call in calls}
            replies = reply if isinstance(reply, list) else [reply]
            replies = [rewrite(by_id[each["id"]], each) or each for each in replies]
            reply = replies if isinstance(reply, list) else replies[0]
        return reply

    def _cut(self, when, calls):
        with self._lock:
            step = Moment(len(self.steps), when, tuple(call["method"] for call in calls))
            self.steps.append(step)
        return (fault := self.fault) and fault(step)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        with suppress(ConnectionError):
            body = self.rfile.read(length)
            reply = self.server.exchange(body) if len(body) == length else None
            if reply is None:
                with suppress(OSError):
                    self.connection.shutdown(socket.SHUT_RDWR)
                return
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            for header in reply.headers:
                self.send_header(*header)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
