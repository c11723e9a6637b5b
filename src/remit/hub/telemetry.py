"""What an operator sees: Prometheus metrics, logs that carry the intent's id, and optional spans."""

import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, get_args
from uuid import UUID

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from remit.hub.jobs import JobRecord
from remit.protocol.frames import State

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

log = logging.getLogger("remit.hub")

_BUCKETS_S = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 3, 10, 30, 60)
_FIELDS = ("intent_id", "state", "agent_id", "code")


class Telemetry:
    def __init__(self, tracer: "Tracer | None") -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._tracer = tracer
        moves = Counter("remit_transitions", "Jobs that entered a state", ["state"], registry=registry)
        self._errors = Counter("remit_refusals", "Requests refused, by code", ["code"], registry=registry)
        stays = Histogram(
            "remit_state_seconds", "Time spent in a state", ["state"], buckets=_BUCKETS_S, registry=registry
        )
        self._moves = {state: moves.labels(state) for state in get_args(State)}
        self._stays = {state: stays.labels(state) for state in ("quoting", "quoted", "executing")}

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"remit_{name}", meaning, registry=self.registry).set_function(read)

    def refused(self, code: str) -> None:
        self._errors.labels(code).inc()

    def moved(self, old: JobRecord | None, job: JobRecord) -> None:
        self._moves[job.state].inc()
        last = job.attempts[-1] if job.attempts else None
        code = job.code or (last.code if last else None)
        fields = dict(
            zip(_FIELDS, (job.id, job.state, last.bid.agent_id if last else None, code), strict=True)
        )
        level = logging.INFO if code or job.due_at is None else logging.DEBUG
        log.log(level, "intent %s is %s", job.id, job.state, extra=fields)
        if old and old.due_at is not None:
            self._stays[old.state].observe(job.updated_at - old.updated_at)
            if self._tracer:
                _span(self._tracer, old, job, {f"remit.{k}": v for k, v in fields.items() if v})


def _span(tracer: "Tracer", old: JobRecord, job: JobRecord, attributes: dict[str, str]) -> None:
    """Export a span for the state that has ended. The intent's id is the trace's, on every replica."""
    from opentelemetry import trace

    root = trace.SpanContext(UUID(job.id).int, 1, is_remote=True, trace_flags=trace.TraceFlags(1))
    parent = trace.set_span_in_context(trace.NonRecordingSpan(root))
    span = tracer.start_span(
        f"remit.{old.state}", parent, attributes=attributes, start_time=int(old.updated_at * 1e9)
    )
    span.end(int(job.updated_at * 1e9))


class JsonFormatter(logging.Formatter):
    """Formats each log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        line |= {name: value for name in _FIELDS if (value := getattr(record, name, None))}
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line)
