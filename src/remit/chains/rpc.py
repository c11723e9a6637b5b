"""The JSON-RPC client for EVM and Solana nodes: retries reads, and fails over between URLs.

Providers put API keys in URLs, so no error or log shows more than the host.
"""

import asyncio
import random
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import aiohttp

from remit.chains.config import NodeUrls
from remit.chains.rpc_endpoint import Endpoint, RpcCall
from remit.chains.rpc_replies import Fault, RpcError, RpcUnavailable
from remit.protocol import ConfigError

__all__ = ["Rpc", "RpcCall", "RpcError", "RpcUnavailable"]

_BROADCASTS = ("eth_sendRawTransaction", "sendTransaction")
_BROADCASTS_AT_ONCE = 16
_HAS_EFFECT = re.compile(r"(^|_)(send|sign|submit|requestAirdrop)|^(anvil|evm|hardhat)_")
_ASK_CHAIN = {"eip155": "eth_chainId", "solana": "getGenesisHash"}
_FIRST_PAUSE_S = 0.1
_FAILOVER_TIMEOUT_S = 5
_AVOID_S = 300


@dataclass
class _Progress:
    """How far one batch has got at one URL."""

    endpoint: Endpoint
    answers: dict[int, Any] = field(default_factory=dict)
    fault: Fault | None = None
    failures: int = 0
    """Tries in a row that have brought no answer."""
    retry_at: float = 0

    @property
    def worth_trying(self) -> bool:
        return self.fault is None or self.failures <= self.fault.retries


class Rpc:
    """A client of one node, or of several URLs for one chain, over kept-alive connections.

    `timeout_s` bounds each request. Reads are retried until faults have cost `retry_s`. A broadcast goes
    to each URL once at most. Give it `chain.rpc`, so that a URL on another chain is never believed; with a
    plain list, the first URL that answers decides the chain.
    """

    def __init__(self, url: str | Sequence[str], *, timeout_s: float = 20, retry_s: float = 15) -> None:
        if not url:
            raise ConfigError("give the URL of a node")
        self._endpoints = [Endpoint(each) for each in ([url] if isinstance(url, str) else url)]
        self._chain_id = url.chain if isinstance(url, NodeUrls) else None
        self._timeout_s = timeout_s
        self._retry_s = retry_s
        self._session: aiohttp.ClientSession | None = None

    async def call(self, method: str, *params: Any) -> Any:
        return (await self.gather((method, params)))[0]

    async def batch(self, *calls: RpcCall) -> list[Any]:
        """Make several calls in as few round trips as the node allows. An error is an RpcError in its place.

        If any call gets no answer, this raises RpcUnavailable. All reads are answered by one URL, but in no
        order and not from one block. Broadcasts are sent first, one by one.
        """
        session = self._open()
        answers = {
            n: await self._send(session, call) for n, call in enumerate(calls) if _HAS_EFFECT.search(call[0])
        }
        if reads := [n for n in range(len(calls)) if n not in answers]:
            answers |= zip(reads, await self._read(session, [calls[n] for n in reads]), strict=True)
        return [answers[n] for n in range(len(calls))]

    async def broadcast(self, *calls: RpcCall) -> list[Any]:
        """Make calls that have an effect, several at a time. Any error is in its own call's place."""
        room = asyncio.Semaphore(_BROADCASTS_AT_ONCE)

        async def send(call: RpcCall) -> Any:
            async with room:
                try:
                    return await self._send(self._open(), call)
                except RpcUnavailable as error:
                    return error

        return list(await asyncio.gather(*map(send, calls)))

    async def gather(self, *calls: RpcCall) -> list[Any]:
        """Like `batch`, but the first call that failed raises."""
        results = await self.batch(*calls)
        for result in results:
            if isinstance(result, RpcError):
                raise result
        return results

    async def diagnose(self) -> list[str]:
        """Name each of several URLs that is down or on another chain, which failover would hide."""
        problems = []
        for endpoint in self._endpoints:
            endpoint.chain = None
            if fault := await self._check_chain(self._open(), endpoint, self._timeout_s):
                problems.append(endpoint.describe(fault))
        return problems

    async def close(self) -> None:
        if self._session:
            session, self._session = self._session, None
            await session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _open(self) -> aiohttp.ClientSession:
        self._session = self._session or aiohttp.ClientSession()
        return self._session

    async def _read(self, session: aiohttp.ClientSession, calls: Sequence[RpcCall]) -> list[Any]:
        tries = [_Progress(endpoint) for endpoint in self._by_preference()]
        lost_s = 0.0
        while hopeful := [each for each in tries if each.worth_trying]:
            now = time.monotonic()
            progress = min(hopeful, key=lambda each: max(each.retry_at, each.endpoint.quiet_until, now))
            pause_s = max(progress.retry_at, progress.endpoint.quiet_until, now) - now
            if progress.fault and lost_s + pause_s > self._retry_s:
                progress.failures = progress.fault.retries + 1
                continue
            if pause_s:
                await asyncio.sleep(pause_s)
            spare = progress.fault is None and any(
                each.fault is None for each in tries if each is not progress
            )
            timeout_s = min(self._timeout_s, _FAILOVER_TIMEOUT_S) if spare else self._timeout_s
            had = len(progress.answers)
            fault = await self._ask(session, progress.endpoint, calls, progress.answers, timeout_s)
            if fault is None:
                return [progress.answers[n] for n in range(len(calls))]
            advanced = len(progress.answers) > had
            lost_s += pause_s if advanced else time.monotonic() - now
            self._back_off(progress, fault, advanced, len(calls) - len(progress.answers))
        raise _unavailable(tries)

    def _back_off(self, progress: _Progress, fault: Fault, advanced: bool, missing: int) -> None:
        endpoint, now = progress.endpoint, time.monotonic()
        progress.fault, progress.failures = fault, 1 if advanced else progress.failures + 1
        pause_s = _FIRST_PAUSE_S * 2 ** (progress.failures - 1) * random.uniform(1, 1.25)
        progress.retry_at = now + max(pause_s, fault.wait_s)
        if fault.wait_s <= self._retry_s:  # Other reads wait as well.
            endpoint.quiet_until = max(endpoint.quiet_until, now + fault.wait_s)
        size = min(missing, endpoint.batch_limit)
        if progress.failures > 2 and fault.smallest_batch and size > fault.smallest_batch:
            endpoint.lower_limit(max(size // 4, fault.smallest_batch))

    async def _send(self, session: aiohttp.ClientSession, call: RpcCall) -> Any:
        """Send a call that has an effect. Only signed bytes, which can land once, go on to the next URL."""
        tries: list[_Progress] = []
        for endpoint in self._by_preference():
            tries.append(progress := _Progress(endpoint))
            progress.fault = await self._ask(session, endpoint, [call], progress.answers, self._timeout_s)
            if progress.fault is None:
                answer = progress.answers[0]
                if len(tries) == 1 or not isinstance(answer, RpcError):
                    return answer
                progress.fault = Fault("refused", answer.message)  # An earlier URL may have taken it.
                break
            if call[0] not in _BROADCASTS:
                break
        raise _unavailable(tries)

    async def _ask(
        self,
        session: aiohttp.ClientSession,
        endpoint: Endpoint,
        calls: Sequence[RpcCall],
        answers: dict[int, Any],
        timeout_s: float,
    ) -> Fault | None:
        fault = await self._check_chain(session, endpoint, timeout_s)
        if fault := fault or await endpoint.ask(session, calls, answers, timeout_s):
            endpoint.avoid_until = time.monotonic() + _AVOID_S
            if fault.smallest_batch is None:  # It may come back as another node.
                endpoint.chain = None
        else:
            endpoint.avoid_until = 0
        return fault

    async def _check_chain(
        self, session: aiohttp.ClientSession, endpoint: Endpoint, timeout_s: float
    ) -> Fault | None:
        """With one URL this is left to the callers, which ask for the chain along with their calls."""
        if endpoint.chain or len(self._endpoints) == 1:
            return None
        for family in [self._chain_id.partition(":")[0]] if self._chain_id else _ASK_CHAIN:
            answers: dict[int, Any] = {}
            if fault := await endpoint.ask(session, [(_ASK_CHAIN[family], [])], answers, timeout_s):
                return fault
            if found := _read_chain_id(family, answers[0]):
                self._chain_id = self._chain_id or found
                if found != self._chain_id:
                    return Fault(f"is on {found}, not {self._chain_id}")
                endpoint.chain = found
                return None
        return Fault(f"does not say that it is on {self._chain_id or 'any chain'}")

    def _by_preference(self) -> list[Endpoint]:
        """In the owner's order, but those that have lately failed come last."""
        now = time.monotonic()
        return sorted(self._endpoints, key=lambda endpoint: max(endpoint.avoid_until, now))


def _read_chain_id(family: str, answer: object) -> str | None:
    if isinstance(answer, str) and family == "eip155" and re.fullmatch(r"0x[0-9a-fA-F]{1,32}", answer):
        return f"eip155:{int(answer, 16)}"
    if isinstance(answer, str) and family == "solana" and re.fullmatch(r"[0-9A-Za-z]{32,44}", answer):
        return f"solana:{answer[:32]}"
    return None


def _unavailable(tries: Sequence[_Progress]) -> RpcUnavailable:
    return RpcUnavailable("; ".join(each.endpoint.describe(each.fault) for each in tries if each.fault))
