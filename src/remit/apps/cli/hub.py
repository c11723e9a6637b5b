"""`remit hub` and `remit fees`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from remit.apps.cli.common import (
    DEFAULT_HOME,
    AsJson,
    Home,
    config_path,
    emit,
    load_config,
    mistakes,
    note,
    run,
    say,
    table,
)

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

    from remit.hub import Hub, Limits

Database = Annotated[
    str | None,
    typer.Option(
        envvar="REMIT_HUB_DATABASE",
        metavar="FILE|URL",
        help="A SQLite file or a postgresql:// URL. The default is hub.db in the home folder.",
    ),
]
Keys = list[str] | None


def hub(
    database: Database = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8700,
    nats: Annotated[
        str | None, typer.Option(envvar="REMIT_HUB_NATS", metavar="URL", help="Join a cluster through NATS.")
    ] = None,
    quote_window: Annotated[float, typer.Option(metavar="SECONDS", help="The longest wait for quotes.")] = 3,
    execute_timeout: Annotated[float, typer.Option(metavar="SECONDS", help="The wait for a response.")] = 60,
    max_job: Annotated[
        float, typer.Option(metavar="SECONDS", help="The longest wait that a quote can ask for.")
    ] = 3600,
    drain: Annotated[float, typer.Option(metavar="SECONDS", help="The wait for rounds at shutdown.")] = 10,
    retention: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Prune finished jobs at this age.")
    ] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="NAME=N", help="Change a limit, like connections=500.")
    ] = None,
    public_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name by which peers reach this hub.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    allow_agent: Annotated[Keys, typer.Option(metavar="KEY", help="Admit only these agents.")] = None,
    allow_client: Annotated[Keys, typer.Option(metavar="KEY", help="Admit only these clients.")] = None,
    operator_token: Annotated[
        str | None,
        typer.Option(envvar="REMIT_OPERATOR_TOKEN", metavar="TOKEN", help="Opens the operator's routes."),
    ] = None,
    log_level: Annotated[Literal["debug", "info", "warning"], typer.Option(help="How much to log.")] = "info",
    otel: Annotated[
        bool, typer.Option("--otel", help="Export spans by OTLP, as OTEL_* variables say.")
    ] = False,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Run a hub until it is stopped. Its log goes to standard error, as JSON lines.

    \b
    remit hub
    remit hub --host 0.0.0.0 --public-host hub.example.com --tls-cert cert.pem --tls-key key.pem
    remit hub --database postgresql://remit@db/remit --nats nats://nats:4222
    """
    import asyncio
    import logging
    import sys

    from uvicorn.loops.auto import auto_loop_factory

    from remit.hub import Hub
    from remit.hub.telemetry import JsonFormatter

    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("remit").setLevel(log_level.upper())
    with mistakes(as_json):
        server = Hub(
            database or home.expanduser() / "hub.db",
            host=host,
            port=port,
            nats=nats,
            quote_window_s=quote_window,
            execute_timeout_s=execute_timeout,
            max_job_s=max_job,
            drain_s=drain,
            retention_s=None if retention is None else retention * 86_400,
            limits=_limits(limit or []),
            public_hosts=public_host or (),
            tls_cert=tls_cert,
            tls_key=tls_key,
            allowed_agents=allow_agent or None,
            allowed_clients=allow_client or None,
            operator_token=operator_token,
            tracer=_tracer() if otel else None,
        )
        if sys.platform != "win32":
            import resource

            # The usual soft limit of 1,024 open files would be the real limit on connections.
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            most = 10_240 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
        with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:  # uvloop, if it is installed.
            runner.run(_serve(server, as_json))


async def _serve(server: "Hub", as_json: bool) -> None:
    import asyncio
    import gc
    import signal

    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait for the drain.
        loop.call_soon_threadsafe(stop.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    async with server:
        gc.freeze()  # What is loaded by now stays, and need not be walked at every full collection.
        if as_json:
            emit({"hub": server.url})
        else:
            say(f"The hub is listening at {server.url}. Ctrl-C stops it.")
        await stop.wait()


def _limits(settings: list[str]) -> "Limits":
    from dataclasses import fields

    from remit.hub import Limits
    from remit.protocol import ConfigError

    names, chosen = [field.name for field in fields(Limits)], {}
    for setting in settings:
        name, _, value = setting.partition("=")
        if name not in names or not value.isdecimal():
            raise ConfigError(
                f"--limit {setting}: write NAME=NUMBER, where NAME is one of {', '.join(names)}"
            )
        chosen[name] = int(value)
    return Limits(**chosen)


def _tracer() -> "Tracer":
    from remit.protocol import ConfigError

    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise ConfigError("--otel needs Remit's `otel` extra") from error
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider.get_tracer("remit.hub")


def fees(database: Database = None, home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """Show each agent's record on a hub, and the fees owed to it. The hub records fees; it collects none.

    \b
    remit fees
    remit fees --database postgresql://remit@db/remit --json
    """
    from remit.hub import read_fees
    from remit.protocol import ConfigError

    with mistakes(as_json):
        store = database or str(home.expanduser() / "hub.db")
        if not database and not Path(store).exists() and config_path(home).exists():
            store = load_config(home).store_for("hub")  # Where `remit dev` keeps its hub's records.
        if "://" not in store and not Path(store).expanduser().is_file():
            raise ConfigError(f"there is no hub database at {store}; name yours with --database")
    records = [record.to_dict() for record in run(read_fees(store), as_json)]
    if as_json:
        emit(records)
    elif records:
        header = ("Agent", "Name", "Deliveries", "Failures", "Timeouts", "Refusals", "Agent fees", "Dev fees")
        table(header, [list(record.values()) for record in records])
    else:
        note("No agent has won an intent on this hub yet.")
