"""What a person is told about a request: which field is wrong, whose address is whose, and what is down."""

import socket

import pytest

from remit import Client, RemitError
from remit.actions import ask_intent
from remit.apps.dev import console_thief
from remit.devnet import Playground
from remit.protocol import ProtocolError

SWAP = {"amount": "50", "sell": "USDC", "buy": "WETH"}
SEND = {"amount": "1", "token": "USDC", "to": "0x" + "11" * 20}


@pytest.fixture(scope="module")
def devnet(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("wording")) as playground:
        yield playground


@pytest.fixture
async def desk(devnet):
    async with devnet.desk() as desk:
        yield desk


async def test_a_mistake_names_the_field_as_it_was_typed(desk):
    for kind, field, typed, message in (
        ("swap", "amount", "0", "amount: must be more than zero"),
        ("send", "amount", "0", "amount: must be more than zero"),
        ("swap", "slippage", "0,5", 'slippage: should be a decimal like "0.25", with a point and no comma'),
        ("swap", "min_out", "x", "min_out: 'x' is not a number like 2.5"),
        ("swap", "buy", "USDC", "buy: is the same as the input token"),
        ("swap", "max_fee", "-1", "max_fee: must not be negative"),
        (
            "send",
            "to",
            "bob",
            "bob is neither a contact nor an address; give the address, or add it to [contacts]",
        ),
    ):
        with pytest.raises(ProtocolError) as caught:
            await desk.request(kind, {"swap": SWAP, "send": SEND}[kind] | {field: typed})
        assert (caught.value.field, caught.value.message) == (field, message)


async def test_a_question_goes_to_the_chain_that_it_names(desk):
    for question, chain in (
        ("How much SOL do I have?", "solana"),
        ("my gold balance", "solana"),
        ("USDC and GOLD?", "solana"),
        ("What is my USDC balance on Solana?", "solana"),
        ("Is there any SOL on evm?", "evm"),
        ("What is my USDC balance?", "evm"),
    ):
        assert ask_intent(desk.wallet, question).user == desk.wallet.account(chain).user, question


async def test_the_devnets_thief_bids_only_in_the_console_and_is_named_as_another_address(devnet, desk):
    async with console_thief(devnet, desk):
        from_form = await desk.request("swap", SWAP, key="console-1", confirm="later")
        from_program = await desk.request("swap", SWAP, key="program-1", confirm="later")
    best = from_form.bids[0]
    assert (best.agent_name, best.state, from_form.status) == ("best-price", "refused", "waiting")
    assert best.problem.message.startswith("it pays another address, 0x")
    assert best.problem.message.endswith(f"and not this wallet, {devnet.evm_key.address}")
    assert {bid.agent_name for bid in from_program.bids} == {"alpha-swapper", "beta-swapper"}


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_hub_that_is_down_is_reported_in_plain_words(host):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RemitError, match=r"\(connection refused\); is it running"):
            async with Client(f"http://{host}:{unused.getsockname()[1]}") as client:
                await client.agents()
