"""The RPC client against a small node on loopback, behind the habits of hosted ones."""

import asyncio
import copy
import pickle
import threading
import traceback
from contextlib import ExitStack
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from remit.chains import rpc as rpc_module
from remit.chains.config import Chain
from remit.chains.rpc import Rpc, RpcError, RpcUnavailable
from remit.chains.rpc_replies import retry_after_s
from remit.devnet.server import RpcServer
from tests.support.faults import CALL_FAULTS, OUTAGES, REFUSALS, FaultyProxy, HostedNode, Http
from tests.support.servers import free_port

KEY = "k3y-Zq8_aLcHeMy"
GENESIS = "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(rpc_module, "_FIRST_PAUSE_S", 0.001)


@pytest.fixture
def start():
    """Starts a node behind a proxy. `.requests` is what reached the proxy, and `.script` replies first."""
    with ExitStack() as stack:

        def start(*script, chain=1, name="a", habits=None):
            def revert():
                raise RpcError(3, "execution reverted: rate limit exceeded", "0x08c379a0")

            methods = {"echo": lambda n: n, "name": lambda: name, "revert": revert}
            methods |= {"eth_chainId": lambda: hex(chain)} if chain else {"getGenesisHash": lambda: GENESIS}
            methods |= dict.fromkeys(["eth_sendRawTransaction", "sendTransaction"], lambda raw: name)
            node = RpcServer(methods, threading.RLock())
            stack.callback(node.close)

            def serve(request, forward):
                proxy.requests.append(request)
                if proxy.script:
                    step = proxy.script.pop(0)
                    return step(request, forward) if callable(step) else step
                return habits.serve(request, forward) if habits else Http(200, forward(request))

            proxy = stack.enter_context(FaultyProxy(node.url, hosted=SimpleNamespace(serve=serve)))
            proxy.requests, proxy.script = [], list(script)
            return proxy

        yield start


def error(number, message, status=200, **more):
    return Http(status, {"jsonrpc": "2.0", "id": 0, "error": {"code": number, "message": message} | more})


def echoes(count):
    return [("echo", [n]) for n in range(count)]


def sizes(proxy):
    return [len(request) if isinstance(request, list) else 1 for request in proxy.requests]


def chain_with(rpc, id="eip155:1"):
    return Chain(id=id, name="c", rpc=rpc, native={"symbol": "C", "address": "native", "decimals": 9})


def dead_url():
    return f"http://127.0.0.1:{free_port()}"


async def ask(url, method="echo", *params, **options):
    async with Rpc(url, **options) as rpc:
        return await rpc.call(method, *params)


@pytest.mark.parametrize("refusal", REFUSALS)
@pytest.mark.parametrize("limit", [0, 3, 10])
async def test_a_batch_limit_is_learnt_once(start, refusal, limit):
    node = start(habits=(habits := HostedNode(batch_limit=limit, refusal=refusal, fault_rate=0)))
    async with Rpc(node.url) as rpc:
        assert await rpc.gather(*echoes(24)) == [*range(24)]
        habits.seen.clear(), node.requests.clear()
        *numbers, reverted = await rpc.batch(*echoes(11), ("revert", []))
    assert numbers == [*range(11)] and reverted.is_revert
    assert not habits.seen and max(sizes(node)) == max(limit, 1)


async def test_a_node_that_fails_on_any_batch_without_a_word_gets_single_calls(start):
    node = start(
        *[
            lambda request, forward: (
                Http(500, b"") if isinstance(request, list) else Http(200, forward(request))
            )
        ]
        * 99
    )
    async with Rpc(node.url) as rpc:
        assert await rpc.gather(*echoes(12)) == [*range(12)]


async def test_a_long_batch_is_split_though_the_node_never_objects(start):
    node, lock, running, most = start(), threading.Lock(), [0], [0]

    def count(step):
        with lock:
            running[0] += 1 if step.when == "before" else -1
            most[0] = max(most[0], running[0])

    node.fault = count
    async with Rpc(node.url) as rpc:
        assert await rpc.batch() == []
        assert await rpc.gather(*echoes(2000)) == [*range(2000)]
    assert sizes(node) == [100] * 20 and most[0] <= 4


async def test_a_node_that_refuses_everything_is_not_taken_to_have_a_batch_limit(start):
    node = start(*[Http(403, b"Forbidden")] * 99)
    async with Rpc(node.url) as rpc:
        with pytest.raises(RpcUnavailable, match="HTTP 403: Forbidden"):
            await rpc.batch(*echoes(8))
        node.script, node.requests = [], []
        await rpc.batch(*echoes(8))
    assert sizes(node) == [8]


@pytest.mark.parametrize("seed", range(8))
async def test_every_answer_is_right_behind_all_the_habits(start, seed):
    node = start(habits=HostedNode(seed, fault_rate=0.4))
    async with Rpc(node.url) as rpc:
        assert await rpc.gather(*echoes(30)) == [*range(30)]


@pytest.mark.parametrize("outage", OUTAGES)
async def test_a_read_is_retried(start, outage):
    assert await ask(start(OUTAGES[outage], OUTAGES[outage]).url, "echo", 7) == 7


@pytest.mark.parametrize(("number", "message"), CALL_FAULTS)
async def test_a_fault_in_one_call_is_asked_again_and_never_returned(start, number, message):
    node, failures = start(), [1]

    def fail(call, reply):
        if call["params"] == [2] and failures[0]:
            failures[0] -= 1
            return {"id": call["id"], "error": {"code": number, "message": message}}
        return None

    node.rewrite = fail
    async with Rpc(node.url) as rpc:
        assert await rpc.batch(*echoes(4)) == [0, 1, 2, 3] and sizes(node) == [4, 1]
        failures[0] = 99
        with pytest.raises(RpcUnavailable, match=message):
            await rpc.batch(*echoes(4))
    assert failures[0] > 90


async def test_null_is_no_answer_where_a_node_must_have_one(start):
    null = Http(200, {"id": 0, "result": None})
    assert await ask(start(null).url, "eth_chainId") == "0x1"
    assert await ask(start(null).url, "eth_getTransactionReceipt") is None


@pytest.mark.parametrize(
    ("reply", "is_revert"),
    [
        (error(3, "execution reverted: timeout", data="0x"), True),
        (error(-32000, "execution reverted"), True),
        (error(-32000, "Execution reverted", 500), True),
        (error(-32015, "VM execution error.", data="Reverted 0x"), True),
        (error(-32000, "invalid opcode: INVALID"), True),
        (error(-32000, "missing trie node 0xabc"), False),
        (error(-32000, "insufficient funds for gas * price + value"), False),
        (error(-32601, "rpc method is not whitelisted", 403), False),
        (error(-32602, "invalid argument 0", 500), False),
        (error(-32011, "Transaction history is not available from this node"), False),
    ],
)
async def test_an_error_that_answers_the_call_is_not_retried(start, reply, is_revert):
    with pytest.raises(RpcError) as raised:
        await ask(start(reply).url)
    assert (raised.value.message, raised.value.is_revert) == (reply.body["error"]["message"], is_revert)


@pytest.mark.parametrize("status", [200, 400, 401, 403, 404, 429, 500, 503])
@pytest.mark.parametrize("form", ["JSON-RPC", "JSON", "text", "page"])
async def test_the_nodes_reason_is_shown_without_the_urls_key(start, status, form):
    said = f"plan ended for /v2/{KEY}?token={KEY.upper()}2 (hunter22)\x1b[2J"
    body = {
        "JSON-RPC": error(-32099, said, data={"url": said}).body,
        "JSON": {"message": said},
        "text": said.encode(),
        "page": f"<html><title>{said}</title><body>…</body></html>".encode(),
    }[form]
    url = start(*[Http(status, body)] * 9).url.replace("//", "//me:hunter22@") + f"/v2/{KEY}?token={KEY}2"
    with pytest.raises((RpcError, RpcUnavailable), match="plan ended") as raised:
        await ask(url, retry_s=0)
    shown = "".join(traceback.format_exception(raised.value.with_traceback(None))) + str(vars(raised.value))
    assert not any(secret.lower() in shown.lower() for secret in (KEY, "hunter22", "\x1b"))


async def test_retry_after_is_obeyed_by_other_reads_too_and_a_wait_can_be_cancelled(start, monkeypatch):
    pauses, sleep = asyncio.Queue(), asyncio.sleep

    async def record(seconds):
        pauses.put_nowait(seconds)
        await sleep(seconds)

    node = start(Http(429, b"", (("Retry-After", "12"),)))
    monkeypatch.setattr(asyncio, "sleep", record)
    async with Rpc(node.url) as rpc:
        for _ in range(2):
            reading = asyncio.create_task(rpc.call("echo", 1))
            assert 5 < await pauses.get() <= 12
            reading.cancel()
            with pytest.raises(asyncio.CancelledError):
                await reading
    assert len(node.requests) == 1


async def test_a_wait_past_the_bound_fails_at_once(start):
    node = start(Http(429, b"slow down", (("Retry-After", "3600"),)))
    with pytest.raises(RpcUnavailable, match=r"slow down.*3600 s"):
        await ask(node.url)
    assert len(node.requests) == 1


def test_retry_after_is_read_as_seconds_or_a_date():
    headers = [
        "2",
        "0.5",
        formatdate(1030, usegmt=True),
        formatdate(0, usegmt=True),
        "soon",
        "1e999",
        "-1",
        None,
    ]
    assert [retry_after_s(header, 1000) for header in headers] == [2, 0.5, 30, 0, 0, 0, 0, 0]


async def test_a_refused_connection_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(asyncio, "sleep", None)
    with pytest.raises(RpcUnavailable, match="cannot be reached"):
        await ask(dead_url())


@pytest.mark.parametrize("method", ["eth_sendRawTransaction", "sendTransaction", "eth_signTransaction"])
@pytest.mark.parametrize("fault", [*OUTAGES.values(), error(-32016, "over rate limit")])
async def test_a_broadcast_is_never_repeated_to_one_url(start, method, fault):
    node = start(fault)
    async with Rpc(node.url) as rpc:
        with pytest.raises(RpcUnavailable):
            await rpc.batch(("echo", [1]), (method, ["0x02"]))
    assert [request["method"] for request in node.requests] == [method]


def passed(request, forward):
    return Http(200, forward(request))


async def test_a_broadcast_goes_on_to_the_next_url_with_the_same_bytes(start):
    first, second = start(passed, None), start(name="b")
    assert await ask(chain_with([first.url, second.url]).rpc, "eth_sendRawTransaction", "0x02") == "b"
    assert first.requests == second.requests and len(first.requests) == 2


async def test_a_refusal_is_no_answer_once_an_earlier_url_may_have_taken_the_bytes(start):
    urls = [start(passed, None).url, start(passed, error(-32000, "nonce too low")).url]
    with pytest.raises(RpcUnavailable, match=r"dropped the connection.*nonce too low"):
        await ask(chain_with(urls).rpc, "eth_sendRawTransaction", "0x02")


async def test_a_failed_url_is_passed_over_and_one_url_answers_a_whole_batch(start):
    def half(request, forward):
        return Http(200, [*forward(request[:1]), error(-32016, "over rate limit").body | {"id": 1}])

    first, second = start(passed, half), start(name="b")
    async with Rpc(chain_with([dead_url(), first.url, second.url]).rpc) as rpc:
        for _ in range(2):
            assert await rpc.gather(("name", []), ("name", [])) == ["b", "b"]
    assert (sizes(first), sizes(second)) == ([1, 2], [1, 2, 2])


async def test_a_url_that_hangs_is_left_for_the_next(start, monkeypatch):
    monkeypatch.setattr(rpc_module, "_FAILOVER_TIMEOUT_S", 0.05)
    release = threading.Event()
    hung = start(lambda *_: release.wait(60) and None)
    assert await ask(chain_with([hung.url, start(name="b").url]).rpc, "name") == "b"
    release.set()


@pytest.mark.parametrize(
    ("id", "right", "wrong"), [("eip155:1", 1, 5), ("eip155:1", 1, None), (f"solana:{GENESIS[:32]}", None, 1)]
)
@pytest.mark.parametrize("call", [("name",), ("eth_sendRawTransaction", "0x02")])
async def test_a_url_on_another_chain_is_never_believed(start, id, right, wrong, call):
    other = start(chain=wrong, name="wrong")
    with pytest.raises(RpcUnavailable, match=id):
        await ask(chain_with([dead_url(), other.url], id).rpc, *call)
    assert await ask(chain_with([other.url, start(chain=right).url], id).rpc, *call) == "a"
    assert {request["method"] for request in other.requests} <= {"eth_chainId", "getGenesisHash"}


async def test_diagnose_names_the_fallbacks_that_would_not_serve(start):
    async with Rpc(chain_with([start().url, dead_url(), start(chain=5).url]).rpc) as rpc:
        down, elsewhere = await rpc.diagnose()
    assert "cannot be reached" in down and "is on eip155:5, not eip155:1" in elsewhere


async def test_a_batch_larger_than_the_rate_limits_burst_gets_smaller(start):
    def burst(request, forward):
        return (
            OUTAGES["429"] if isinstance(request, list) and len(request) > 5 else Http(200, forward(request))
        )

    async with Rpc(start(*[burst] * 99).url) as rpc:
        assert await rpc.gather(*echoes(60)) == [*range(60)]


async def test_in_a_plain_list_the_first_to_answer_decides_the_chain(start):
    first = start(chain=None)
    async with Rpc([first.url, start(name="b").url]) as rpc:
        assert await rpc.call("name") == "a"
        first.script = [Http(401, b"")]
        with pytest.raises(RpcUnavailable, match="does not say that it is on solana:"):
            await rpc.call("name")


@pytest.mark.filterwarnings("error")
def test_rpc_is_a_string_for_one_url_and_keeps_its_chain_for_several():
    a, b = "https://a.example/x", "https://b.example"
    assert [chain_with(given).rpc for given in (a, [a], f" {a}\n", [a, a])] == [a] * 4
    assert {chain_with(f"{a}{gap}{b}").rpc for gap in (" ", ",", ", ", "\n")} == {(a, b)}
    chain = chain_with([a, b])
    copies = [Chain(**chain.model_dump(mode="json")), Chain(**dict(chain)), copy.deepcopy(chain)]
    for each in (*copies, pickle.loads(pickle.dumps(chain))):
        assert (each.rpc, each.rpc.chain) == ((a, b), "eip155:1")


@pytest.mark.parametrize(
    "rpc", [[], "", 5, [None], f"wss://a/{KEY}", ["https://a", f"a/{KEY}"], f"http://[/{KEY}", "http://a:b"]
)
def test_a_bad_rpc_setting_is_named_without_its_key(rpc):
    with pytest.raises(ValueError, match=r"rpc\n.*should") as raised:
        chain_with(rpc)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("id", "first", "second"),
    [("eip155:1", "0x" + "ab" * 20, "0x" + "AB" * 20), (f"solana:{GENESIS[:32]}", GENESIS, GENESIS)],
)
def test_one_token_under_two_symbols_is_a_settings_error(id, first, second):
    tokens = {"USDC": {"address": first, "decimals": 6}, "USD": {"address": second, "decimals": 6}}
    with pytest.raises(ValueError, match="USDC and USD have one address"):
        Chain(**dict(chain_with("http://a", id)) | {"tokens": tokens})
