"""An anvil node with one token and one funded payer. Remit and each peer get their own, set up alike."""

import http.client
import itertools
import json
import socket
import subprocess
import time
from collections import Counter
from contextlib import closing, contextmanager

from benchmarks.worker import PATIENCE_S, ROOT, expect

CHAIN_ID = 31337
SECRET, PAYER = b"p" * 32, "0xA0501DcBD154bedDfeFe64Db712b6F00964cDA50"
DECIMALS = 6
DOMAIN = {"name": "USD Coin", "version": "2"}
# With web3.py's default of 0.1 s, each receipt that came a moment late would be timed as a long sleep.
POLL_S = 0.001
_TOKEN_CODE = ROOT / "src/remit/devnet/evm/contracts/usdc.hex"
_MINT, _BALANCE_OF = "0x40c10f19", "0x70a08231"


def payees(count):
    return [f"0x{10**39 + n}" for n in range(count)]  # Digits alone, so each is its own checksum form.


def _words(*numbers):
    return "".join(f"{number:064x}" for number in numbers)


class Node:
    """`expect_paid` holds the chain's balances against every payment that `next_payment` has handed out."""

    def __init__(self, connection, payer, recipients):
        self.url = f"http://{connection.host}:{connection.port}"
        self._connection, self._recipients, self._owed = connection, itertools.cycle(recipients), Counter()
        self._units = itertools.count(1)
        (self._operator, *_), _ = self.batch(("eth_accounts",), ("anvil_setBalance", payer, hex(10**24)))
        self.token = self._transact(data=_TOKEN_CODE.read_text().strip())["contractAddress"]
        self._transact(to=self.token, data=_MINT + _words(int(payer, 16), 10**24))

    def next_payment(self):
        """A recipient, and an amount in base units that no other payment has."""
        to, units = next(self._recipients), next(self._units)
        self._owed[to] += units
        return to, units

    def expect_paid(self):
        asked = ({"to": self.token, "data": _BALANCE_OF + _words(int(to, 16))} for to in self._owed)
        held = self.batch(("eth_chainId",), *(("eth_call", call, "latest") for call in asked))[1:]
        expect([int(units, 16) for units in held], list(self._owed.values()), "the recipients' balances")

    def batch(self, *calls):
        body = [{"jsonrpc": "2.0", "id": 0, "method": method, "params": params} for method, *params in calls]
        self._connection.request("POST", "/", json.dumps(body).encode(), {"Content-Type": "application/json"})
        replies = json.load(self._connection.getresponse())
        expect([reply["error"] for reply in replies if "error" in reply], [], "the node's errors")
        return [reply["result"] for reply in replies]

    def receipt(self, name):
        while not (receipt := self.batch(("eth_getTransactionReceipt", name))[0]):
            pass
        expect(receipt["status"], "0x1", "the transaction's status")
        return receipt

    def _transact(self, **fields):
        return self.receipt(*self.batch(("eth_sendTransaction", {"from": self._operator, **fields})))


@contextmanager
def anvil(payer, recipients):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = next((ROOT / "tests/evm/node_modules").glob("@foundry-rs/anvil-*/bin/anvil"))
    with subprocess.Popen([program, "--silent", "--port", str(port)]) as process:
        try:
            with closing(_connected(port)) as connection:
                yield (node := Node(connection, payer, recipients))
                node.expect_paid()
        finally:
            process.kill()


def _connected(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            connection.connect()
            return connection
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)
