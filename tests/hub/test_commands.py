"""`remit hub` and `remit fees`."""

import json
import os
import subprocess
import sys

import pytest

from remit import Client
from remit.protocol import TextIntent
from tests.hub.support import agent_for
from tests.support.commands import run_remit


def remit(*arguments):
    return run_remit([*map(str, arguments)], "", dict(os.environ))


async def test_a_hub_logs_a_delivery_and_stops_cleanly_and_its_fees_are_listed(tmp_path):
    options = ["--port", "0", "--home", tmp_path, "--limit", "connections=5", "--json"]
    command = [sys.executable, "-m", "remit", "hub", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as hub:
        try:
            url = json.loads(hub.stdout.readline())["hub"]
            async with agent_for().connected(url), Client(url) as client:
                intent_id = (await client.submit(TextIntent.of("hi"))).intent.id
        finally:
            hub.terminate()
        assert [json.loads(line)["intent_id"] for line in hub.stderr] == [intent_id]
    assert hub.returncode == 0
    (record,) = json.loads(remit("fees", "--home", tmp_path, "--json").stdout)
    assert (record["name"], record["deliveries"], record["agentFees"]) == ("echo", 1, "0.1")


@pytest.mark.parametrize(
    ("arguments", "words"), [(["hub", "--limit", "speed=1"], "connections"), (["fees"], "hub.db")]
)
def test_a_mistake_on_the_command_line_is_named(tmp_path, arguments, words):
    done = remit(*arguments, "--home", tmp_path)
    assert done.returncode == 2 and words in done.stderr
