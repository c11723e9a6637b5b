"""Faults between a wallet and its node: lost requests, lost replies, and a process killed on the way."""

import json
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Step:
    """A moment in one HTTP exchange: `before` the node has seen it, or `after` it has answered."""

    index: int
    """Counts both moments of every exchange, from 0."""
    when: str
    methods: tuple
    """One name, or those of a batch."""


class FaultyProxy(ThreadingHTTPServer):
    """Passes JSON-RPC from `.url` to a node on loopback.

    `fault(step)` is called at each Step. If it returns true, the connection is cut there: `before` loses
    the request, `after` loses the reply. To delay, let it block. `rewrite(call, reply)` may return another
    reply for one call. `steps` is all that was seen.
    """

    def __init__(self, node_url, fault=None, rewrite=None):
        assert node_url.startswith("http://127.0.0.1:")
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.node_url, self.fault, self.rewrite = node_url, fault, rewrite
        self.steps = []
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
        """Run `python script arguments`, and SIGKILL it at the first Step for which `at(step)` holds.

        Steps count from 0 for each run. Returns that Step, or None if the script ended well before it.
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
        """The reply to send back, or None to cut the connection."""
        request = json.loads(body)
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
        return json.dumps(reply).encode()

    def _cut(self, when, calls):
        with self._lock:
            step = Step(len(self.steps), when, tuple(call["method"] for call in calls))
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
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_):
        pass
