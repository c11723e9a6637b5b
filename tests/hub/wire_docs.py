"""Generates docs/protocol/: the JSON Schemas and the signed vectors. Run `python -m tests.hub.wire_docs`."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from remit.protocol import (
    Acceptance,
    BridgeIntent,
    Failure,
    Identity,
    Intent,
    Outcome,
    Quote,
    ReasoningIntent,
    Response,
    SwapIntent,
    TextIntent,
    TransferIntent,
)
from remit.protocol.frames import FromHub, Pass, Registration, ToHub
from remit.protocol.signing import _decode, _digest, _encode
from remit.protocol.updates import Update
from remit.sdk import Job

FOLDER = Path(__file__).parents[2] / "docs" / "protocol"
SHAPES = {
    "intent": TextIntent | SwapIntent | TransferIntent | BridgeIntent | ReasoningIntent | Intent,
    "quote": Quote,
    "acceptance": Acceptance,
    "response": Response,
    "failure": Failure,
    "outcome": Outcome,
    "update": Update,
    "registration": Registration,
    "pass": Pass,
    "toHub": list[ToHub],
    "fromHub": list[FromHub],
}
NOW = 1_800_000_000


def schemas():
    roots, shared = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(s)) for name, s in SHAPES.items()]
    )
    definitions = {name: schema for (name, _), schema in roots.items()} | shared["$defs"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "$defs": definitions}


def vectors():
    """One whole deal. Ed25519 signs the same bytes the same way each time."""
    client, agent = Identity(bytes([1] * 32)), Identity(bytes([2] * 32))
    ids = {
        "intent_id": "00000000-0000-4000-8000-000000000001",
        "quote_id": "00000000-0000-4000-8000-000000000002",
    }
    metadata = {"timestamp": NOW, "priority": "medium", "maxFee": "1"}
    intent = client.sign(
        TextIntent(
            id=ids["intent_id"], capabilities=["TEXT"], data={"rawIntent": "Grüß dich"}, metadata=metadata
        )
    )
    terms = {"agent_id": agent.public_key, "agent_fee": "0.1", "dev_fee": "0.02", "expires_at": NOW + 60}
    quote = agent.sign(Quote(id=ids["quote_id"], intent_id=ids["intent_id"], **terms), answers=intent.digest)
    choice = Acceptance(**ids, agent_id=agent.public_key, timestamp=NOW + 1, context={"history": ["Hallo"]})
    acceptance = client.sign(choice, answers=quote.digest)
    response = agent.sign(
        Job(intent.message, quote.message, "", "").text("Servus"), answers=acceptance.digest
    )
    marked = {"id": ids["intent_id"], "metadata": metadata}
    route = {
        "sourceChain": "eip155:1",
        "destinationChain": "eip155:8453",
        "token": "native",
        "amount": "1000",
    }
    user = {"address": "0x" + "11" * 20, "chain": "eip155:1"}
    bridge = BridgeIntent(capabilities=["remit:BRIDGE"], data=route, user=user, **marked)
    words = ReasoningIntent(capabilities=["remit:REASONING"], data={"rawIntent": "pay bob 5 USDC"}, **marked)
    profile = {"name": "echo", "capabilities": ["TEXT"]}
    valid = [
        agent.sign(Registration(hub="hub.example.com", nonce="from-the-challenge", agent=profile)),
        *(intent, quote, acceptance, response),
        agent.sign(Failure(**ids, code="handler_error", message="No luck"), answers=acceptance.digest),
        client.sign(Outcome(**ids, status="committed"), answers=acceptance.digest),
        client.sign(Pass(hub="hub.example.com", expires_at=NOW + 300)),
        *(client.sign(bridge), client.sign(words)),
    ]
    header, payload, signature = quote.token.split(".")
    invalid = {
        "it is altered": f"{header}.{_encode(_decode(payload).replace(b'0.02', b'0.01'))}.{signature}",
        "it is not signed": f"{_encode(_decode(header).replace(b'EdDSA', b'none'))}.{payload}.",
        "the signature's spare bits are set": quote.token[:-1] + chr(ord(signature[-1]) + 1),
        "its kind is intent": intent.token,
    }
    return {
        "keys": {
            name: {"seedHex": key.seed.hex(), "id": key.public_key}
            for name, key in (("client", client), ("agent", agent))
        },
        "valid": [spelt_out(signed.token) for signed in valid],
        "invalidQuotes": [{"why": why, "token": token} for why, token in invalid.items()],
    }


def spelt_out(token):
    header, payload = (json.loads(_decode(part)) for part in token.split(".")[:2])
    return {"header": header, "payload": payload, "token": token, "digest": _digest(token)}


FILES = {"schemas.json": schemas, "vectors.json": vectors}

if __name__ == "__main__":
    for name, make in FILES.items():
        (FOLDER / name).write_text(json.dumps(make(), indent=2) + "\n")
