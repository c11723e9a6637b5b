"""A chat's payment that waits in the wallet: approved there, or withdrawn by an erasure."""

from remit import ToolCall
from remit.chat import ActionWaits, CarriedOn, Limits
from tests.chat.kit import statuses, until
from tests.payments.kit import new_address


def send_to_a_stranger():
    return ToolCall("send", {"amount": "5", "token": "USDC", "to": new_address()})


async def test_an_approval_in_the_wallet_carries_the_chat_on(owner):
    notices, desk = [], await owner.desk()
    setup = {"on_notice": notices.append, "limits": Limits(poll_s=0.05)}
    swarm = await owner.chat(send_to_a_stranger(), setup=setup)
    assert (await swarm.session("ann").complete("Pay.")).status == "needs_approval"
    nonce, (run,) = owner.nonce(), await desk.pending()
    await desk.wallet.approve(run.request_id, by="owner")  # It only decides, and signs nothing.
    await until(lambda: len(notices) > 1)
    assert [type(each) for each in notices] == [ActionWaits, CarriedOn]
    assert (statuses(notices[1].turn), owner.nonce()) == (["done"], nonce + 1)


async def test_an_erasure_withdraws_the_payment(owner):
    swarm, desk = await owner.chat(send_to_a_stranger()), await owner.desk()
    await swarm.session("ann").complete("Pay.")
    (run,) = await desk.pending()
    assert await swarm.erase("ann") == []
    assert (await desk.pending(), (await desk.get(run.key)).status) == ([], "cancelled")
