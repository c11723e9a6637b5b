"""An MCP server's tools, as read tools or as commit actions."""

import re
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from remit.chat.arguments import unlisted_arguments
from remit.chat.commit import Context, as_text
from remit.chat.swarm import Swarm
from remit.journal import ActionFailed
from remit.protocol import ConfigError, RemitError
from remit.support.calls import call
from remit.support.text import clean_text

if TYPE_CHECKING:
    from mcp import Client

_MAX_PAGES = 100
_TEXT_TYPE = re.compile(r"text/|application/([-.\w]+\+)?(json|xml)\b")
_MAX_DESCRIPTION_CHARS = 2_000


@dataclass(frozen=True)
class McpTool:
    """One tool of a server. You say whether it reads or writes: the server's own hints are not trusted."""

    client: "Client"
    name: str
    description: str
    schema: dict[str, Any]

    def add_as_fetch_info(self, swarm: Swarm, *, agent: str | Sequence[str], **options: Any) -> None:
        """`options` are those of `Swarm.add_fetch_info`, and may replace `name` and `description`."""

        async def fetch(params: dict[str, Any], _: Context) -> str:
            return await self._call(params, RemitError)

        swarm.add_fetch_info(**self._naming() | options, agent=agent, params=self.schema, fetch_content=fetch)

    def add_as_commit_action(
        self,
        swarm: Swarm,
        *,
        agent: str | Sequence[str],
        key_argument: str | None = None,
        errors_are_clean: bool = False,
        **options: Any,
    ) -> None:
        """`options` are those of `Swarm.add_commit_action`.

        `key_argument` is hidden from the model, and filled with the idempotency key. MCP does not say
        whether a tool that reports an error has acted, so that is unknown, unless `errors_are_clean`.
        """
        schema = self.schema if key_argument is None else self._schema_without(key_argument)

        validate_params = options.pop("validate_params", None)

        async def validate(params: dict[str, Any], ctx: Context) -> Any:
            # A server would act and ignore an argument that it does not know, such as `dry_run`.
            if complaint := unlisted_arguments(self.schema, params):
                return complaint
            return validate_params and await call(validate_params, (params, ctx), None)

        async def execute(params: dict[str, Any], ctx: Context) -> str:
            arguments = params | {key_argument: ctx.idempotency_key} if key_argument else params
            return await self._call(arguments, ActionFailed if errors_are_clean else RemitError)

        swarm.add_commit_action(
            **self._naming() | options,
            agent=agent,
            params=schema,
            validate_params=validate,
            execute_action=execute,
        )

    def _naming(self) -> dict[str, Any]:
        # MCP allows dots and slashes in a name, and the models' providers do not.
        return {
            "name": re.sub(r"[^-\w]", "_", self.name, flags=re.ASCII)[:64],
            "description": self.description,
        }

    def _schema_without(self, argument: str) -> dict[str, Any]:
        properties = dict(self.schema.get("properties", {}))
        if properties.pop(argument, None) is None:
            raise ConfigError(f"key_argument: the tool has no argument {argument!r}")
        required = [name for name in self.schema.get("required", ()) if name != argument]
        return self.schema | {"properties": properties, "required": required}

    async def _call(self, arguments: dict[str, Any], failure: type[RemitError]) -> str:
        result = await self.client.call_tool(self.name, arguments)
        texts = list(map(_part_text, result.content))
        if (data := result.structured_content) is not None and not _repeats(texts, data):
            texts.append(as_text(data))
        text = "\n".join(filter(None, texts))
        if result.is_error:
            raise failure(text or "the tool reported an error")
        return text


def _part_text(part: Any) -> str:
    """One part of a result as text. Binary data is named, and not shown."""
    if part.type == "text":
        return str(part.text)
    if part.type == "resource_link":
        return f"[link to {part.name}: {part.uri}] {part.description or ''}".rstrip()
    if part.type != "resource":
        return f"[{part.type}]"
    resource = part.resource
    if hasattr(resource, "text"):
        return f"[resource {resource.uri}]\n{resource.text}"
    if _TEXT_TYPE.match(resource.mime_type or ""):
        with suppress(ValueError):
            return f"[resource {resource.uri}]\n{b64decode(resource.blob).decode()}"
    return f"[resource {resource.uri}: binary data]"


def _repeats(texts: list[str], data: object) -> bool:
    """Whether the text already is the structured content, or the `result` that the MCP SDK wraps in it."""
    readings: list[list[Any]] = [texts]
    with suppress(ValueError):
        readings.append([from_json(text) for text in texts])
    values = [*readings, *(reading[0] for reading in readings if len(reading) == 1)]
    return bool(texts) and any(data in (value, {"result": value}) for value in values)


async def mcp_tools(client: "Client") -> dict[str, McpTool]:
    """The tools of a connected `mcp.Client`, by name. It must stay open while the swarm uses them."""
    tools: dict[str, McpTool] = {}
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            description = clean_text(tool.description or "", _MAX_DESCRIPTION_CHARS)
            tools[tool.name] = McpTool(client, tool.name, description, tool.input_schema)
        if not (cursor := page.next_cursor):
            return tools
    raise ConfigError(f"the MCP server lists more than {_MAX_PAGES} pages of tools")
