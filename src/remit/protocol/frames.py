"""What carries signed messages between a hub and its peers. A WebSocket message is a JSON array of frames.

Frames are not signed, and nobody acts on one without verifying the tokens inside it.
"""

from collections import deque
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, NotRequired

from pydantic import AfterValidator, Field, StrictStr, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

from remit.protocol.amounts import UnixSeconds
from remit.protocol.errors import ProtocolError
from remit.protocol.formats import Capability, ChainId, PublicKey, Uuid
from remit.protocol.intents import Intent
from remit.protocol.wire import Omittable, WireModel, explain

SOCKET_PATH = "/v1/socket"
MAX_BATCH_BYTES = 1024 * 1024
"""The largest WebSocket message or HTTP body that a hub reads."""
MAX_QUOTE_CHARS = 32 * 1024
MAX_KEPT_AGENTS = 64

State = Literal["quoting", "quoted", "executing", "delivered", "committed", "failed"]


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("should be one line, with no control characters")
    return text


class AgentProfile(WireModel):
    """What an agent says of itself. Names are not unique; no `chains` means any chain."""

    name: Annotated[StrictStr, Field(min_length=1, max_length=100), AfterValidator(_one_line)]
    capabilities: Annotated[tuple[Capability, ...], Field(min_length=1, max_length=64)]
    chains: Annotated[tuple[ChainId, ...], Field(max_length=64)] = ()

    def serves(self, intent: Intent) -> bool:
        on_chain = not self.chains or intent.user is None or intent.user.chain in self.chains
        return on_chain and all(capability in self.capabilities for capability in intent.capabilities)


class AgentInfo(AgentProfile):
    """A connected agent, as the hub lists it."""

    id: PublicKey


class Registration(WireModel):
    """Proves a key to one hub, on one connection. Without `agent`, the peer is a client."""

    signed_as: ClassVar[str] = "registration"

    hub: StrictStr
    nonce: StrictStr
    agent: Omittable[AgentProfile] = None


class Pass(WireModel):
    """Proves a key to one hub over HTTP, as a bearer token, for a few minutes."""

    signed_as: ClassVar[str] = "pass"

    hub: StrictStr
    expires_at: UnixSeconds


class BidView(TypedDict):
    quote: str
    agentName: str


class AttemptView(BidView):
    """An acceptance and its result. `code` is set once it has failed or been turned down."""

    acceptance: str
    response: NotRequired[str]
    failure: NotRequired[str]
    outcome: NotRequired[str]
    code: NotRequired[str]
    message: NotRequired[str]


class JobView(TypedDict):
    """Where an intent stands. `code` says why it has failed."""

    state: State
    quotes: list[BidView]
    attempts: list[AttemptView]
    code: NotRequired[str]
    message: NotRequired[str]


RequestId = Annotated[int, Field(ge=0, lt=2**53)]
AgentIds = Annotated[list[PublicKey], Field(max_length=1024)]
KeptIds = Annotated[list[PublicKey], Field(max_length=MAX_KEPT_AGENTS)]
Seconds = Annotated[float, Field(gt=0)]


class Register(TypedDict):
    type: Literal["register"]
    registration: str


class Submit(TypedDict):
    """Submits an intent, and gets a JobView once quoting has closed. `agents` narrows who is asked.

    The quotes of the agents in `keep` are listed however they rank, and are renewed if they expire.
    With `checksQuotes`, the client checks each signature that it relies on, so the hub need not check all.
    """

    type: Literal["submit"]
    id: RequestId
    intent: str
    agents: NotRequired[AgentIds]
    keep: NotRequired[KeptIds]
    checksQuotes: NotRequired[bool]
    watch: NotRequired[bool]


class Accept(TypedDict):
    """Accepts a quote, and gets an AttemptView once it has a response or a code.

    With `withinSeconds`, the job may run that long, as far as its quote said so and the hub allows.
    """

    type: Literal["accept"]
    id: RequestId
    acceptance: str
    withinSeconds: NotRequired[Seconds]
    watch: NotRequired[bool]


class Report(TypedDict):
    type: Literal["report"]
    id: RequestId
    outcome: str


class ListAgents(TypedDict):
    type: Literal["agents"]
    id: RequestId


class Offer(TypedDict):
    """An agent's answer to a call. Without a quote, it declines. `wantsOutcome` asks for `ended`."""

    type: Literal["offer"]
    intentId: Uuid
    quote: NotRequired[Annotated[str, Field(max_length=MAX_QUOTE_CHARS)]]
    reason: NotRequired[Annotated[str, Field(max_length=2000)]]
    wantsOutcome: NotRequired[bool]


class Finish(TypedDict):
    """The winner's signed response, or its signed failure."""

    type: Literal["respond", "fail"]
    id: RequestId
    intentId: Uuid
    token: str


class Tell(TypedDict):
    """A winner's signed update, for an `execute` with `takesUpdates`. It is not answered."""

    type: Literal["update"]
    intentId: Uuid
    token: Annotated[str, Field(max_length=MAX_QUOTE_CHARS)]


class Heard(TypedDict):
    """The agent has dealt with an `ended`, and need not be sent it again."""

    type: Literal["heard"]
    id: RequestId
    intentId: Uuid


class Challenge(TypedDict):
    """`routes` lists the capabilities that Remit defines and this hub knows. The first hubs leave it out."""

    type: Literal["challenge"]
    nonce: str
    routes: NotRequired[list[str]]


class Welcome(TypedDict):
    type: Literal["welcome"]


class Call(TypedDict):
    """A call for quotes. An answer after `withinSeconds` is too late."""

    type: Literal["call"]
    intent: str
    withinSeconds: float


class Execute(TypedDict):
    type: Literal["execute"]
    intent: str
    quote: str
    acceptance: str
    withinSeconds: float
    takesUpdates: NotRequired[bool]


class Ended(TypedDict):
    """The client's outcome, for the agent that it accepted. It comes again until it is `heard`."""

    type: Literal["ended"]
    intent: str
    quote: str
    acceptance: str
    outcome: str


class Progress(TypedDict):
    """News for `watch`: of a submit, that it is stored and then each `bid`; of an accept, each `update`."""

    type: Literal["progress"]
    id: RequestId
    bid: NotRequired[BidView]
    update: NotRequired[str]


class Result(TypedDict):
    type: Literal["result"]
    id: RequestId
    job: NotRequired[JobView]
    maxAttempts: NotRequired[int]
    attempt: NotRequired[AttemptView]
    agents: NotRequired[list[dict[str, Any]]]


class Problem(TypedDict):
    """An error. With `retryAfterSeconds`, the same request may succeed if it is sent again."""

    code: str
    message: str
    retryAfterSeconds: NotRequired[float]


class Error(Problem):
    """Answers the request `id`, or an offer for `intentId`. With `fatal`, the hub hangs up next."""

    type: Literal["error"]
    id: NotRequired[RequestId]
    intentId: NotRequired[str]
    fatal: NotRequired[bool]


ToHub = Register | Submit | Accept | Report | ListAgents | Offer | Finish | Tell | Heard
FromHub = Challenge | Welcome | Call | Execute | Ended | Progress | Result | Error


@cache
def reader(frames: object) -> TypeAdapter[Any]:
    """The cached validator of `ToHub` or `FromHub`."""
    tagged: Any = Annotated[frames, Field(discriminator="type")]
    return TypeAdapter(tagged)


def read_json(text: str | bytes) -> Any:
    """Parse JSON with a fixed limit on nesting, whatever Python's recursion limit is."""
    try:
        return from_json(text, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise ProtocolError(f"not valid JSON: {error}") from None


def split_batch(text: str | bytes) -> list[dict[str, Any]]:
    """The frames in one WebSocket message, not yet checked."""
    batch = read_json(text)
    if not isinstance(batch, list) or not all(isinstance(frame, dict) for frame in batch):
        raise ProtocolError("a WebSocket message should be a JSON array of objects")
    return batch


def check_frame(frame: dict[str, Any], frames: object) -> Any:
    try:
        return reader(frames).validate_python(frame, strict=True)
    except ValidationError as error:
        raise explain(error) from None


class Outbox:
    """Frames that wait for a socket. Those queued in one turn of the event loop leave in one message."""

    def __init__(self) -> None:
        self._frames: deque[bytes] = deque()
        self.size_bytes = 0

    def add(self, frame: ToHub | FromHub) -> None:
        self._frames.append(encoded := to_json(frame))
        self.size_bytes += len(encoded)

    def take(self) -> bytes:
        """The next message: as many frames as fit, and at least one."""
        batch = [self._frames.popleft()]
        size = len(batch[0])
        while self._frames and size + len(self._frames[0]) < MAX_BATCH_BYTES // 4:
            batch.append(self._frames.popleft())
            size += len(batch[-1])
        self.size_bytes -= size
        return b"[%b]" % b",".join(batch)
