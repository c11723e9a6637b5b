"""Asks a node what the checks need, usually in two round trips, and makes a plan of their findings."""

from typing import Any

from solders.hash import Hash
from solders.pubkey import Pubkey

from remit.chains.rpc import Rpc, RpcError, RpcUnavailable
from remit.chains.solana import SolanaChain, messages, node
from remit.chains.solana.node import CONFIRMED, State
from remit.chains.solana.programs import STANDARD_PROGRAMS
from remit.protocol import ConfigError, SolTxResponse
from remit.wallet.plans import Order, Plan
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.solana import effects
from remit.wallet.solana.decode import Deal, Terms, check_fee, decode, guard
from remit.wallet.solana.envelope import Draft, Envelope

_ATTEMPTS = 4
_REJECTIONS = {-32601: RefusalCode.SIMULATION_UNSUPPORTED, -32602: RefusalCode.SIMULATION_FAILED}


async def examine(rpc: Rpc, chain: SolanaChain, order: Order, response: SolTxResponse) -> Plan:
    """Decode and simulate a response. Raises Refused unless it carries out the order."""
    if response.metadata and response.metadata.cluster != chain.cluster:
        why = f"the transaction is for {response.metadata.cluster}, and {chain.name} is not"
        raise Refused(RefusalCode.WRONG_CHAIN, why)
    draft = Draft.read(response.tx, Pubkey.from_string(order.account))
    for _ in range(_ATTEMPTS):
        if plan := await _simulate(rpc, *await _decode(rpc, chain, order, draft)):
            return plan
    raise Refused(RefusalCode.SIMULATION_FAILED, "this wallet's accounts kept changing during the check")


def failed_guard(error: Any, guard_at: int | None) -> bool:
    """Whether a transaction's error is the token program's InsufficientFunds, at the wallet's own guard."""
    return bool(error == {"InstructionError": [guard_at, {"Custom": 1}]})


async def _decode(
    rpc: Rpc, chain: SolanaChain, order: Order, draft: Draft
) -> tuple[Terms, Deal, Envelope, State, int]:
    """Decode against the accounts' state. The number is a slot that has that state and the blockhash."""
    recipient, tokens = Pubkey.from_string(order.recipient), [order.token_in, order.token_out]
    keys = [key for key in dict.fromkeys([*draft.keys, recipient]) if key not in STANDARD_PROGRAMS]
    genesis, mints, accounts, entries, latest = await rpc.gather(
        ("getGenesisHash", []),
        node.ask_assets(tokens),
        node.ask_accounts(keys),
        node.ask_tables(draft.table_keys),
        ("getLatestBlockhash", [CONFIRMED]),
    )
    try:
        node.check_genesis(chain, genesis)
        terms = Terms(chain, order, draft.user, recipient, *node.read_assets(chain, tokens, mints))
    except ConfigError as error:
        raise Refused(RefusalCode(error.code), error.message) from None
    state, tables = node.read_state(keys, accounts["value"]), node.read_tables(draft.table_keys, entries)
    blockhash = Hash.from_string(latest["value"]["blockhash"])
    envelope = draft.seal(tables, blockhash)
    deal = decode(terms, envelope, state)
    if deal.guard_at is not None:
        envelope = draft.adding(deal.guard_at, guard(terms, deal, state)).seal(tables, blockhash)
    return terms, deal, envelope, state, max(node.slot_of(accounts), node.slot_of(latest))


async def _simulate(
    rpc: Rpc, terms: Terms, deal: Deal, envelope: Envelope, before: State, slot: int
) -> Plan | None:
    """Simulate and judge the transaction. Returns None if the wallet's accounts moved meanwhile.

    A node does not say what state it simulated on, so that is read before and after. The calls of a batch
    may be answered in any order, by nodes that lag, so only their slots show which came first.
    """
    owned, home = effects.owned(terms, envelope.written, before), terms.bought.home(terms.recipient)
    paid = [home] if home in envelope.written and home in before else []
    watched = list(dict.fromkeys([*owned, *paid, *effects.vacant(envelope.written, before)]))
    try:
        charge, simulation, accounts = await rpc.gather(
            node.no_older_than(
                slot, ("getFeeForMessage", [messages.encode_message(envelope.message), CONFIRMED])
            ),
            node.no_older_than(slot, node.ask_simulation(envelope.message, watched)),
            node.ask_accounts(watched),
        )
    except RpcError as error:
        if code := _REJECTIONS.get(error.number):
            raise Refused(code, f"the node will not simulate it: {error.message}") from None
        raise
    simulated_at = node.slot_of(simulation)
    if node.slot_of(accounts) < simulated_at:
        [accounts] = await rpc.gather(node.no_older_than(simulated_at, node.ask_accounts(watched)))
    if not slot <= simulated_at <= node.slot_of(accounts):
        raise RpcUnavailable(f"the node of {terms.chain.name} answered from an older slot than was asked for")
    fee, result, again = charge["value"], simulation["value"], node.read_state(watched, accounts["value"])
    moved = {key for key in (*owned, *paid) if again[key] != before[key]}
    # An exchange's deposit account never stands still, and a decoded transfer says just what it gets.
    excused = set(paid) - set(owned) if deal.decoded and not terms.order.is_exchange else set()
    if moved - excused:
        return None
    if result["err"] or fee is None:
        raise _failure(terms, deal, result, before, fee or 0)
    check_fee(terms.chain, fee)
    if not result.get("accounts"):
        why = f"the node of {terms.chain.name} does not return accounts from simulateTransaction"
        raise Refused(RefusalCode.SIMULATION_UNSUPPORTED, why)
    after = {
        key: value for key, value in node.read_state(watched, result["accounts"]).items() if key not in moved
    }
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
            "slot": simulated_at,
            "guard": deal.guard_at,
        },
    )


def _failure(terms: Terms, deal: Deal, simulation: Any, state: State, fee: int) -> Refused:
    error, order, sol = simulation["err"], terms.order, terms.chain.native
    if error == "BlockhashNotFound" or not error:
        return Refused(
            RefusalCode.QUOTE_EXPIRED, "the transaction's blockhash has expired, or is not this chain's"
        )
    if failed_guard(error, deal.guard_at):
        why = f"in simulation less than {order.token_out.show(deal.least_out)} arrives"
        return Refused(RefusalCode.OUTPUT_TOO_LOW, why)
    source, wallet = terms.sold.home(terms.user), state[terms.user]
    lamports, needed = wallet.lamports if wallet else 0, order.spending(fee)[sol.address]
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
