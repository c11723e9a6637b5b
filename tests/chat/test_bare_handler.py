"""`create_commit_action` against cases recorded from agent-swarm-kit 6.0.0's `createCommitAction`."""

import json
from pathlib import Path

import pytest

from remit.chat import create_commit_action

CASES = json.loads(Path(__file__).with_name("commit_cases.json").read_text(encoding="utf-8"))


class Host:
    def __init__(self, agent):
        self.agent, self.outputs, self.follow_ups = agent, [], []

    async def get_agent_name(self, client_id):
        return self.agent

    async def commit_tool_output(self, tool_id, content, client_id, agent_name):
        assert (tool_id, client_id, agent_name) == ("t1", "c1", "payments")
        self.outputs.append(content)

    async def execute_force(self, message, client_id):
        self.follow_ups.append(message)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
async def test_the_handler_does_what_each_recorded_case_did(case, is_async):
    config, call, called = case["config"], case["call"], []

    def callback(name, how):
        if how is None or "value" in how:
            return how and how["value"]

        def run(first, ctx):
            called.append(name)
            assert isinstance(first, Exception) if name == "fallback" else first == call["params"]
            assert (ctx.client_id, ctx.agent_name, ctx.tool_name, ctx.tool_id) == (
                "c1",
                "payments",
                "pay",
                "t1",
            )
            if how.get("raises"):
                raise RuntimeError(how["raises"])
            return how.get("returns")

        async def run_async(first, ctx):
            return run(first, ctx)

        return run_async if is_async else run

    host = Host("other" if call["agentChanged"] else "payments")
    handler = create_commit_action(
        host,
        execute_action=callback("executeAction", config["execute"]),
        validate_params=callback("validateParams", config["validate"]),
        success_message=callback("successMessage", config["successMessage"]),
        failure_message=callback("failureMessage", config["failureMessage"]),
        empty_content=callback("emptyContent", config["emptyContent"]),
        fallback=callback("fallback", {"raises": config["fallbackRaises"]} if config["fallback"] else None),
    )
    raised = False
    try:
        await handler("t1", "c1", "payments", "pay", call["params"], [], call["isLast"])
    except RuntimeError:
        raised = True
    (output,), (follow_up,) = host.outputs or [None], host.follow_ups or [None]
    assert {"callbacks": called, "toolOutput": output, "followUp": follow_up, "raised": raised} == case[
        "observed"
    ]


@pytest.mark.parametrize(("failure_message", "follow_up"), [(lambda *_: "", ""), ("", "No."), (None, "No.")])
@pytest.mark.parametrize("fails_in", ["validate_params", "execute_action"])
async def test_a_failure_callback_may_say_nothing(failure_message, follow_up, fails_in):
    def refuse(params, ctx):
        if fails_in == "execute_action":
            raise RuntimeError("No.")
        return "No."

    host, callbacks = Host("payments"), {"execute_action": refuse, fails_in: refuse}
    handler = create_commit_action(host, success_message="Yes.", failure_message=failure_message, **callbacks)
    await handler("t1", "c1", "payments", "pay", {}, [], True)
    assert (host.outputs, host.follow_ups) == (["No."], [follow_up])
