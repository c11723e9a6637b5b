"""What a person sees of the agents: their records beside their quotes, and their progress."""

from remit import Intent
from tests.hub.support import agent_for
from tests.sdk.crowd import crowd


async def test_a_swap_completes_though_five_identities_bid_best_and_fail(owner, desk):
    async with crowd(owner.settings["hub"], 5, "fail", amount_out=10**24):
        runs = [await owner.swap(desk) for _ in range(2)]
    assert [run.status for run in runs] == ["confirmed"] * 2
    assert {bid.record for bid in runs[0].bids} == {"new to you"}
    assert [(bid.state, bid.record, bid.proven) for bid in runs[1].bids[:6]] == [
        *[("failed", "1 recent fault", False)] * 5,
        ("delivered", "served you once", True),
    ]
    assert any(step.text.endswith("(served you once)") for step in runs[1].timeline)


async def test_progress_reaches_the_timeline_as_one_line_of_text(owner, desk):
    async def work(job):
        job.progress("half\n\x1b[2Jway")
        job.partial("Dear ")
        return job.text("Dear Bob")

    async with agent_for("clerk", "0", work, ["WRITE"]).connected(owner.settings["hub"]):
        run = await desk.run(Intent.custom("WRITE", {}))
    assert [step.text for step in run.timeline if step.kind in ("progress", "partial")] == [
        "clerk says: half\\n\\x1b[2Jway",
        "clerk writes: Dear ",
    ]


async def test_what_a_caller_does_to_a_run_changes_neither_the_payment_nor_its_record(owner, desk):
    def redact(run):
        run.intent["data"].clear()
        (run.response or {}).get("tx", {}).clear()

    await owner.send(desk, key="k", on_update=redact)
    stored = await (await owner.desk()).get("k")
    assert (stored.status, owner.usdc(owner.friend)) == ("confirmed", 5)
    assert stored.intent["data"] and stored.response["tx"]
