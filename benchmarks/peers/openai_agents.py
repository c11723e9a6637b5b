"""The write turn on the OpenAI Agents SDK, with a SQLiteSession."""

import copy
import json
from contextlib import asynccontextmanager, closing
from uuid import uuid4

from agents import (
    Agent,
    Model,
    ModelResponse,
    Runner,
    SQLiteSession,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from benchmarks.worker import DURABILITY, Till, amount_in, expect_durable, main, versions


class Scripted(Model):
    async def get_response(self, system_instructions, input, *args, **kwargs):
        last, id = input[-1], uuid4().hex
        if last.get("type") == "function_call_output":
            text = ResponseOutputText(type="output_text", text=last["output"], annotations=[])
            item = ResponseOutputMessage(
                id=id, type="message", role="assistant", status="completed", content=[text]
            )
        else:
            arguments = json.dumps({"amount": amount_in(last["content"])})
            item = ResponseFunctionToolCall(type="function_call", call_id=id, name="pay", arguments=arguments)
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


@asynccontextmanager
async def workload(folder):
    set_tracing_disabled(True)
    with closing(Till()) as till, closing(SQLiteSession("first", folder / "db")) as first:
        expect_durable(first._get_connection().execute(DURABILITY).fetchone())

        @function_tool
        async def pay(amount: int) -> str:
            """Pay an amount."""
            return till.pay(amount)

        agent = Agent(name="payments", model=Scripted(), tools=[pay])

        async def converse(text):
            # A new SQLiteSession opens connections and checks the schema. A copy shares the open ones.
            session = copy.copy(first)
            session.session_id = uuid4().hex
            return (await Runner.run(agent, text, session=session)).final_output

        yield {"turn": till.checked(converse)}, versions("openai-agents")


if __name__ == "__main__":
    main(workload)
