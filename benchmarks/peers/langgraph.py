"""The write turn on LangGraph: a model node and a ToolNode."""

from contextlib import AsyncExitStack, asynccontextmanager, closing
from uuid import uuid4

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from benchmarks.worker import DURABILITY, Till, amount_in, expect_durable, main, versions


async def model(state):
    last = state["messages"][-1]
    if isinstance(last, ToolMessage):
        return {"messages": [AIMessage(last.content)]}
    call = {"name": "pay", "args": {"amount": amount_in(last.content)}, "id": uuid4().hex}
    return {"messages": [AIMessage("", tool_calls=[call])]}


async def route(state):  # Async, so that routing does not pay for a thread.
    return tools_condition(state)


@asynccontextmanager
async def workload(folder, store="disk"):
    async with AsyncExitStack() as stack:
        till = stack.enter_context(closing(Till()))

        @tool
        async def pay(amount: int) -> str:
            """Pay an amount."""
            return till.pay(amount)

        saver, options = None, {}
        if store == "disk":
            saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(str(folder / "db")))
            await saver.setup()
            expect_durable(*await saver.conn.execute_fetchall(DURABILITY))
            options = {"durability": "sync"}  # Otherwise the tool may run before its call is stored.
        builder = StateGraph(MessagesState).add_node("model", model).add_node("tools", ToolNode([pay]))
        builder.add_edge(START, "model").add_conditional_edges("model", route).add_edge("tools", "model")
        graph = builder.compile(checkpointer=saver)

        async def converse(text):
            config = {"configurable": {"thread_id": uuid4().hex}}
            state = await graph.ainvoke({"messages": [("user", text)]}, config, **options)
            return state["messages"][-1].content

        yield {"turn": till.checked(converse)}, versions("langgraph")


if __name__ == "__main__":
    main(workload)
