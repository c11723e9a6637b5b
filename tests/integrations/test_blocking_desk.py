"""The desk without `await`."""

import signal
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from uuid import uuid4

import pytest

from remit import BlockingDesk, ConfigError, Desk, RemitError


def send(amount, to="bob"):
    return {"amount": amount, "token": "USDC", "to": to}


def test_threads_that_race_for_one_key_pay_once(net, paid):
    with ThreadPoolExecutor(4) as pool:
        desk, key = BlockingDesk(net.desk()), uuid4().hex  # They also race to open it.
        runs = [*pool.map(lambda _: desk.request("send", send("1"), key=key), range(4))]
    desk.close()
    assert ({run.status for run in runs}, paid()) == ({"confirmed"}, 1)


async def test_callbacks_run_on_the_callers_thread_even_inside_an_event_loop(desk, paid, stranger):
    threads = []

    def confirm(verdict):
        threads.append(threading.current_thread())
        assert desk.holdings()  # The desk is not held up by the prompt.
        return verdict.approval("ann")

    def on_update(_):
        threads.append(threading.current_thread())

    run = desk.request("send", send("1", stranger), confirm=confirm, on_update=on_update)
    assert (run.approved_by, paid(stranger)) == ("ann", 1)
    assert len(threads) > 2 and set(threads) == {threading.current_thread()}


def test_iterators_and_context_managers_block_too(desk):
    run = desk.request("send", send("1"))
    with desk.settling():
        assert run.key in [each.key for each in desk.export()]
    assert run.key in [notice.key for notice in desk.notices(after=0, follow=False)]


def test_a_method_that_a_desk_gains_comes_with_it(net):
    class Wider(Desk):
        async def count(self):
            return len(self.wallet.chains)

    with BlockingDesk(Wider.from_config(net.config_path)) as desk:
        assert desk.count() == len(desk.wallet.chains) and not hasattr(desk, "recount")


def test_by_a_grant_it_pays_and_cannot_approve(grant, paid, stranger):
    with BlockingDesk.connect(*grant) as desk:
        assert (desk.grant, desk.request("send", send("1")).status, paid()) == ("agent", "confirmed", 1)
        run = desk.request("send", send("1", stranger))
        with pytest.raises(RemitError):
            desk.approve(run.request_id, by="me")
        assert desk.cancel(run.key, by="me").status == "cancelled"
    with pytest.raises(ConfigError, match="URL"):
        BlockingDesk.connect("nowhere", "token")


def test_ctrl_c_ends_the_call_and_its_key_pays_once(desk, net, paid):
    key = uuid4().hex

    def interrupt(run):
        if run.receipt:
            signal.raise_signal(signal.SIGINT)

    net.evm.pause_mining()
    with pytest.raises(KeyboardInterrupt):
        desk.request("send", send("1"), key=key, on_update=interrupt)
    assert desk.get(key).status == "pending"
    net.evm.resume_mining()
    assert (desk.request("send", send("1"), key=key).status, paid()) == ("confirmed", 1)


def test_closing_frees_a_thread_that_waits(net):
    desk, asked = BlockingDesk(net.desk()), threading.Event()

    async def for_ever(own):
        asked.set()
        async for _ in own.notices():
            pass

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(desk.perform, for_ever)
        asked.wait(60)
        desk.close()
        assert isinstance(waiting.exception(60), CancelledError)


async def test_it_refuses_to_block_the_loop_that_its_desk_is_open_on(net):
    async with net.desk() as desk:
        with pytest.raises(RuntimeError, match="event loop"):
            BlockingDesk(desk).pending()
