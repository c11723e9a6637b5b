"""The second check, Decoded: do the instructions say what the order says, and nothing else? Pure."""

from dataclasses import dataclass, replace

from solders.pubkey import Pubkey

from remit.chains.solana import SolanaChain, programs
from remit.chains.solana.accounts import Asset
from remit.chains.solana.jupiter import Route
from remit.chains.solana.node import State
from remit.chains.solana.programs import SYSTEM, TOKEN, WRAPPED_SOL
from remit.wallet.plans import Order
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.solana import steps
from remit.wallet.solana.envelope import Envelope
from remit.wallet.solana.steps import Budget, Close, Memo, Move, Open, Step, Sync, Trusted

_DEFAULT_UNITS_PER_INSTRUCTION = 200_000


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
        return any(asset.mint == WRAPPED_SOL and not asset.native for asset in (self.sold, self.bought))

    @property
    def least_out(self) -> int:
        """A transfer sends its amount, and a mint's own fee comes out of that."""
        return (
            self.bought.less_fee(self.order.amount) if self.order.kind == "transfer" else self.order.least_out
        )


@dataclass(frozen=True, slots=True)
class Deal:
    """What the instructions amount to."""

    least_out: int
    via: str = ""
    decoded: bool = True
    unwraps: bool = False
    gifts: frozenset[Pubkey] = frozenset()
    """Accounts that someone else pays to open."""


def decode(terms: Terms, envelope: Envelope, state: State) -> Deal:
    read = [steps.read_step(instruction, terms.chain) for instruction in envelope.instructions]
    _check_priority(terms.chain, read, 1 + len(envelope.signatures))
    _check_recipient(terms, state)
    wraps = [step for step in read if _is_wrap(terms, step)]
    acting = [
        n for n, step in enumerate(read) if isinstance(step, Move | Route | Trusted) and step not in wraps
    ]
    actions = [read[n] for n in acting]
    used = {meta.pubkey for n in acting for meta in envelope.instructions[n].accounts}
    deal = _action(terms, actions, state)

    spends_wrapped = terms.sold.native and terms.wrapped_account in used
    if [wrap.amount for wrap in wraps if isinstance(wrap, Move)] != [terms.order.amount] * spends_wrapped:
        raise Refused(RefusalCode.WRONG_AMOUNT, "it does not wrap exactly the SOL that it swaps")
    payers: dict[Pubkey, Pubkey] = {}
    for n, step in enumerate(read):
        _check_chore(terms, step, used, last=n > acting[-1])
        if isinstance(step, Open):
            payers.setdefault(step.account, step.payer)
    unwraps = any(isinstance(step, Close) for step in read)
    if terms.bought.native and terms.wrapped_account in used and not unwraps:
        raise Refused(RefusalCode.WRONG_TOKEN, "it leaves the SOL that it buys wrapped")
    if deal.least_out < terms.least_out:
        show = terms.order.token_out.show
        why = f"it lets as little as {show(deal.least_out)} arrive, and the least is {show(terms.least_out)}"
        raise Refused(RefusalCode.MINIMUM_TOO_LOW, why)
    gifts = frozenset(account for account, payer in payers.items() if payer != terms.user)
    return replace(deal, unwraps=unwraps, gifts=gifts)


def check_fee(chain: SolanaChain, lamports: int) -> None:
    if lamports > chain.max_fee_lamports:
        why = f"the network fee could be {chain.native.show(lamports)}, above max_network_fee"
        raise Refused(
            RefusalCode.NETWORK_FEE_TOO_HIGH, f"{why} ({chain.native.show(chain.max_fee_lamports)})"
        )


def _check_priority(chain: SolanaChain, read: list[Step], signatures: int) -> None:
    budgets = [step for step in read if isinstance(step, Budget)]
    if len(settings := {step.setting: step.value for step in budgets}) < len(budgets):
        raise Refused(RefusalCode.UNDECODABLE, "it sets its compute budget twice")
    units = settings.get(steps.UNIT_LIMIT, _DEFAULT_UNITS_PER_INSTRUCTION * len(read))
    price = settings.get(steps.UNIT_PRICE, 0)
    priority = programs.priority_lamports(min(units, programs.MAX_COMPUTE_UNITS), price)
    check_fee(chain, signatures * programs.SIGNATURE_LAMPORTS + priority)


def _check_recipient(terms: Terms, state: State) -> None:
    """A pasted token account or mint is a common slip, and what is sent to one is seldom seen again."""
    account = state.get(terms.recipient)
    barred = terms.recipient in programs.STANDARD_PROGRAMS
    if barred or (account and account.owner in programs.TOKEN_PROGRAMS | programs.LOADERS):
        why = f"{terms.recipient} is a token account, a mint or a program; give the owner's wallet address"
        raise Refused(RefusalCode.WRONG_RECIPIENT, why)


def _is_wrap(terms: Terms, step: Step) -> bool:
    ends = SYSTEM, terms.user, terms.wrapped_account
    return isinstance(step, Move) and (step.program, step.source, step.destination) == ends


def _check_chore(terms: Terms, step: Step, used: set[Pubkey], *, last: bool) -> None:
    """Whatever surrounds the action may only serve the accounts that the action uses."""
    wrapped = terms.wrapped_account if terms.wrapped_account in used and not terms.names_wrapped else None
    match step:
        case Open(payer=terms.user) if (
            step.owner not in (terms.user, terms.recipient) or step.account not in used
        ):
            why = f"it has this wallet pay to open {step.account}, which the order does not need"
        case Sync() if step.account != wrapped:
            why = f"it syncs {step.account}, which the order does not need"
        case Close() if (step.account, step.refund_to, last) != (wrapped, terms.user, True):
            why = f"it holds the token instruction CloseAccount, for {step.account}"
        case Memo() if terms.order.kind == "transfer":
            why = "it adds a memo, by which a recipient might credit the payment to someone else"
        case _:
            return
    raise Refused(RefusalCode.FORBIDDEN_CALL, why)


def _action(terms: Terms, actions: list[Step], state: State) -> Deal:
    dex = terms.order.dex
    match terms.order.kind, actions:
        case _, [Trusted(name), *more] if all(step == actions[0] for step in more):
            if dex is None or dex.casefold() == name.casefold():
                return Deal(terms.least_out, name, decoded=False)
        case "transfer", [Move() as payment]:
            return _transfer(terms, payment)
        case "swap", [Route() as route]:
            if router := terms.chain.routers(dex).get(str(route.instruction.program_id)):
                return _route(terms, route, router, state)
        case "swap", [Move() as first, Move() as second]:
            if dex is None:
                return _trade(
                    terms, *((first, second) if terms.user in first.authorities else (second, first))
                )
        case _:
            shape = (
                "one transfer" if terms.order.kind == "transfer" else "one route, or one transfer each way"
            )
            why = f"a {terms.order.kind} is {shape}, and this has {len(actions)} instructions that move funds"
            raise Refused(RefusalCode.FORBIDDEN_CALL, why)
    raise Refused(RefusalCode.UNKNOWN_TARGET, "it does not go through the exchange that the intent names")


def _is_of(move: Move, asset: Asset) -> bool:
    if move.program == SYSTEM:
        return asset.native
    return move.program == asset.program and move.mint in (None, asset.mint)


def _end(move: Move, asset: Asset, owner: Pubkey) -> Pubkey:
    """An owner's side of a move. A token program moves SOL in its wrapped form."""
    return owner if move.program == SYSTEM else asset.associated(owner)


def _check_payment(terms: Terms, payment: Move) -> None:
    order = terms.order
    if not _is_of(payment, terms.sold) or payment.source != _end(payment, terms.sold, terms.user):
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
        raise Refused(RefusalCode.WRONG_RECIPIENT, f"it pays {payment.destination}, not {terms.recipient}")
    return Deal(terms.least_out)


def _trade(terms: Terms, payment: Move, delivery: Move) -> Deal:
    """A counterparty's transfer in the same transaction: both happen, or neither."""
    _check_payment(terms, payment)
    if terms.user in delivery.authorities or delivery.source == delivery.destination:
        raise Refused(RefusalCode.FORBIDDEN_CALL, "both of its transfers draw on this wallet")
    if not _is_of(delivery, terms.bought):
        raise Refused(RefusalCode.WRONG_TOKEN, f"it does not deliver {terms.order.token_out.symbol}")
    if delivery.destination != _end(delivery, terms.bought, terms.recipient):
        raise Refused(
            RefusalCode.WRONG_RECIPIENT, f"it delivers to {delivery.destination}, not to this wallet"
        )
    return Deal(terms.bought.less_fee(delivery.amount), "a market maker")


def _route(terms: Terms, route: Route, name: str, state: State) -> Deal:
    if (route.source_mint, route.destination_mint) != (terms.sold.mint, terms.bought.mint):
        raise Refused(RefusalCode.WRONG_TOKEN, f"it swaps {route.source_mint} for {route.destination_mint}")
    if (route.authority, route.source) != (terms.user, terms.sold.associated(terms.user)):
        raise Refused(
            RefusalCode.WRONG_ACCOUNT, f"it swaps from {route.source}, not this wallet's own account"
        )
    if others := route.destinations - {terms.bought.associated(terms.recipient)}:
        raise Refused(
            RefusalCode.WRONG_RECIPIENT, f"it delivers to {min(map(str, others))}, not to this wallet"
        )
    _check_amount(terms.order, route.in_amount)
    if route.platform_fee_bps or route.positive_slippage_bps:
        raise Refused(RefusalCode.FORBIDDEN_CALL, "the route takes a fee for someone, which no quote showed")
    # A route lends the wallet's signature to its venues, and an unknown one could behave well only in
    # simulation. It can call no program that is not among its accounts.
    for key in (meta.pubkey for meta in route.instruction.accounts):
        account = state.get(key)
        if account and account.owner in programs.LOADERS and not terms.chain.lists(str(key)):
            raise Refused(
                RefusalCode.UNKNOWN_TARGET, f"the route can call {key}, which is not a listed venue"
            )
    return Deal(terms.bought.less_fee(route.least_out), name)
