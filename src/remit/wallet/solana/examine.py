"""Asks a node what the checks need, in two round trips, and makes a plan of their findings."""

from typing import Any

from solders.hash import Hash
from solders.pubkey import Pubkey

from remit.chains.rpc import Rpc, RpcUnavailable
from remit.chains.solana import SolanaChain, messages, node
from remit.chains.solana.node import CONFIRMED, State
from remit.chains.solana.programs import STANDARD_PROGRAMS
from remit.protocol import ConfigError, SolTxResponse
from remit.wallet.plans import Order, Plan
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.solana import effects
from remit.wallet.solana.decode import Deal, Terms, check_fee, decode
from remit.wallet.solana.envelope import Envelope, Offer

_ATTEMPTS = 4


async def examine(rpc: Rpc, chain: SolanaChain, order: Order, response: SolTxResponse) -> Plan:
    if response.metadata and response.metadata.cluster != chain.cluster:
        why = f"the transaction is for {response.metadata.cluster}, and {chain.name} is not"
        raise Refused(RefusalCode.WRONG_CHAIN, why)
    user, recipient = Pubkey.from_string(order.account), Pubkey.from_string(order.recipient)
    offer, tokens = Offer.read(response.tx, user), [order.token_in, order.token_out]
    keys = [key for key in dict.fromkeys([*offer.keys, recipient]) if key not in STANDARD_PROGRAMS]
    genesis, mints, accounts, tables, latest = await rpc.gather(
        ("getGenesisHash", []),
        node.ask_assets(tokens),
        node.ask_accounts(keys),
        node.ask_tables(offer.table_keys),
        ("getLatestBlockhash", [CONFIRMED]),
    )
    try:
        node.check_genesis(chain, genesis)
        terms = Terms(chain, order, user, recipient, *node.read_assets(chain, tokens, mints))
    except ConfigError as error:
        raise Refused(RefusalCode(error.code), error.message) from None
    state = node.read_state(keys, accounts["value"])
    envelope = offer.seal(
        node.read_tables(offer.table_keys, tables), Hash.from_string(latest["value"]["blockhash"])
    )
    deal = decode(terms, envelope, state)
    before, after, fee, slot = await _simulate(rpc, terms, deal, envelope, state)
    found = effects.judge(terms, deal, before, after, fee)
    return Plan(
        changes=effects.changes(terms, found),
        least_out=deal.least_out,
        network_fee=fee,
        rent=found.rent,
        via=deal.via,
        decoded=deal.decoded,
        warnings=effects.warnings(terms, deal, before),
        call={
            "transaction": messages.encode_transaction(envelope.message, envelope.signatures),
            "slot": slot,
        },
    )


async def _simulate(
    rpc: Rpc, terms: Terms, deal: Deal, envelope: Envelope, before: State
) -> tuple[State, State, int, int]:
    """The accounts before and after, the fee, and the slot of a simulation of the very message.

    A node does not say what state it simulated on. So the accounts are read on both sides of it, and it
    is repeated if they moved meanwhile.
    """
    owned, home = effects.owned(terms, envelope.written, before), terms.bought.home(terms.recipient)
    paid = [home] if home in envelope.written and home in before else []
    watched = list(dict.fromkeys([*owned, *paid, *effects.vacant(envelope.written, before)]))
    for _ in range(_ATTEMPTS):
        fee, simulation, accounts = await rpc.gather(
            ("getFeeForMessage", [messages.encode_message(envelope.message), CONFIRMED]),
            node.ask_simulation(envelope.message, watched),
            node.ask_accounts(watched),
        )
        again, result = node.read_state(watched, accounts["value"]), simulation["value"]
        if result["err"] or fee["value"] is None:
            raise _failure(terms, result, before | again, fee["value"])
        check_fee(terms.chain, fee["value"])
        if not result.get("accounts"):
            why = f"the node of {terms.chain.name} does not return accounts from simulateTransaction"
            raise Refused(RefusalCode.SIMULATION_UNSUPPORTED, why)
        after = node.read_state(watched, result["accounts"])
        moved = {key for key in (*owned, *paid) if again[key] != before[key]}
        if moved == {home} and home not in owned and terms.order.kind == "transfer" and deal.decoded:
            del after[home]  # An exchange's deposit account never stands still.
        elif moved:
            before = before | again
            continue
        return before, after, fee["value"], simulation["context"]["slot"]
    raise RpcUnavailable(f"this wallet's accounts on {terms.chain.name} kept changing during the check")


def _failure(terms: Terms, simulation: Any, state: State, fee: int | None) -> Refused:
    error, order, sol = simulation["err"], terms.order, terms.chain.native
    if error == "BlockhashNotFound" or not error:
        return Refused(
            RefusalCode.QUOTE_EXPIRED, "the transaction's blockhash has expired, or is not this chain's"
        )
    source, wallet = terms.sold.home(terms.user), state[terms.user]
    lamports, needed = wallet.lamports if wallet else 0, order.spending(fee or 0)[sol.address]
    if source in state and (held := terms.sold.balance(terms.user, state[source])) < order.amount:
        why = f"the wallet holds {order.token_in.show(held)}, less than {order.token_in.show(order.amount)}"
    elif lamports < needed or error in ("AccountNotFound", "InsufficientFundsForFee"):
        why = f"the wallet holds {sol.show(lamports)}, too little to pay the network fee as well"
    elif isinstance(error, dict) and (short := error.get("InsufficientFundsForRent")):
        whose = "the recipient" if short["account_index"] else "this wallet"
        why = f"it would leave {whose} with less SOL than an account must hold to exist"
    else:
        return Refused(
            RefusalCode.SIMULATION_FAILED, f"it fails in simulation: {node.describe_failure(simulation)}"
        )
    return Refused(RefusalCode.INSUFFICIENT_FUNDS, why)
