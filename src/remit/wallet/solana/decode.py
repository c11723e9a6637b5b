"""The second check, Decoded: do the instructions say what the order says, and nothing else? Pure."""

from dataclasses import dataclass, replace

from solders.instruction import Instruction
from solders.pubkey import Pubkey

from remit.chains.solana import SolanaChain, programs
from remit.chains.solana.accounts import Asset, Holding
from remit.chains.solana.jupiter import Route
from remit.chains.solana.node import State
from remit.chains.solana.programs import SYSTEM, TOKEN, WRAPPED_SOL
from remit.wallet.plans import Order
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.solana import steps
from remit.wallet.solana.envelope import Envelope
from remit.wallet.solana.recipients import check_recipient, check_recipient_account
from remit.wallet.solana.steps import Budget, Close, DecodedInstruction, Memo, Move, Open, Sync, Trusted

_DEFAULT_UNITS_PER_INSTRUCTION = 200_000
_Action = Move | Route | Trusted
"""What moves funds. Everything else is setup or cleanup around it."""


@dataclass(frozen=True, slots=True)
class Terms:
    """An order with its tokens as the chain has them."""

    chain: SolanaChain
    order: Order
    user: Pubkey
    recipient: Pubkey
    sold: Asset
    bought: Asset

    @property
    def wrapped_account(self) -> Pubkey:
        return programs.associated(self.user, WRAPPED_SOL, TOKEN)

    @property
    def names_wrapped(self) -> bool:
        """Whether wrapped SOL is a token of its own here. Otherwise it counts as SOL."""
        return self.sold.wrapped or self.bought.wrapped

    @property
    def least_out(self) -> int:
        """The least that must arrive. For a transfer, that is its amount less the mint's own fee."""
        order = self.order
        return order.least_out if order.is_exchange else self.bought.less_fee(order.amount)


@dataclass(frozen=True, slots=True)
class Deal:
    """What the decoded instructions promise: the least output, and how it is enforced."""

    least_out: int
    via: str = ""
    decoded: bool = True
    unwraps: bool = False
    gifts: frozenset[Pubkey] = frozenset()
    """Accounts that someone else pays to open."""
    guard_at: int | None = None
    """Where the wallet puts its own check of the output, if a program could deliver less than it said."""


def decode(terms: Terms, envelope: Envelope, state: State) -> Deal:
    """Check that the instructions carry out the order and nothing else. Raises Refused if not."""
    read = [steps.read_step(instruction, terms.chain) for instruction in envelope.instructions]
    _check_priority(terms.chain, read, 1 + len(envelope.signatures))
    check_recipient(terms.chain, terms.order.recipient)
    check_recipient_account(terms.order.recipient, state.get(terms.recipient))
    wraps = [step for step in read if isinstance(step, Move) and _is_wrap(terms, step)]
    acting = [n for n, step in enumerate(read) if isinstance(step, _Action) and step not in wraps]
    actions = [read[n] for n in acting]
    used = {key for n in acting for key in _uses(read[n], envelope.instructions[n])}
    deal = _action(terms, actions, state)

    wrapped = terms.wrapped_account if terms.wrapped_account in used and not terms.names_wrapped else None
    if [wrap.amount for wrap in wraps] != ([terms.order.amount] if wrapped and terms.sold.native else []):
        raise Refused(RefusalCode.WRONG_AMOUNT, "it does not wrap exactly the SOL that it swaps")
    payers: dict[Pubkey, Pubkey] = {}
    for n, step in enumerate(read):
        _check_setup(terms, step, used, wrapped, last=n > acting[-1])
        if isinstance(step, Open):
            payers.setdefault(step.account, step.payer)
    unwraps = any(isinstance(step, Close) for step in read)
    if wrapped and terms.bought.native and not unwraps:
        raise Refused(RefusalCode.WRONG_TOKEN, "it leaves the SOL that it buys wrapped")
    if deal.least_out < terms.least_out:
        show = terms.order.token_out.show
        why = f"it lets as little as {show(deal.least_out)} arrive, and the least is {show(terms.least_out)}"
        raise Refused(RefusalCode.MINIMUM_TOO_LOW, why)
    gifts = frozenset(account for account, payer in payers.items() if payer != terms.user)
    guarded = terms.order.is_exchange and not isinstance(actions[0], Move)
    if guarded:
        _check_guardable(terms, envelope, used)
    return replace(deal, unwraps=unwraps, gifts=gifts, guard_at=acting[-1] + 1 if guarded else None)


def guard(terms: Terms, deal: Deal, state: State) -> Instruction:
    """Build the output check: a transfer to the same account, which fails unless the least arrived.

    Jupiter holds its minimum against the account at which the route plan ends, whoever owns that. A route
    could end at the agent's, and pay the wallet from a side branch that is generous only in simulation.
    """
    asset, user = terms.bought, terms.user
    holding = Holding.read(state.get(asset.associated(user)))
    total = min((holding.amount if holding else 0) + deal.least_out, programs.MAX_AMOUNT)
    return programs.transfer_checked(user, user, total, asset.mint, asset.decimals, asset.program)


def _check_guardable(terms: Terms, envelope: Envelope, used: set[Pubkey]) -> None:
    """Refuse a program's swap to which the guard cannot be added, since only the guard binds its output."""
    if envelope.fixed:
        why = (
            "a program's swap must come without a message, so that the wallet can add its check of the output"
        )
        raise Refused(RefusalCode.UNDECODABLE, why)
    if (account := terms.bought.associated(terms.user)) not in used:
        why = f"a program's swap must deliver to {account}, where the wallet can check its output"
        raise Refused(RefusalCode.UNDECODABLE, why)


def check_fee(chain: SolanaChain, lamports: int) -> None:
    if lamports > chain.max_fee_lamports:
        why = f"the network fee could be {chain.native.show(lamports)}, above max_network_fee"
        raise Refused(RefusalCode.NETWORK_FEE_TOO_HIGH, f"{why} ({chain.max_network_fee} SOL)")


def _check_priority(chain: SolanaChain, read: list[DecodedInstruction], signatures: int) -> None:
    budgets = [step for step in read if isinstance(step, Budget)]
    if len(settings := {step.setting: step.value for step in budgets}) < len(budgets):
        raise Refused(RefusalCode.UNDECODABLE, "it sets its compute budget twice")
    units = settings.get(steps.UNIT_LIMIT, _DEFAULT_UNITS_PER_INSTRUCTION * len(read))
    price = settings.get(steps.UNIT_PRICE, 0)
    priority = programs.priority_lamports(min(units, programs.MAX_COMPUTE_UNITS), price)
    check_fee(chain, signatures * programs.SIGNATURE_LAMPORTS + priority)


def _uses(action: DecodedInstruction, instruction: Instruction) -> list[Pubkey]:
    """The accounts that an action uses. A transfer ignores extra ones, so they justify no setup."""
    if isinstance(action, Move):
        return [action.source, action.destination]
    return [meta.pubkey for meta in instruction.accounts]


def _is_wrap(terms: Terms, move: Move) -> bool:
    return (move.program, move.source, move.destination) == (SYSTEM, terms.user, terms.wrapped_account)


def _check_setup(
    terms: Terms, step: DecodedInstruction, used: set[Pubkey], wrapped: Pubkey | None, *, last: bool
) -> None:
    """Refuse a setup or cleanup instruction that serves no account of the action."""
    match step:
        case Open(payer=terms.user) if (
            step.owner not in (terms.user, terms.recipient) or step.account not in used
        ):
            why = f"it has this wallet pay to open {step.account}, which the order does not need"
        case Sync() if step.account != wrapped or not terms.sold.native:
            why = f"it syncs {step.account}, which the order does not need"
        case Close() if (step.account, step.refund_to, last) != (wrapped, terms.user, True):
            why = f"it holds the token instruction CloseAccount, for {step.account}"
        case Memo() if not terms.order.is_exchange:
            why = "it adds a memo, by which a recipient might credit the payment to someone else"
        case _:
            return
    raise Refused(RefusalCode.FORBIDDEN_CALL, why)


def _action(terms: Terms, actions: list[DecodedInstruction], state: State) -> Deal:
    dex = terms.order.dex
    match terms.order.is_exchange, actions:
        case _, [Trusted(name), *more] if all(step == actions[0] for step in more):
            if dex is None or dex.casefold() == name.casefold():
                return Deal(terms.least_out, name, decoded=False)
        case False, [Move() as payment]:
            return _transfer(terms, payment)
        case True, [Route() as route]:
            if router := terms.chain.routers(dex).get(str(route.instruction.program_id)):
                return _route(terms, route, router, state)
        case True, [Move() as first, Move() as second]:
            if dex is None:
                pays_first = terms.user in first.authorities
                return _trade(terms, first, second) if pays_first else _trade(terms, second, first)
        case is_exchange, _:
            shape = "one route, or one transfer each way" if is_exchange else "one transfer"
            why = f"a {terms.order.kind} is {shape}, and this has {len(actions)} instructions that move funds"
            raise Refused(RefusalCode.FORBIDDEN_CALL, why)
    raise Refused(RefusalCode.UNKNOWN_TARGET, "it does not go through the exchange that the intent names")


def _is_of(move: Move, asset: Asset) -> bool:
    if move.program == SYSTEM:
        return asset.native
    return move.program == asset.program and move.mint in (None, asset.mint)


def _account_of(move: Move, asset: Asset, owner: Pubkey) -> Pubkey:
    """The account through which an owner pays or is paid. A token program moves SOL wrapped."""
    return owner if move.program == SYSTEM else asset.associated(owner)


def _check_payment(terms: Terms, payment: Move) -> None:
    order = terms.order
    if not _is_of(payment, terms.sold) or payment.source != _account_of(payment, terms.sold, terms.user):
        raise Refused(RefusalCode.WRONG_TOKEN, f"it does not pay from this wallet's {order.token_in.symbol}")
    if payment.authorities[0] != terms.user:
        raise Refused(RefusalCode.WRONG_ACCOUNT, f"the payment is signed for by {payment.authorities[0]}")
    _check_amount(order, payment.amount)


def _check_amount(order: Order, amount: int) -> None:
    if amount != order.amount:
        show = order.token_in.show
        raise Refused(RefusalCode.WRONG_AMOUNT, f"it pays {show(amount)}, not {show(order.amount)}")


def _transfer(terms: Terms, payment: Move) -> Deal:
    _check_payment(terms, payment)
    if terms.sold.native and payment.program != SYSTEM:
        raise Refused(RefusalCode.WRONG_TOKEN, "it pays in wrapped SOL")
    if payment.destination != terms.sold.home(terms.recipient):
        raise Refused(RefusalCode.WRONG_RECIPIENT, terms.order.misdirected(payment.destination))
    return Deal(terms.least_out)


def _trade(terms: Terms, payment: Move, delivery: Move) -> Deal:
    """Check a swap with a counterparty: a transfer each way, in one transaction."""
    _check_payment(terms, payment)
    if terms.user in delivery.authorities or delivery.source == delivery.destination:
        raise Refused(RefusalCode.FORBIDDEN_CALL, "both of its transfers draw on this wallet")
    if not _is_of(delivery, terms.bought):
        raise Refused(RefusalCode.WRONG_TOKEN, f"it does not deliver {terms.order.token_out.symbol}")
    if delivery.destination != _account_of(delivery, terms.bought, terms.recipient):
        raise Refused(RefusalCode.WRONG_RECIPIENT, terms.order.misdirected(delivery.destination))
    return Deal(terms.bought.less_fee(delivery.amount), "a market maker")


def _route(terms: Terms, route: Route, name: str, state: State) -> Deal:
    if (route.source_mint, route.destination_mint) != (terms.sold.mint, terms.bought.mint):
        raise Refused(RefusalCode.WRONG_TOKEN, f"it swaps {route.source_mint} for {route.destination_mint}")
    if (route.authority, route.source) != (terms.user, terms.sold.associated(terms.user)):
        raise Refused(RefusalCode.WRONG_ACCOUNT, f"it swaps from {route.source}, not this wallet's account")
    if others := route.destinations - {terms.bought.associated(terms.recipient)}:
        raise Refused(RefusalCode.WRONG_RECIPIENT, terms.order.misdirected(min(map(str, others))))
    _check_amount(terms.order, route.in_amount)
    if route.platform_fee_bps or route.positive_slippage_bps:
        raise Refused(RefusalCode.FORBIDDEN_CALL, "the route takes a fee for someone, which no quote showed")
    # A route lends the wallet's signature to its venues, and an unknown one could behave well only in
    # simulation. It can call no program that is not among its accounts.
    for key in (meta.pubkey for meta in route.instruction.accounts):
        account = state.get(key)
        if account and account.owner in programs.LOADERS and not terms.chain.lists(str(key)):
            raise Refused(RefusalCode.UNKNOWN_TARGET, f"the route can call {key}, which is no listed venue")
    return Deal(terms.bought.less_fee(route.least_out) if route.shared else route.least_out, name)
