"""What an app has given its swarm, apart from the store."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from remit.chat.guard import Guard
from remit.chat.models import Model
from remit.chat.remote import RemoteModel
from remit.chat.team import ChatAgent, Limits, Team
from remit.chat.turns import Notice
from remit.chat.typed_state import StateType
from remit.protocol import ConfigError


@dataclass(frozen=True, kw_only=True)
class Setup:
    team: Team
    limits: Limits
    state: StateType | None
    deps: Callable[[str], Any] | None
    guard: Guard | None
    on_notice: Callable[[Notice], Any] | None
    auto_resume: bool
    summarizer: Model | bool | None

    def __post_init__(self) -> None:
        for name in ("deps", "guard", "on_notice"):
            if (value := getattr(self, name)) is not None and not callable(value):
                raise ConfigError(f"the swarm's {name} should be a function")
        if not (
            isinstance(self.summarizer, bool | None) or callable(getattr(self.summarizer, "reply", None))
        ):
            raise ConfigError("summarizer should be a Model, True or False")

    def summarizer_for(self, agent: ChatAgent) -> Model | None:
        """By default an agent's own model, unless that may be a script, which expects no such request."""
        if self.summarizer is None:
            return agent.model if isinstance(agent.model, RemoteModel) else None
        return agent.model if self.summarizer is True else self.summarizer or None

    def load_state(self, data: str | None) -> Any:
        return self.state.load(data) if self.state else None
