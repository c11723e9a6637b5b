"""Reads a node's HTTP reply, and tells answers from faults. No I/O.

Providers reuse error numbers and HTTP statuses freely, so most faults are known by their words.
docs/testing.md names the source of each.
"""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from remit.protocol import RemitError

MANY_RETRIES, FEW_RETRIES = 6, 2

_REVERT = re.compile(r"(?i)\brevert|invalid ?(fe)?opcode|bad instruction|invalid jump")
_TOO_LARGE = re.compile(r"(?i)batch|(response|body|entity|payload)( is| size)? too (large|big)")
_RATE_LIMITED = re.compile(
    r"(?i)rate.?limit|rate exceeded|too many requests|request (limit|count)|credits|compute units per"
    r"|throughput|capacity|throttl|quota|^limit exceeded"
)
_TRANSIENT = re.compile(
    r"(?i)header not found|header for hash not found|unknown block|block (\S+ )?not found|is out of range"
    r"|time.?out|timed out|deadline exceeded|try again|retry|temporar|gateway|upstream|backend|overloaded"
    r"|service unavailable|internal (server |json-rpc )?error|node is (behind|unhealthy|syncing)"
    r"|minimum context slot|not (yet )?available for slot|connection (refused|reset)"
)
_NO_ACCESS = re.compile(r"(?i)unauthori[sz]ed|authenticat|api.?key|project id|access token")
_NO_SUCH_METHOD = re.compile(r"(?i)method.*(not |unavailable|unsupported)|unsupported.*method")
_BAD_CALL_NUMBERS = (-32601, -32602)
_NEVER_NULL = re.compile(
    r"eth_(blockNumber|call|chainId|estimateGas|gasPrice|getBalance|getCode|getTransactionCount|simulateV1)"
    r"|get(EpochInfo|GenesisHash|LatestBlockhash|MultipleAccounts|SignatureStatuses)|simulateTransaction"
)


class RpcUnavailable(RemitError):
    """No usable answer came. The node may have acted on the request all the same."""

    code = "rpc_unavailable"


class RpcError(RemitError):
    """The node's answer to a call is an error. `number` and `data` are the JSON-RPC error's."""

    code = "rpc_error"

    def __init__(self, number: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.number = number
        self.data = data

    @property
    def is_revert(self) -> bool:
        """Whether an EVM contract ran and rejected the call. Any other error says nothing of the contract."""
        return self.number == 3 or _says_revert(self.message, self.data)


@dataclass(frozen=True, slots=True)
class Fault:
    """Why a call got no answer. `what` completes "the node ...", and `reason` is the node's own text."""

    what: str
    reason: str = ""
    retries: int = 0
    """How often in a row it is worth asking again."""
    wait_s: float = 0
    too_large: bool = False
    """The node refused the batch as such, and may answer a smaller one at once."""
    smallest_batch: int | None = None
    """If the fault persists, the batch's size may be the cause: try smaller ones, down to this."""


def read_reply(methods: Sequence[str], status: int, body: bytes, wait_s: float) -> list[Any]:
    """A result, RpcError or Fault for each call of a request, whose ids count from 0."""
    batched = len(methods) > 1
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        if status == 200 and not _TOO_LARGE.search(_text(body)):
            cut = Fault("did not answer with JSON", _text(body), MANY_RETRIES, wait_s, smallest_batch=1)
            return [cut] * len(methods)
        return [_fault(status, _text(body), wait_s, batched)] * len(methods)
    if not batched:
        only = reply[0] if isinstance(reply, list) and len(reply) == 1 else reply
        return [_read_item(methods[0], status, only, wait_s, batched)]
    listed = reply if isinstance(reply, list) else []
    items = {str(item.get("id")): item for item in listed if isinstance(item, dict)}
    # An error under no id, or one that leaves other calls unanswered, may speak for the whole batch.
    errors = [_error(item) for item in (items.values() if items else [reply])]
    number, reason, _ = next((e for e in reversed(errors) if e and not _says_revert(*e[1:])), (0, "", None))
    unanswered = _fault(status, reason, wait_s, batched, number)
    if len(items) == 1 and errors[0]:
        return [unanswered] * len(methods)
    return [
        _read_item(method, status, items[str(n)], wait_s, batched) if str(n) in items else unanswered
        for n, method in enumerate(methods)
    ]


def retry_after_s(header: str | None, now: float) -> float:
    """The wait that a Retry-After header asks for, given in seconds or as a date. 0 if it is unreadable."""
    if not header:
        return 0
    try:
        seconds = float(header) if header[0].isdigit() else parsedate_to_datetime(header).timestamp() - now
    except (ValueError, OverflowError):
        return 0
    return max(seconds, 0) if math.isfinite(seconds) else 0


def _read_item(method: str, status: int, item: Any, wait_s: float, batched: bool) -> Any:
    if not (error := _error(item)):
        if not isinstance(item, dict) or "result" not in item:
            return _fault(status, "", wait_s, batched)
        if item["result"] is None and _NEVER_NULL.fullmatch(method):
            return Fault(f"answered {method} with null", retries=FEW_RETRIES)
        return item["result"]
    number, message, data = error
    if number is None:
        return _fault(status, message, wait_s, batched)
    if _says_revert(message, data):
        return RpcError(number, message, data)
    worded = any(words.search(message) for words in (_RATE_LIMITED, _NO_ACCESS))
    worded |= batched and bool(_TOO_LARGE.search(message))
    if not worded and (number == -32601 or _NO_SUCH_METHOD.search(message)):
        return RpcError(number, message, data)
    failing = status not in (200, 400) and number not in _BAD_CALL_NUMBERS
    if worded or failing or number == 429 or _TRANSIENT.search(message):
        return _fault(status, message, wait_s, batched, number)
    return RpcError(number, message, data)


def _fault(status: int, reason: str, wait_s: float, batched: bool, number: int | None = None) -> Fault:
    what = (
        f"answered HTTP {status}" if status != 200 else "failed" if reason else "did not answer with JSON-RPC"
    )
    if batched and (status == 413 or _TOO_LARGE.search(reason)) and not wait_s:
        return Fault(what, reason, too_large=True)
    if wait_s or 429 in (status, number) or _RATE_LIMITED.search(reason):
        return Fault(what, reason, MANY_RETRIES, wait_s, smallest_batch=3)
    if _NO_ACCESS.search(reason):
        return Fault(what, reason)
    if status >= 500 or status == 408 or _TRANSIENT.search(reason):
        return Fault(what, reason, MANY_RETRIES, wait_s, smallest_batch=1 if status in (500, 501) else 3)
    return Fault(what, reason, too_large=batched and status not in (401, 404) and status // 100 != 3)


def _error(item: Any) -> tuple[int | None, str, Any] | None:
    """The number, message and data of an error. A gateway's own JSON has a message and no number."""
    if not isinstance(item, dict):
        return None
    error = item.get("error") or (None if "result" in item else item.get("message"))
    if not isinstance(error, dict):
        return (None, str(error), None) if error else None
    number = error.get("code")
    return number if isinstance(number, int) else 0, str(error.get("message")), error.get("data")


def _says_revert(message: str, data: Any) -> bool:
    return bool(_REVERT.search(message) or (isinstance(data, str) and _REVERT.search(data[:80])))


def _text(body: bytes) -> str:
    """What a body that is not JSON says: a page's title, or plain text."""
    text = body[:20_000].decode(errors="replace").strip()
    if text.startswith(("[", "{")):
        return ""
    title = re.search(r"(?is)<title>(.*?)</title>", text)
    return " ".join((title[1] if title else re.sub(r"<[^<>]*>", " ", text)).split())
