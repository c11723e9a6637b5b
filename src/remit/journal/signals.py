"""Exceptions by which a tool speaks to its agent framework. They are known by name, so none is imported."""

from typing import Literal

Signal = Literal["pause", "refusal", "handover"]
"""With the first two a tool says that it has done nothing. With a handover it may have."""

_SIGNALS: dict[tuple[str, str], Signal] = {
    ("langgraph", "GraphInterrupt"): "pause",
    ("langgraph", "GraphBubbleUp"): "handover",
    ("pydantic_ai", "ApprovalRequired"): "pause",
    ("pydantic_ai", "CallDeferred"): "handover",
    ("pydantic_ai", "ModelRetry"): "refusal",
}


def signal_of(error: BaseException | None) -> Signal | None:
    names = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(error).__mro__)
    return next((_SIGNALS[name] for name in names if name in _SIGNALS), None)
