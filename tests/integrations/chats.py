"""One conversation in each framework, behind the same three methods.

`say` and `answer` return the agent's last words, or None if it has paused for the requests in `waiting`.
"""

import asyncio
import json
import os
from uuid import uuid4

import agents
import pydantic_ai
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from openai import AsyncOpenAI

from remit.integrations import langchain, openai_agents
from remit.integrations import pydantic_ai as remit_pydantic_ai


def send(amount, to="bob", **more):
    return ["send", {"amount": amount, "token": "USDC", "to": to} | more]


class Chat:
    def __init__(self, tools, is_async=False):
        self.id, self.is_async, self.waiting = uuid4().hex, is_async, []
        self.start(tools)

    def say(self, *steps):
        """Each step is the calls of one reply."""
        return self.run(json.dumps(steps))

    def either(self, blocking, awaited, *args, **kwargs):
        return asyncio.run(awaited(*args, **kwargs)) if self.is_async else blocking(*args, **kwargs)


class LangGraphChat(Chat):
    remit = langchain

    def start(self, tools):
        model = ChatOpenAI(model="gpt-5.6").bind_tools(tools)
        graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools))
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge(
            "tools", "model"
        )
        self.graph = graph.compile(checkpointer=InMemorySaver())
        self.config = {"configurable": {"thread_id": self.id}}

    def run(self, given):
        given = {"messages": [("user", given)]} if isinstance(given, str) else given
        result = self.either(self.graph.invoke, self.graph.ainvoke, given, self.config)
        self.waiting = [pause.value for pause in result.get("__interrupt__", ())]
        return None if self.waiting else result["messages"][-1].text

    def answer(self):
        return self.run(Command(resume=True))


class AgentsChat(Chat):
    remit = openai_agents

    def start(self, tools):
        self.agent, self.session = agents.Agent(name="payer", tools=tools), agents.SQLiteSession(self.id)

    def run(self, given):
        self.agent.model = agents.OpenAIResponsesModel(
            "gpt-5.6", AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"])
        )
        options = {"context": {"conversation_id": self.id}} if isinstance(given, str) else {}
        runner = agents.Runner
        self.result = self.either(
            runner.run_sync, runner.run, self.agent, given, session=self.session, **options
        )
        shown = (openai_agents.waiting(self.result, item) for item in self.result.interruptions)
        self.waiting = [each and each.to_dict() for each in shown]
        return self.result.final_output

    def answer(self, **options):
        """By way of JSON, as after a restart."""
        state = asyncio.run(agents.RunState.from_string(self.agent, self.result.to_state().to_string()))
        for item in state.get_interruptions():
            state.approve(item, **options)
        return self.run(state)


class PydanticChat(Chat):
    remit = remit_pydantic_ai

    def start(self, tools):
        self.agent, self.history = (
            pydantic_ai.Agent(tools=tools, output_type=[str, pydantic_ai.DeferredToolRequests]),
            "[]",
        )

    def run(self, text=None, **options):
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(self.history)
        options |= {"model": "openai:gpt-5.6", "message_history": history, "conversation_id": self.id}
        result = self.either(self.agent.run_sync, self.agent.run, text, **options)
        self.history, self.output = result.all_messages_json(), result.output
        self.waiting = [] if isinstance(self.output, str) else [*self.output.metadata.values()]
        return None if self.waiting else self.output

    def answer(self):
        return self.run(deferred_tool_results=self.output.build_results(approve_all=True))


CHATS = [LangGraphChat, AgentsChat, PydanticChat]
