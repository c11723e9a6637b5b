"""What a caller does with a plan or a batch, and with one of its parts."""

from remit.actions import plan_intent
from remit.actions.batches import batch_intent
from tests.simulation import operations
from tests.simulation.operations import OWNER, asker, draw_confirm, draw_wait_s


async def run(scene, desk, call):
    bundle = call.payment
    if bundle.kind == "plan":
        intent = plan_intent(desk.wallet, bundle.written)
    else:
        rows = [
            {
                "to": r.to,
                "amount": str(r.amount),
                "token": r.symbol,
                "chain": r.chain.settings.name,
                "id": r.id,
            }
            for r in bundle.listed
        ]
        intent = batch_intent(desk.wallet, rows)
        call.options["rows"] = " ".join(f"{r.name[-2:]}:{r.amount}{'#' * bool(r.id)}" for r in bundle.listed)
        for row in bundle.listed:
            row.asked.add(row.amount)
    call.key = bundle.key
    return await asker(desk, call).run(
        intent, key=call.key, confirm=draw_confirm(scene, call), wait_s=draw_wait_s(scene)
    )


async def edit(scene, desk, call):
    """Sort a batch's file, perhaps change a row, and ask again."""
    call.name, batch, rng = "run", call.payment, scene.rng
    if batch.kind == "batch":
        row, others = rng.choice(batch.listed), [each for each in batch.parts if each not in batch.listed]
        match rng.choice(["sort", "add", "add", "drop", "amount", "id"]):
            case "add" if others:
                batch.listed.append(rng.choice(others))
            case "drop" if len(batch.listed) > 1:
                batch.listed.remove(row)
            case "amount":
                row.amount = row.amount % 3 + 2 if row.amount != 3 else row.amount + 1
            case "id":
                row.id = None if row.id else f"id-{row.name[-1]}-{rng.randrange(2)}"
        rng.shuffle(batch.listed)
    return await run(scene, desk, call)


async def deny_part(scene, desk, call):
    own = await desk.get(call.key)
    return await desk.deny((own and own.request_id) or "0123456789", by=OWNER)


async def grants_cancel(scene, desk, call):
    call.name, call.options["by_grant"] = "cancel", call.payment.granted
    return await asker(desk, call).cancel(call.payment.key, by=OWNER)


async def grants_retry(scene, desk, call):
    call.name, call.options["by_grant"] = "retry", call.payment.granted
    return await asker(desk, call).retry(call.payment.key, by=OWNER, wait_s=draw_wait_s(scene))


def on_a_part(operation):
    """The same call under the key of a part that has begun, and by preference of one that has not ended."""

    async def on_it(scene, desk, call):
        shown = scene.log.latest.get(call.payment)
        if begun := [step for step in (shown.steps if shown else ()) if step.key]:
            live = [step for step in begun if step.status in ("running", "approved", "pending")]
            step = scene.rng.choice(scene.rng.choice([begun, *[live or begun] * 4]))
            call.key, call.options["part"] = step.key, scene.part_for(to_of(step.kind, step.to))
        return await operation(scene, desk, call)

    on_it.__name__ = operation.__name__.removesuffix("_part")
    return on_it


def to_of(kind, recipient):
    return recipient if kind == "send" else kind


_ENDED = ("stopped", "cancelled", "failed", "expired")
_WEIGHTS = {
    run: {"otherwise": 4, "new": 80, "refused": 8, **dict.fromkeys(_ENDED, 8)},
    edit: {"otherwise": 6, "confirmed": 20, "stopped": 12},
    operations.approve: {"otherwise": 1, "waiting": 50},
    operations.deny: {"otherwise": 0.5, "waiting": 2, "approved": 4},
    operations.cancel: {"otherwise": 1, "pending": 3, "approved": 4},
    operations.retry: {"otherwise": 1, **dict.fromkeys(_ENDED, 20)},
    operations.resume: {"otherwise": 1, "pending": 12, "approved": 10},
    operations.settle: {"otherwise": 1, "pending": 12, "approved": 6},
    operations.resolve: {"otherwise": 0.2},
    operations.speed_up: {"otherwise": 0.2},
    grants_cancel: {"otherwise": 0.3, "pending": 1},
    grants_retry: {"otherwise": 0.5, **dict.fromkeys(_ENDED, 4)},
    on_a_part(operations.cancel): {"otherwise": 0.5, "pending": 3},
    on_a_part(operations.resolve): {"otherwise": 0.5, "pending": 5},
    on_a_part(operations.speed_up): {"otherwise": 0.2, "pending": 2},
    on_a_part(operations.resume): {"otherwise": 0.5, "pending": 2},
    on_a_part(operations.retry): {"otherwise": 0.5, "stopped": 2},
    on_a_part(deny_part): {"otherwise": 0.3, "pending": 2},
}
STOPS = [operations.cancel, operations.deny, edit, *map(on_a_part, (operations.cancel, deny_part))]


def draw(scene, bundle):
    status = scene.log.latest[bundle].status if bundle in scene.log.latest else "new"
    weights = [each.get(status, each["otherwise"]) for each in _WEIGHTS.values()]
    return scene.rng.choices(list(_WEIGHTS), weights)[0]


def follow_up(scene, bundle):
    return None
