"""Signed deliveries made without a hub, for tests of the wallet."""

import time
from uuid import uuid4

from remit.protocol import Acceptance, BaseResponse, Delivery, Identity, Quote
from remit.protocol.delivery import response_type

CLIENT, AGENT = Identity(b"c" * 32), Identity(b"a" * 32)


def respond(intent, *, amount_out=None, ttl_s=600, agent=AGENT, **fields):
    """An unsigned response with a fresh quote. `fields` are `tx=` or `content=`, and `metadata=`."""
    quote = Quote(
        id=str(uuid4()),
        intent_id=intent.id,
        agent_id=agent.public_key,
        agent_fee="0.1",
        dev_fee="0",
        amount_out=amount_out,
        expires_at=time.time() + ttl_s,
    )
    base = {"intentId": intent.id, "agentId": agent.public_key, "quoteId": quote.id, "quote": quote}
    return BaseResponse.from_dict(base | {"type": response_type(intent)} | fields)


def deliver(intent, *, agent=AGENT, **options):
    """The same, with every signature that a real round gives it."""
    response = respond(intent, agent=agent, **options)
    signed = CLIENT.sign(intent)
    quote = agent.sign(response.quote, answers=signed.digest)
    choice = Acceptance(
        intent_id=intent.id, quote_id=response.quote_id, agent_id=agent.public_key, timestamp=time.time()
    )
    acceptance = CLIENT.sign(choice, answers=quote.digest)
    return Delivery(signed, quote, acceptance, agent.sign(response, answers=acceptance.digest))
