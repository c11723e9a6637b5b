import base64
import copy
import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit import (
    Delivery,
    EthTxResponse,
    Identity,
    Intent,
    ProtocolError,
    Quote,
    SolTxResponse,
    SwapIntent,
    TextIntent,
    TextResponse,
    TransferIntent,
    User,
    format_amount,
    parse_amount,
    parse_intent,
    parse_quote,
    parse_response,
)
from remit.protocol import verify
from tests.support.deals import AGENT, CLIENT, deliver

INTENT_ID, QUOTE_ID = "0b9d6f0e-3c55-4c3e-9a4b-1f0f4f6f2a11", "7c1e2d3a-8b4f-4a6d-9e0c-5a5b6c7d8e9f"
ROUTER = "0x7a250d5630B4cF539739dF2C5dAcb4c659F2488D"
KEY = AGENT.public_key
QUOTE = {"intentId": INTENT_ID, "agentFee": "0.10", "devFee": "0.02", "metadata": {"estimatedTime": 5}}
BASE = {"intentId": INTENT_ID, "agentId": KEY, "quoteId": QUOTE_ID, "quote": QUOTE}
TEXT = BASE | {"type": "text", "content": "héllo ☕", "metadata": {"model": "small", "tokens": 10}}
ETH = BASE | {
    "type": "eth_tx",
    "tx": {"to": ROUTER, "data": "0x38ed1739", "value": "0", "gasLimit": "300000"},
    "metadata": {"chainId": 1, "estimatedGas": "250000"},
}
INSTRUCTION = {
    "programId": "1" * 32,
    "keys": [{"pubkey": KEY, "isSigner": True, "isWritable": False}],
    "data": "AQID",
}
SOL = BASE | {
    "type": "sol_tx",
    "tx": {"instructions": [INSTRUCTION]},
    "metadata": {"cluster": "mainnet", "estimatedFee": 0.000005},
}
USER = User(address=ROUTER, chain="eip155:1")
SWAP = SwapIntent.of("native", ROUTER, 10**30, user=USER).to_dict()


def altered(message, path, value):
    message = inner = copy.deepcopy(message)
    *parents, last = [
        int(part) if part.isdigit() else part for part in path.replace("[", ".").replace("]", "").split(".")
    ]
    for part in parents:
        inner = inner[part]
    inner[last] = value
    return json.dumps(message)


@pytest.mark.parametrize(
    ("message", "kind"), [(TEXT, TextResponse), (ETH, EthTxResponse), (SOL, SolTxResponse)]
)
def test_a_response_is_written_back_as_it_came(message, kind):
    bare = {key: value for key, value in message.items() if key != "metadata"}
    newer = message | {
        "fromTheFuture": {"x": None, "y": 1.5},
        "nothing": None,
        "quote": QUOTE | {"route": [1]},
    }
    for each in (message, bare, newer):
        response = parse_response(json.dumps(each).encode())
        assert type(response) is kind
        assert json.loads(response.to_json()) == each


@pytest.mark.parametrize(
    ("message", "field", "value"),
    [
        (TEXT, "intentId", "quote-uuid"),
        (TEXT, "quoteId", QUOTE_ID + "\n"),
        (TEXT, "agentId", "0OIl"),
        (TEXT, "agentId", KEY[:-3]),
        (TEXT, "type", "btc_tx"),
        (TEXT, "type", ["text"]),
        (TEXT, "content", 5),
        (TEXT, "metadata.tokens", "10"),
        (TEXT, "quote.intentId", QUOTE_ID),
        (TEXT, "quote.id", INTENT_ID),
        (TEXT, "quote.agentId", CLIENT.public_key),
        (TEXT, "quote.agentFee", "-0.1"),
        (TEXT, "quote.agentFee", "NaN"),
        (TEXT, "quote.agentFee", True),
        (TEXT, "quote.devFee", 1e300),
        (TEXT, "quote.amountOut", 1.0),
        (TEXT, "quote.expiresAt", 1_800_000_000_000),
        (ETH, "tx.to", "0xUniswapRouterAddress"),
        (ETH, "tx.to", ROUTER.replace("B4", "b4")),
        (ETH, "tx.data", "0x123"),
        (ETH, "tx.value", "-1"),
        (ETH, "tx.value", str(2**256)),
        (ETH, "tx.gasLimit", "٣"),
        (SOL, "tx.instructions[0].programId", "JupiterSwapProgramId"),
        (SOL, "tx.instructions[0].keys[0].pubkey", "userWallet"),
        (SOL, "tx.instructions[0].keys[0].isSigner", "yes"),
        (SOL, "tx.instructions[0].data", "AQI"),
        (SOL, "metadata.cluster", "testnet"),
        (SOL, "metadata.estimatedFee", "0.1"),
        (SWAP, "user.address", KEY),
        (SWAP, "user.chain", "ethereum"),
        (SWAP, "capabilities", ["SWAP", "TEXT"]),
        (SWAP, "data.amount", 2.5),
        (SWAP, "data.amount", "0"),
        (SWAP, "data.outputToken", "WETH"),
        (SWAP, "data.outputToken", "native"),
        (SWAP, "data.slippage", 100),
        (SWAP, "metadata.priority", "urgent"),
    ],
)
def test_a_bad_field_is_named(message, field, value):
    with pytest.raises(ProtocolError) as caught:
        (parse_intent if message is SWAP else parse_response)(altered(message, field, value))
    assert caught.value.field == field
    assert str(caught.value).startswith(field)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ("[]", "should be an object"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        ('{"a": NaN}', "NaN"),
        ('{"a": 1e999}', "too large"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"agentFee": "1", "agentFee": "2"}', "twice"),
        ("[" * 33 + "]" * 33, "nested"),
        ("[" * 100_000, "nested"),
        (" " * 300_000, "larger"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_text_that_is_no_message_is_refused(text, cause):
    for parse in (parse_intent, parse_quote, parse_response):
        with pytest.raises(ProtocolError, match=cause):
            parse(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_like_clean_ones(encoding):
    text = json.dumps(TEXT, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert parse_response(text.encode(encoding)) == parse_response(json.dumps(TEXT))


def test_numbers_are_read_exactly_and_written_in_one_form():
    quote = parse_quote(
        f'{{"intentId": "{INTENT_ID}", "agentFee": 0.1000000000000000000000000000001, "devFee": 2e-1}}'
    )
    assert quote.total_fee == Decimal("0.3000000000000000000000000000001")
    assert quote.to_dict()["devFee"] == "0.2"
    assert parse_response(altered(ETH, "tx.value", "0xff")).to_dict()["tx"]["value"] == "255"
    assert SWAP["data"] == {
        "inputToken": "native",
        "outputToken": ROUTER,
        "amount": str(10**30),
        "slippage": 0.5,
    }


def test_intents_come_back_as_their_own_class():
    intents = [
        TextIntent.of("hi", history=["earlier"], priority="high"),
        TransferIntent.of("native", 1, KEY, user=User(address=KEY, chain="solana:devnet")),
        Intent.custom("weather", {"city": "Oslo", "days": None}, max_fee="0.5"),
    ]
    assert [parse_intent(intent.to_json()) for intent in intents] == intents


def test_constructors_explain_themselves_too():
    with pytest.raises(ProtocolError, match="must not be negative"):
        Quote(intent_id=INTENT_ID, agent_fee="-1", dev_fee="0")
    with pytest.raises(ProtocolError, match="user"):
        SwapIntent.of("native", ROUTER, 1)
    with pytest.raises(TypeError, match="min_out"):
        SwapIntent.of("native", ROUTER, 1, user=USER, min_out=5)


@pytest.mark.parametrize(
    ("text", "units"), [("2.5", 2_500_000), (" .5 ", 500_000), ("1.000000000", 10**6), (3, 3 * 10**6)]
)
def test_amounts_are_exact(text, units):
    assert parse_amount(text, decimals=6) == units


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.0000001", "6 decimals"),
        (2.5, "float"),
        ("1,000", "comma"),
        ("-1", "negative"),
        ("1e3", "not a number"),
        (".", "not a number"),
        ("9" * 75, "larger"),
    ],
)
def test_amounts_are_never_guessed(text, cause):
    with pytest.raises(ProtocolError, match=cause):
        parse_amount(text, decimals=6)


@given(st.integers(0, 2**256 - 1), st.integers(0, 77))
def test_an_amount_survives_being_shown(units, decimals):
    assert parse_amount(format_amount(units, decimals), decimals) == units


@given(st.data())
def test_any_altered_character_voids_a_signature(data):
    token = CLIENT.sign(parse_quote(json.dumps(QUOTE))).token
    at = data.draw(st.one_of(st.integers(0, len(token) - 1), st.just(len(token) - 1)))
    other = data.draw(st.sampled_from("ABRgh0_-.é").filter(lambda c: c != token[at]))
    assert verify(token, Quote).signer == CLIENT.public_key
    with pytest.raises(ProtocolError):
        verify(token[:at] + other + token[at + 1 :], Quote)


def test_a_signature_is_for_one_kind_of_message():
    token = CLIENT.sign(TextIntent.of("hi")).token
    assert json.loads(base64.urlsafe_b64decode(token.split(".")[0] + "=="))["alg"] == "EdDSA"
    with pytest.raises(ProtocolError, match="kind"):
        verify(token, Quote)


def test_a_delivery_serialises_and_its_parts_cannot_be_swapped():
    intent = TextIntent.of("hi")
    first, second = deliver(intent, content="one"), deliver(intent, content="two", agent=Identity.generate())
    assert Delivery.from_json(first.to_json()) == first
    for part in ("quote", "acceptance", "response"):
        mixed = json.loads(first.to_json()) | {part: json.loads(second.to_json())[part]}
        with pytest.raises(ProtocolError) as caught:
            Delivery.from_json(json.dumps(mixed))
        assert caught.value.code == "not_bound"


def test_an_identity_never_shows_its_seed():
    assert CLIENT.seed.hex() not in repr(CLIENT)
    assert Identity(CLIENT.seed).public_key == CLIENT.public_key
