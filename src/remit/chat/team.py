"""Who takes part in a swarm, what each may do, and within which limits."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields

from remit.chat.commit import Context
from remit.chat.messages import TOOL_NAME, ToolSpec
from remit.chat.models import Model
from remit.chat.tools import Action, Tool
from remit.protocol import ConfigError
from remit.support.calls import MaybeAsync

HANDOFF_PREFIX = "transfer_to_"
ASK_FOR_OPERATOR = ToolSpec(
    "ask_for_operator",
    "Hand the conversation to a person, when the user asks for one or you cannot help. "
    "You will say no more, so tell the user in the same reply.",
    {
        "type": "object",
        "properties": {"reason": {"type": "string", "description": "What the person needs to know."}},
        "required": ["reason"],
    },
)


@dataclass(frozen=True)
class ChatAgent:
    name: str
    _: KW_ONLY
    model: Model
    prompt: str | Callable[[Context], MaybeAsync[str]] = ""
    description: str = ""
    """What the other agents are told about this one."""
    handoffs: Sequence[str] = ()
    """The agents to which it may pass a client. Each of those may then pass the client back."""
    may_ask_operator: bool = False
    """Gives it the tool `ask_for_operator`, which pauses the conversation for a person."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_steps: int = 12
    """Model replies in one turn."""
    max_handoffs: int = 4
    max_calls: int = 16
    """Tool calls that are run from one reply."""
    max_waiting: int = 32
    """Actions of one client that may wait for a person, or be under way elsewhere."""
    max_tokens: int = 1_000_000
    """Tokens, in and out, after which a turn asks the model no more."""
    tool_timeout_s: float = 60
    model_timeout_s: float = 300
    busy_timeout_s: float = 600
    """How long a message waits for the turns before it."""
    max_message_chars: int = 100_000
    max_output_chars: int = 8_000
    window_messages: int = 80
    window_chars: int = 200_000
    max_state_chars: int = 100_000
    max_streams: int = 16
    """Streamed turns of one client that run or wait in this process."""
    poll_s: float = 1
    """How often a swarm looks for what other processes have decided or written."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, bool) or not isinstance(value, int | field.type) or not value > 0:
                raise ConfigError(f"{field.name} should be a number above zero")


class Team:
    """The agents and their tools. A new client starts with the first agent."""

    def __init__(self, agents: Sequence[ChatAgent]) -> None:
        self.agents = {agent.name: agent for agent in agents}
        if not agents or len(self.agents) < len(agents):
            raise ConfigError("a swarm needs at least one agent, and each needs a name of its own")
        for agent in agents:
            if not agent.name or not TOOL_NAME.fullmatch(HANDOFF_PREFIX + agent.name):
                raise ConfigError(
                    f"an agent's name should be 1 to 52 letters, digits, - or _: {agent.name!r}"
                )
            if not callable(getattr(agent.model, "reply", None)):
                raise ConfigError(f"the model of {agent.name} should be a Model, such as FunctionModel(...)")
            for target in agent.handoffs:
                self.check(target)
        self.first = agents[0].name
        self.tools: dict[str, dict[str, Tool]] = {name: {} for name in self.agents}

    def check(self, agent: str) -> str:
        if agent not in self.agents:
            raise ConfigError(f"there is no agent {agent!r}; there are: {', '.join(self.agents)}")
        return agent

    def add(self, tool: Tool, agent: str | Sequence[str]) -> None:
        name = tool.spec.name
        owners = [self.check(owner) for owner in ([agent] if isinstance(agent, str) else agent)]
        for owner in owners:
            asks = self.agents[owner].may_ask_operator and name == ASK_FOR_OPERATOR.name
            if asks or name in self.tools[owner] or name in (HANDOFF_PREFIX + other for other in self.agents):
                raise ConfigError(f"{owner} already has a tool named {name}")
        for owner in owners:
            self.tools[owner][name] = tool

    def tool(self, agent: str | None, name: str) -> Tool | None:
        return self.tools.get(agent or "", {}).get(name)

    def action(self, name: str) -> Action | None:
        """The commit action that the journal knows by this name."""
        found = (tools.get(name) for tools in self.tools.values())
        return next((tool for tool in found if isinstance(tool, Action)), None)

    def handoffs(self, agent: str, came_from: str | None) -> dict[str, str]:
        """The agents that this one may pass its client to, by the name of the tool that does it."""
        targets = (*self.agents[agent].handoffs, came_from)
        return {
            HANDOFF_PREFIX + name: name for name in targets if name and name in self.agents and name != agent
        }

    def handoff_spec(self, target: str) -> ToolSpec:
        about = f"Pass the conversation to {target}. {self.agents[target].description}"
        return ToolSpec(HANDOFF_PREFIX + target, about.strip(), {"type": "object", "properties": {}})
