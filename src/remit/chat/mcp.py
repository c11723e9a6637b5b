"""An MCP server's tools, as read tools or as commit actions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from remit.chat.commit import Context, as_text
from remit.chat.swarm import Swarm
from remit.journal import (
    ActionFailed,
)
from remit.protocol import ConfigError, RemitError
from remit.support.text import clean_text

if TYPE_CHECKING:
    from mcp import Client

_MAX_PAGES = 100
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

        async def execute(params: dict[str, Any], ctx: Context) -> str:
            arguments = params | {key_argument: ctx.idempotency_key} if key_argument else params
            return await self._call(arguments, ActionFailed if errors_are_clean else RemitError)

        swarm.add_commit_action(
            **self._naming() | options, agent=agent, params=schema, execute_action=execute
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
        text = "\n".join(part.text if part.type == "text" else f"[{part.type}]" for part in result.content)
        if result.is_error:
            raise failure(text or "the tool reported an error")
        return text or as_text(result.structured_content)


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
