"""An agent that sells the work of an A2A agent.

An A2A server may run a message again if it is sent again, even under the same id. So a job's message is sent
once. After a broken stream or a restart, its task is only looked up. A client repeats an
unanswered question as a new intent, and that takes the abandoned task over.
"""

import asyncio
import json
import time
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from remit.agents.a2a_tasks import TaskIds
from remit.protocol import BridgeIntent, ConfigError, Intent, Quote, RemitError, TextIntent, TextResponse
from remit.protocol.formats import is_http_url, printable
from remit.protocol.wire import MAX_MESSAGE_BYTES
from remit.sdk import Agent, Job
from remit.storage import MEMORY, Store
from remit.support.calls import is_duration

try:
    import httpx
    from a2a.client import A2ACardResolver, A2AClientError, Client, ClientConfig, ClientFactory
    from a2a.helpers.proto_helpers import get_data_parts, get_message_text, new_data_part, new_text_part
    from a2a.types import GetTaskRequest, Message, Part, Role, SendMessageRequest, StreamResponse, Task
    from a2a.types import TaskState as State
    from a2a.utils.errors import A2AError
except ImportError as error:
    raise ConfigError("an A2A agent needs Remit's `a2a` extra") from error

_CARD_FRESH_S = 10
_CONNECT_S = 10
_LONGEST_POLL_S = 2
_UNDER_WAY = (State.TASK_STATE_UNSPECIFIED, State.TASK_STATE_SUBMITTED, State.TASK_STATE_WORKING)


def a2a_agent(
    url: str,
    *,
    name: str = "a2a",
    capability: str = "TEXT",
    agent_fee: Decimal | str = "0",
    dev_fee: Decimal | str = "0",
    job_s: float | None = None,
    token: str | None = None,
    store: Store = MEMORY,
    **agent_options: Any,
) -> Agent:
    """Make an agent that bids a flat fee for the A2A agent whose card is under `url`.

    A text intent is sent as text, and another capability's `data` as a data part.
    `job_s` is how long its quotes say that a job takes, and `token` is sent as a bearer token.
    """
    if capability in ("SWAP", "TRANSFER", BridgeIntent.capability):
        raise ConfigError(f"an A2A agent answers with text or JSON, so it cannot offer {capability}")
    if job_s is not None and not (is_duration(job_s) and job_s < float("inf")):
        raise ConfigError("the time for a job should be a number of seconds above zero")
    agent = Agent(name=name, capabilities=[capability], store=store, **agent_options)
    remote = _Remote(url, token, store)

    @agent.on("intent-quote")
    async def quote(intent: Intent) -> Quote:
        await remote.connect()  # An agent that is down wins nothing.
        metadata = {"estimatedTime": job_s} if job_s else None
        return Quote(intent_id=intent.id, agent_fee=agent_fee, dev_fee=dev_fee, metadata=metadata)

    agent.on("execute", remote.execute)
    agent.on("resume", remote.resume)
    agent.on("close", remote.aclose)
    return agent


async def check_card(url: str, *, token: str | None = None) -> None:
    """Raise unless an A2A agent that Remit can speak to answers at this URL."""
    async with aclosing(remote := _Remote(url, token, MEMORY)):
        await remote.connect()


class _Remote:
    """Speaks to the A2A agent."""

    def __init__(self, url: str, token: str | None, store: Store) -> None:
        if not is_http_url(url := url.strip()):
            raise ConfigError("an A2A agent's URL looks like https://agent.example.com")
        if token and not (token.isascii() and token.isprintable()):
            raise ConfigError("the A2A agent's token should be one line of ASCII")
        self._url = url.removesuffix("/.well-known/agent-card.json").rstrip("/")
        self._is_local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._tasks = TaskIds(self._url, store)
        self._http: httpx.AsyncClient | None = None
        self._client: Client | None = None
        self._card_read_at = 0.0

    async def connect(self) -> Client:
        if self._client and time.monotonic() - self._card_read_at < _CARD_FRESH_S:
            return self._client
        if self._http is None:
            await self._tasks.open()
            self._http = self._http or httpx.AsyncClient(
                headers=self._headers,
                timeout=httpx.Timeout(None, connect=_CONNECT_S),  # The job has its own limit.
                limits=httpx.Limits(max_connections=None),
                trust_env=not self._is_local,
            )
        config = ClientConfig(
            polling=True, httpx_client=self._http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
        )
        try:
            card = await A2ACardResolver(self._http, self._url).get_agent_card(
                http_kwargs={"timeout": _CONNECT_S}
            )
            self._client, self._card_read_at = ClientFactory(config).create(card), time.monotonic()
        except (A2AError, ValueError, TypeError, AttributeError) as error:
            why = f"no usable A2A card was found: {printable(str(error), 200)}"
            raise RemitError(why, code="a2a_unavailable") from None
        return self._client

    async def aclose(self) -> None:
        http, self._http, self._client = self._http, None, None
        if http:
            await http.aclose()
        await self._tasks.close()

    async def execute(self, job: Job) -> TextResponse:
        client = await self.connect()
        async with self._tasks.attending(job):
            if task_id := await self._tasks.take_over(job):
                return await self._follow(job, Task(id=task_id))
            return await self._send(client, job)

    async def resume(self, job: Job) -> TextResponse:
        await self.connect()
        async with self._tasks.attending(job):
            if task_id := await self._tasks.find(job):
                return await self._follow(job, Task(id=task_id))
        raise RemitError("the agent was stopped before it knew the A2A task", code="interrupted")

    async def _send(self, client: Client, job: Job) -> TextResponse:
        intent, task = job.intent, Task()
        is_text = isinstance(intent, TextIntent)
        part = new_text_part(intent.data.raw_intent) if is_text else new_data_part(intent.data)
        message = Message(message_id=job.idempotency_key, role=Role.ROLE_USER, parts=[part])
        try:
            async for event in client.send_message(SendMessageRequest(message=message)):
                if event.HasField("message") and not task.id:
                    return _answer(job, [[part] for part in event.message.parts])
                was_known = bool(task.id)
                _apply(event, task, job)
                if task.id and not was_known:
                    await self._tasks.add(job, task.id)
        except A2AError as error:
            if not task.id:
                raise _failed(f"the A2A agent did not answer: {error}") from None
        return await self._follow(job, task)

    async def _follow(self, job: Job, task: Task) -> TextResponse:
        """Look the task up until it has ended. The job's time limit ends the wait."""
        if not (task.id and self._client):
            raise _failed("the A2A agent answered with neither a message nor a task")
        pause_s = 0.05
        while task.status.state in _UNDER_WAY:
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_POLL_S)
            try:
                found = await self._client.get_task(GetTaskRequest(id=task.id, history_length=0))
            except A2AClientError:
                continue  # The server is out of reach, and its task may still be running.
            except A2AError as error:
                raise _failed(f"the A2A task cannot be read: {error}") from None
            _apply(StreamResponse(task=found), task, job)
        if task.status.state != State.TASK_STATE_COMPLETED:
            state = State.Name(task.status.state).removeprefix("TASK_STATE_").lower()
            raise _failed(
                f"the A2A task ended as {state}: {get_message_text(task.status.message)}".strip(": ")
            )
        pieces = [artifact.parts for artifact in task.artifacts]
        return _answer(job, pieces or [[part] for part in task.status.message.parts])


def _apply(event: StreamResponse, task: Task, job: Job) -> None:
    """Bring the task up to date, and pass its news on to the client."""
    said = get_message_text(task.status.message)
    if event.HasField("task"):
        task.CopyFrom(event.task)
        task.ClearField("history")
    elif event.HasField("status_update"):
        task.id = event.status_update.task_id
        task.status.CopyFrom(event.status_update.status)
    elif event.HasField("artifact_update"):
        task.id, news = event.artifact_update.task_id, event.artifact_update.artifact
        earlier = next((each for each in task.artifacts if each.artifact_id == news.artifact_id), None)
        if earlier is not None and event.artifact_update.append:
            earlier.parts.extend(news.parts)
        else:
            (task.artifacts.add() if earlier is None else earlier).CopyFrom(news)
        job.partial("".join(part.text for part in news.parts))
    if task.ByteSize() > 2 * MAX_MESSAGE_BYTES:
        raise RemitError("the A2A agent's answer is too large for a response", code="too_large")
    if task.status.state in _UNDER_WAY and (status := get_message_text(task.status.message)) != said:
        job.progress(status)


def _answer(job: Job, pieces: Sequence[Sequence[Part]]) -> TextResponse:
    """One data part is a JSON result. Anything else is text, with a line for each artifact."""
    parts = [part for piece in pieces for part in piece]
    if any(part.HasField("raw") for part in parts):
        raise _failed("the A2A agent answered with a file, which a response cannot hold")
    if len(parts) == 1 and parts[0].HasField("data"):
        return job.json(_data(parts[0]))
    return job.text("\n".join(map(_text, pieces)))


def _text(parts: Iterable[Part]) -> str:
    return "".join(
        json.dumps(_data(part), ensure_ascii=False) if part.HasField("data") else part.text or part.url
        for part in parts
    )


def _data(part: Part) -> Any:
    """A data part's value. Protobuf holds every number as a float, so whole ones are made whole again."""
    text = json.dumps(get_data_parts([part])[0])
    return json.loads(text, parse_float=lambda n: int(float(n)) if n.endswith(".0") else float(n))


def _failed(why: str) -> RemitError:
    return RemitError(why, code="a2a_failed")
