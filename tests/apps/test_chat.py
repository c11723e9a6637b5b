"""`remit chat`, with a scripted model behind the OpenAI protocol on loopback."""

import asyncio
import json

from aiohttp import web
from aiohttp.test_utils import TestServer as Server


async def complete(request):
    messages = (await request.json())["messages"]
    reply = {"role": "assistant", "content": "All done, whatever happened.\x1b[2J"}
    if messages[-1]["content"].startswith("swap"):
        arguments = json.dumps({"amount": messages[-1]["content"].split()[1], "sell": "usdc", "buy": "weth"})
        call = {
            "id": f"c{len(messages)}",
            "type": "function",
            "function": {"name": "swap", "arguments": arguments},
        }
        reply = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": reply, "finish_reason": "stop"}
    return web.json_response(
        {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice]}
    )


async def test_the_assistant_signs_only_what_the_person_confirms(remit_devnet, remit):
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    async with Server(app, host="127.0.0.1") as server:
        command = ("chat", "--model", "scripted", "--base-url", server.make_url("/v1"))
        done = await asyncio.to_thread(remit, *command, typed="swap 900\nn\n\nswap 50\ny\n")
    assert done.stderr.count("Sign it?") == 2
    assert "[swap] Refused: you said no" in done.stderr
    assert "[swap] Confirmed: swapped 50 USDC" in done.stderr
    assert "\x1b" not in done.stdout
    assert remit_devnet.evm.balance(remit_devnet.evm_key.address, "USDC") == 99_950 * 10**6
    assert "--model" in remit("chat", code=2).stderr
