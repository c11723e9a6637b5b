"""What a caller does at the public doors. Each is given the scene, a desk, and the Call that logs it."""

from remit.actions.granted import GrantDesk
from remit.protocol import RemitError
from remit.wallet import RefusalCode, Refused
from remit.wallet.grants import key_within
from tests.simulation.log import Yes

OWNER = "the owner"
TWIN_KEY = "twin"
GRANT = "agent"

OPERATIONS = {}
"""Each operation's weight by the status that its payment last showed, and under `otherwise`."""


def operation(otherwise, **by_status):
    def register(function):
        OPERATIONS[function] = by_status | {"otherwise": otherwise}
        return function

    return register


def draw(scene, payment):
    """Any operation can come in any state. Those that apply come more often."""
    shown = scene.log.latest.get(payment)
    status = shown.status if shown else "new"
    if status in ("reverted", "replaced", "cancelled") or (status == "expired" and shown.receipt):
        status = "unpaid"
    weights = [each.get(status, each["otherwise"]) for each in OPERATIONS.values()]
    [drawn] = scene.rng.choices(list(OPERATIONS), weights)
    is_lower_door = drawn in (commit, preview, hold)
    return run if (payment.granted or payment.kind == "pay") and is_lower_door else drawn


def draw_control(scene):
    """Now and then the owner of a seed with a grant stops things, and is quick to allow them again."""
    if scene.grant_per_day is None:
        return None
    for stop, allow in ((freeze, unfreeze), (revoke, grant)):
        calls = [call.name for call in scene.log.calls if call.name in (stop.__name__, allow.__name__)]
        if calls[-1:] == [stop.__name__] and scene.rng.random() < 0.5:
            return allow
    return scene.rng.choices([None, freeze, revoke, grant], [30, 2, 2, 1])[0]


async def freeze(scene, desk, call):
    call.payment = call.key = None
    await desk.wallet.control.freeze(by=OWNER)


async def unfreeze(scene, desk, call):
    call.payment = call.key = None
    await desk.wallet.control.unfreeze(by=OWNER)


async def revoke(scene, desk, call):
    call.payment = call.key = None
    await desk.wallet.control.revoke(GRANT, by=OWNER)


async def grant(scene, desk, call):
    """Make the grant, or give it a new token."""
    call.payment = call.key = None
    per_day = {scene.token.symbol: scene.grant_per_day} | ({"WETH": 1} if scene.has_rollup else {})
    await desk.wallet.control.add_grant(GRANT, by=OWNER, per_day=per_day)


def asker(desk, call):
    return GrantDesk(desk, GRANT) if call.payment.granted else desk


def follow_up(scene, payment):
    """An operation that tests something only in a state too brief for chance to find often, or None."""
    run, log = scene.log.latest.get(payment), scene.log
    if _kept_approval_is_spent(log, payment) and not log.calls_of(payment, "reuse_approval"):
        return reuse_approval
    swap_waits = payment.kind == "swap" and not payment.one_intent and run and run.status == "waiting"
    return raise_minimum if swap_waits and scene.rng.random() < 0.8 else None


@operation(4, new=60, failed=12, refused=8, expired=12)
async def run(scene, desk, call):
    call.key, bounds = call.payment.key, call.payment.draw_bounds(scene)
    intent = call.payment.intent(scene, **bounds)
    call.options |= bounds
    result = await asker(desk, call).run(
        intent, key=call.key, confirm=draw_confirm(scene, call), wait_s=draw_wait_s(scene)
    )
    if intent not in call.payment.intents:
        call.payment.intents.append(intent)
    return result


async def raise_minimum(scene, desk, call):
    """Ask for more than the quote that waits would guarantee, and say yes to whatever is shown."""

    async def yes(verdict):
        return _noted(scene, call, verdict)

    least = scene.log.latest[call.payment].verdict.plan.least_out * 1002 // 1000
    call.name, call.options["min_amount_out"] = "run", least
    if call.payment.granted:
        call.key = call.key.removeprefix(key_within(GRANT, ""))
    intent = call.payment.intent(scene, min_amount_out=least)
    return await asker(desk, call).run(intent, key=call.key, confirm=yes, wait_s=draw_wait_s(scene))


@operation(2, new=4)
async def run_rival(scene, desk, call):
    """Ask for something else under the payment's key."""
    call.name, call.payment = "run", call.payment.rival
    return await run(scene, desk, call)


@operation(2)
async def run_under_second_key(scene, desk, call):
    payment, call.name = call.payment, "run"
    if not (payment.one_intent or payment.intents):
        return await run(scene, desk, call)
    intent = scene.rng.choice(payment.intents) if payment.intents else payment.intent(scene)
    key = scene.rng.choice([f"second-{payment.name[-1]}", None])
    call.key, call.options["key"] = key or intent.id, key
    return await asker(desk, call).run(
        intent, key=key, confirm=draw_confirm(scene, call), wait_s=draw_wait_s(scene)
    )


@operation(1, new=10, expired=4, refused=2)
async def commit(scene, desk, call):
    """Go through the lower door, perhaps with an approval that was given long ago."""
    payment = call.payment
    delivery = await desk.client.submit(payment.intent(scene))
    if payment.needs_person and payment.approval is None and scene.rng.random() < 0.7:
        await _keep_approval(scene, desk, call, delivery)
    call.options["approval"] = payment.approval and "kept"
    return await desk.wallet.commit(delivery, key=call.key, approval=payment.approval)


@operation(0.2, new=2)
async def preview(scene, desk, call):
    await _keep_approval(scene, desk, call, await desk.client.submit(call.payment.intent(scene)))


@operation(0.2, new=2)
async def hold(scene, desk, call):
    await desk.wallet.hold(await desk.client.submit(call.payment.intent(scene)), key=call.key)


@operation(0, pending=2, confirmed=4)
async def reuse_approval(scene, desk, call):
    """Offer an Approval that has allowed one signing for a second payment just like the first."""
    payment = call.payment
    if not _kept_approval_is_spent(scene.log, payment):
        call.name = "get"
        return await get(scene, desk, call)
    delivery = await desk.client.submit(payment.new_intent(scene, user=desk.wallet.accounts[0].user))
    call.key = TWIN_KEY
    return await desk.wallet.commit(delivery, key=call.key, approval=payment.approval)


@operation(1, waiting=30, expired=3)
async def approve(scene, desk, call):
    request_id, seen = _request(scene, call)
    scene.log.yeses.append(yes := Yes(call.payment, request_id, seen and seen.bounds, call.start, True, seen))
    try:
        return await desk.approve(request_id, by=OWNER, wait_s=draw_wait_s(scene))
    except RemitError as error:
        if error.code in ("not_found", "already_decided"):
            scene.log.yeses.remove(yes)
        raise


@operation(1, waiting=6, approved=6)
async def deny(scene, desk, call):
    return await desk.deny(_request(scene, call)[0], by=OWNER)


@operation(1, pending=9, waiting=3, approved=5)
async def cancel(scene, desk, call):
    return await desk.cancel(call.key, by=OWNER)


@operation(0.5, pending=5)
async def speed_up(scene, desk, call):
    return await desk.speed_up(call.key)


@operation(1, pending=8)
async def resolve(scene, desk, call):
    """The person may miss a payment that was made, but never invents one."""
    paid = any(map(scene.is_done, scene.log.actions(call.options.get("part", call.payment))))
    call.options["happened"] = happened = paid and scene.rng.random() < 0.7
    return await desk.resolve(call.key, happened=happened, by=OWNER)


@operation(1, unpaid=25, pending=2, refused=2)
async def retry(scene, desk, call):
    return await desk.retry(call.key, by=OWNER, confirm=draw_confirm(scene, call), wait_s=draw_wait_s(scene))


@operation(2, pending=7, approved=8)
async def resume(scene, desk, call):
    return await desk.resume(call.key, wait_s=draw_wait_s(scene))


@operation(0.3, pending=2)
async def wait(scene, desk, call):
    receipt = await desk.wallet.receipt(call.key)
    return receipt and await desk.wallet.wait(receipt, timeout_s=draw_wait_s(scene))


@operation(1, pending=5, approved=6, unpaid=3)
async def settle(scene, desk, call):
    call.payment = call.key = None
    return await desk.settle()


@operation(0.5)
async def get(scene, desk, call):
    return await desk.get(call.key)


@operation(0.5)
async def history(scene, desk, call):
    call.payment = call.key = None
    return await desk.history()


STOPS = [cancel, deny, resolve]


def _kept_approval_is_spent(log, payment):
    spent = any(s.call.options.get("approval") and s.call.payment is payment for s in log.actions(payment))
    return spent and sum(yes.payment is payment for yes in log.yeses) == 1


def draw_wait_s(scene):
    return scene.rng.choice([0, 0, 0.2])


def draw_confirm(scene, call):
    async def yes(verdict):
        if scene.rng.random() < 0.1:
            scene.clock.leap(90)  # The quote expires as the person reads.
        return _noted(scene, call, verdict)

    async def no(verdict):
        raise Refused(RefusalCode.DENIED, "the owner said no")

    [confirm] = scene.rng.choices([None, "later", yes, no], [10, 2, 8, 0.5])
    call.options["confirm"] = getattr(confirm, "__name__", confirm)
    return confirm


async def _keep_approval(scene, desk, call, delivery):
    call.payment.approval = _noted(scene, call, await desk.wallet.check(delivery, key=call.key))


def _noted(scene, call, verdict):
    """The person's approval of a preview."""
    approval = verdict.approval(OWNER)
    payment = scene.payment_of(verdict.order.amount) if verdict.order else call.payment
    scene.log.yeses.append(Yes(payment, object(), approval.bounds, scene.clock.stamp(), False, verdict))
    return approval


def _request(scene, call):
    """The id and the preview of the last request that the person was shown, however long ago."""
    for shown in reversed(scene.log.shown):
        if shown.payment is call.payment and shown.status == "waiting":
            return shown.run.request_id, shown.run.verdict
    return "0123456789", None
