"""Notices on their way to real sockets."""

import asyncio
import email
import email.policy
import json
import logging
import time
from email.utils import formatdate

import pytest
from aiosmtpd.smtp import SMTP
from standardwebhooks import Webhook, WebhookVerificationError
from typer.testing import CliRunner

from remit import ConfigError
from remit.apps.cli import app
from remit.apps.doctor import examine
from remit.wallet import Channel, Notice
from remit.wallet.config import read_config
from remit.wallet.notices import channels, courier, outbox, wording
from tests.notices.conftest import FRIEND, SECRET, STRANGER, kept, send
from tests.support.servers import free_port

MEMO = '@all <!channel> <b>x</b> *y* [z](https://a.example) /start #t "q" 10.0.0.1'


async def put(desk, *keys, type="payment.failed", grant=None, at=None):
    notices = [Notice(type=type, at=at or time.time(), key=key, grant=grant) for key in keys]
    await desk.wallet.books.write(lambda tx: [outbox.add(tx, notice) for notice in notices])


def keys(requests):
    return [json.loads(each.body)["data"]["key"] for each in requests]


async def test_a_short_lived_desk_sends_a_webhook_that_the_standards_library_verifies(desk_with, receiver):
    async with desk_with(ops=receiver.webhook()) as desk:
        await send(desk, "1", STRANGER, "rent", memo=f"{MEMO} é")
        (notice,) = await kept(desk)
        assert receiver.requests == []
    (got,) = receiver.requests
    payload = Webhook(SECRET).verify(got.body, dict(got.headers))
    assert (payload["type"], got.headers["webhook-id"]) == ("payment.waiting", notice.id)
    assert Notice(**payload["data"]) == notice and notice.memo == f"{MEMO} é"
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(got.body.replace(b"1 USDC", b"9 USDC"), dict(got.headers))


async def test_a_channel_that_hangs_holds_up_no_payment_and_no_other_channel(
    desk_with, receiver, monkeypatch
):
    monkeypatch.setattr(courier, "_POLL_S", 0.02)
    monkeypatch.setattr(courier, "LAST_TRY_S", 0.05)
    receiver.answers["/slow"] = asyncio.Event().wait
    async with desk_with(slow=receiver.webhook("/slow"), quick=receiver.webhook()) as desk, desk.settling():
        await send(desk, "11", FRIEND, "big")
        await receiver.first_at("/slow")
        assert (await send(desk, "1", FRIEND, "small")).status == "confirmed"
        while keys(receiver.at("/hook")) != ["big", "small"]:
            await asyncio.sleep(0.01)


async def test_a_failure_is_tried_again_later_and_later_under_the_same_id(desk_with, receiver, clock):
    receiver.answer("/hook", 500)
    async with desk_with(ops=(channel := receiver.webhook())) as desk:
        await put(desk, "a")
        for pause_s, tries in [(0, 1), (0, 1), (5, 2), (5, 2), (10, 3)]:
            clock.ahead_s += pause_s
            await desk.wallet.courier.deliver()
            assert len(receiver.requests) == tries
        assert "HTTP status 500" in (await desk.wallet.courier.diagnose("ops", channel))[0]
    receiver.answers.clear()
    async with desk_with(ops=channel) as restarted:
        for _ in range(2):
            clock.ahead_s += 900
            await restarted.wallet.courier.deliver()
        assert await restarted.wallet.courier.diagnose("ops", channel) == []
    assert [each.headers["webhook-id"] for each in receiver.requests] == [
        receiver.requests[0].headers["webhook-id"]
    ] * 4


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_pauses_the_channel_and_a_notice_is_given_up_in_the_end(
    desk_with, receiver, clock, as_date
):
    wait = formatdate(clock.time() + 600, usegmt=True) if as_date else "600"
    receiver.answer("/hook", 429, **{"Retry-After": wait})
    async with desk_with(ops=receiver.webhook()) as desk:
        await put(desk, "a", "b")
        for clock.ahead_s, tried in [(0, ["a"]), (500, ["a"]), (601, ["a", "b"]), (4 * 86400, ["a", "b"])]:
            await desk.wallet.courier.deliver()
            assert keys(receiver.requests) == tried


async def test_a_try_that_is_cut_short_is_taken_up_by_another_process(desk_with, receiver, clock):
    receiver.answers["/hook"] = asyncio.Event().wait
    async with desk_with(ops=receiver.webhook()) as first, desk_with(ops=receiver.webhook()) as second:
        await put(first, "a")
        async with first.wallet.courier.delivering():
            await receiver.first_at("/hook")
        receiver.answers.clear()
        for clock.ahead_s, tried in [(0, ["a"]), (31, ["a", "a"])]:
            await second.wallet.courier.deliver()
            assert keys(receiver.requests) == tried


async def test_two_processes_deliver_each_notice_once(desk_with, receiver, store):
    settings = {"store": store, "ops": receiver.webhook()}
    async with desk_with(**settings) as first, desk_with(**settings) as second:
        await asyncio.gather(put(first, *"abcde"), put(second, *"fghij"))
        await asyncio.gather(first.wallet.courier.deliver(), second.wallet.courier.deliver())
    assert sorted(keys(receiver.requests)) == [*"abcdefghij"]


async def test_a_new_channel_gets_only_new_notices_of_its_types(desk_with, receiver):
    async with desk_with() as desk:
        await put(desk, "old")
    async with desk_with(ops=receiver.webhook(events=["payment.failed"])) as desk:
        await put(desk, "paid", type="payment.confirmed")
        await put(desk, "new")
        await desk.wallet.courier.deliver()
    assert keys(receiver.requests) == ["new"]


async def test_a_flood_is_capped_for_its_own_grant_type_and_hour(desk_with, receiver):
    async with desk_with(ops=receiver.webhook(per_hour=2)) as desk:
        await put(desk, *["spam"] * 300, grant="bot", at=(now := time.time()))
        await put(desk, "waits", grant="bot", type="payment.waiting", at=now)
        await put(desk, "mine", at=now)
        await put(desk, "later", grant="bot", at=now + 3600)
        await desk.wallet.courier.deliver()
    assert keys(receiver.requests) == ["spam", "spam", None, "waits", "mine", "later"]
    muted = Notice(**json.loads(receiver.requests[2].body)["data"])
    assert (muted.type, muted.muted) == ("channel.muted", "payment.failed")
    assert "from the grant bot" in wording.body(muted)


async def test_a_webhook_follows_no_redirect_and_waits_only_so_long(receiver, monkeypatch):
    receiver.answer("/moved", 307, Location="/hook")
    assert await courier.send_test(receiver.webhook("/moved")) == "it answered with HTTP status 307"
    monkeypatch.setattr(channels, "SEND_TIMEOUT_S", 0.05)
    receiver.answers["/slow"] = asyncio.Event().wait
    assert await courier.send_test(receiver.webhook("/slow")) == "no answer came within 0.05 s"
    assert receiver.at("/hook") == []


async def test_a_person_gets_plain_words_by_ntfy_and_by_mail(desk_with, receiver):
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    mailbox, loop = Mailbox(), asyncio.get_running_loop()
    async with await loop.create_server(lambda: SMTP(mailbox, hostname="mail"), "127.0.0.1", 0) as smtp:
        port = smtp.sockets[0].getsockname()[1]
        mail = Channel(apprise=f"mailto://127.0.0.1:{port}?from=remit@example.com&to=me@example.com")
        phone = Channel(apprise=f"ntfy://{receiver.host}/wallet?mode=private")
        async with desk_with(mail=mail, phone=phone) as desk:
            await send(desk, "1", FRIEND, "not told, since it is simply paid")
            await send(desk, "1.5", STRANGER, "<@U1>", memo=MEMO)
    (pushed,), (mailed,) = receiver.requests, mailbox
    ntfy = json.loads(pushed.body)
    assert (ntfy["topic"], ntfy["title"]) == ("wallet", "Remit: A payment waits for your approval")
    assert not {"X-Markdown", "X-Actions", "X-Click", "X-Icon"} & set(pushed.headers)
    assert ntfy["message"].startswith(
        f"Send 1.5 USDC to {STRANGER} on evm\nStatus: waiting (recipient not listed)"
    )
    assert 'Their memo, which proves nothing: "\uff20all' in ntfy["message"]
    assert not [each for each in (*"@<>*[]/#", '"q"', "a.example", "10.0.0.1") if each in ntfy["message"]]
    assert (mailed.get_content_type(), mailed["Subject"]) == ("text/plain", ntfy["title"])
    assert mailed.get_content().splitlines() == ntfy["message"].splitlines()


async def test_a_failure_shows_no_url_in_its_message_or_a_log(receiver, caplog):
    caplog.set_level(logging.DEBUG, "apprise")
    receiver.answer("/", 403)
    for channel in (
        Channel(webhook=f"http://127.0.0.1:{free_port()}/hunter2", secret=SECRET),
        Channel(apprise=f"ntfy://{receiver.host}/hunter2?mode=private"),
        Channel(apprise="hunter2://hunter2"),
    ):
        problem = await courier.send_test(channel)
        assert problem and "hunter2" not in problem + repr(channel) + caplog.text


@pytest.mark.parametrize(
    ("table", "mistake"),
    [
        ("", "notify.ops: takes either `webhook` or `apprise`"),
        ('webhook = "http://127.0.0.1/hunter2"', "takes a `secret`"),
        (f'webhook = "hunter2"\nsecret = "{SECRET}"', "notify.ops.webhook: should be an https"),
        ('webhook = "http://127.0.0.1"\nsecret = "whsec_hunter2"', "notify.ops.secret: should be whsec_"),
        ('aprise = "hunter2"', "did you mean apprise?"),
        ('apprise = "hunter2"\nevents = ["waiting"]', "payment.waiting"),
    ],
)
def test_a_mistake_in_the_settings_is_named_and_not_quoted(tmp_path, table, mistake):
    (path := tmp_path / "remit.toml").write_text(f"[notify.ops]\n{table}\n")
    with pytest.raises(ConfigError) as raised:
        read_config(path)
    assert mistake in raised.value.message and "hunter2" not in raised.value.message


def test_the_doctor_checks_channels_and_the_command_tests_them(net, tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("REMIT_NOTIFY__OPS__SECRET", SECRET)
    (path := tmp_path / "remit.toml").write_text(
        f'hub = "{net.hub_url}"\n[notify.phone]\napprise = "nfty://topic"\n'
        f'[notify.ops]\nwebhook = "http://127.0.0.1:{free_port()}"\n'
    )
    findings = asyncio.run(examine(path))
    assert findings["notify.ops"] == [] and "a form that Apprise knows" in findings["notify.phone"][0]
    done = CliRunner().invoke(app, ["notify", "ops", "--home", str(tmp_path), "--json"])
    (result,) = json.loads(done.stdout)
    assert (done.exit_code, result["name"], "could not be reached" in result["problem"]) == (1, "ops", True)
