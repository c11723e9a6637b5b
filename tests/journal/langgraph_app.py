"""A LangGraph agent with a durable checkpointer, whose first process is killed inside its payment tool.

python langgraph_app.py FOLDER plain|journal first|resume|resend
"""

import asyncio
import os
import signal
import sys
from pathlib import Path
from uuid import uuid4

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition

from remit.journal import Journal, JournalError

folder, guard, phase = Path(sys.argv[1]), *sys.argv[2:]


async def pay(invoice: str, amount: int, runtime: ToolRuntime) -> str:
    """Pay an invoice."""
    with open(folder / "payments", "a") as payments:
        payments.write(f"{amount}\n")
    if phase == "first":
        os.kill(os.getpid(), signal.SIGKILL)
    return "paid"


if guard == "journal":
    pay = Journal(folder / "journal.db").once(key=lambda invoice: invoice, ignore=["runtime"])(pay)


def model(state):
    if isinstance(last := state["messages"][-1], ToolMessage):
        return {"messages": [AIMessage(last.content)]}
    call = {"name": "pay", "args": {"invoice": "inv-1", "amount": 100}, "id": uuid4().hex}
    return {"messages": [AIMessage("", tool_calls=[call])]}


async def main():
    graph = StateGraph(MessagesState).add_node("model", model)
    graph.add_node("tools", ToolNode([tool(pay)], handle_tool_errors=JournalError))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    async with AsyncSqliteSaver.from_conn_string(str(folder / "graph.db")) as saver:
        request = None if phase == "resume" else {"messages": [("user", "pay inv-1")]}
        config = {"configurable": {"thread_id": "t"}}
        state = await graph.compile(checkpointer=saver).ainvoke(request, config, durability="sync")
    print(state["messages"][-1].content)


asyncio.run(main())
