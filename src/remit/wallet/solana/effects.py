"""The third check, Simulated: accounts before and after, and whether they changed as intended. Pure."""

from collections import Counter
from dataclasses import dataclass, field

from solders.account import Account
from solders.pubkey import Pubkey

from remit.chains.solana.accounts import Asset, Extension, Holding
from remit.chains.solana.node import State
from remit.chains.solana.programs import STANDARD_PROGRAMS, SYSTEM, WRAPPED_SOL
from remit.wallet.plans import Change
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.solana.decode import Deal, Terms

_WARNINGS = {
    Extension.PAUSABLE: "can be paused by its issuer",
    Extension.INTEREST: "is shown elsewhere with interest added, and here without",
    Extension.SCALED_AMOUNT: "is shown elsewhere with a multiplier, and here without",
}


@dataclass
class Effects:
    """The wallet's net changes. SOL in its token accounts counts as SOL, so unwrapping gains nothing."""

    lamports: int
    tokens: Counter[Pubkey] = field(default_factory=Counter)
    rent: int = 0
    arrived: int = 0

    def of(self, asset: Asset) -> int:
        return self.lamports if asset.native else self.tokens[asset.mint]


def owned(terms: Terms, written: list[Pubkey], state: State) -> list[Pubkey]:
    """The accounts that the wallet's signature may have power over: itself, and any that name it.

    A venue or a trusted program may keep books of its own on the wallet, and those are its business.
    """

    def names_user(account: Account | None) -> bool:
        if account is None or bytes(terms.user) not in account.data:
            return False
        return account.owner in STANDARD_PROGRAMS or not terms.chain.lists(str(account.owner))

    return [key for key in written if key == terms.user or names_user(state.get(key))]


def vacant(written: list[Pubkey], state: State) -> list[Pubkey]:
    """The addresses at which the transaction could open an account."""
    return [key for key in written if key in state and _is_plain(state[key])]


def judge(terms: Terms, deal: Deal, before: State, after: State, fee: int) -> Effects:
    """Compare accounts before and after, and raise Refused for a change that was not ordered.

    `after` has the watched accounts. If the recipient's is not among them, the decoding vouches for it.
    """
    user, order, home = terms.user, terms.order, terms.bought.home(terms.recipient)
    if not _is_plain(after[user]):
        raise _unexpected("hands this wallet's account to a program")
    effects = Effects(lamports=fee + _lamports(after[user]) - _lamports(before[user]))
    for key in after.keys() - {user}:
        _count(terms, deal, effects, key, before[key], after[key])
    wrapped = effects.tokens[WRAPPED_SOL]
    if terms.names_wrapped:
        effects.lamports -= wrapped
    else:
        del effects.tokens[WRAPPED_SOL]

    if terms.recipient == user:
        effects.arrived = effects.of(terms.bought) + (0 if order.is_exchange else order.amount)
    elif home in after:
        old, new = (terms.bought.balance(terms.recipient, state[home]) for state in (before, after))
        effects.arrived = new - old
    elif deal.decoded:
        effects.arrived = deal.least_out
    if effects.arrived < deal.least_out:
        show = order.token_out.show
        why = f"in simulation {show(effects.arrived)} arrives, and the least is {show(deal.least_out)}"
        raise Refused(RefusalCode.OUTPUT_TOO_LOW, why)
    deltas = {str(mint): delta for mint, delta in effects.tokens.items()}
    for address, delta in (deltas | {terms.chain.native.address: effects.lamports}).items():
        if -delta > (order.amount if address == order.token_in.address else 0):
            raise _unexpected(f"takes {terms.chain.show(-delta, address)}")
    if effects.rent > terms.chain.max_rent_lamports:
        show = terms.chain.native.show
        why = f"it pays {show(effects.rent)} to open accounts, above max_rent ({terms.chain.max_rent} SOL)"
        raise Refused(RefusalCode.NETWORK_FEE_TOO_HIGH, why)
    return effects


def changes(terms: Terms, effects: Effects) -> tuple[Change, ...]:
    order = terms.order
    spent = Change(account=order.account, token=order.token_in, delta=effects.of(terms.sold))
    if not order.is_exchange and terms.recipient == terms.user:
        return (spent,)
    return spent, Change(account=order.recipient, token=order.token_out, delta=effects.arrived)


def warnings(terms: Terms, deal: Deal, before: State) -> tuple[str, ...]:
    found = []
    for asset, units in ((terms.sold, terms.order.amount), (terms.bought, 0)):
        symbol = asset.token.symbol
        if fee := units - asset.less_fee(units):
            found.append(f"{symbol} takes a transfer fee, {asset.token.show(fee)} of what leaves")
        elif terms.order.is_exchange and Extension.TRANSFER_FEE in asset.extensions:
            found.append(f"{symbol} takes a transfer fee, which the amounts here allow for")
        if delegate := asset.permanent_delegate:
            found.append(f"{symbol} has a permanent delegate, {delegate}, who can take it from any account")
        if hook := asset.transfer_hook:
            found.append(f"{symbol} runs the program {hook} on every transfer, which can block it")
        found += [f"{symbol} {text}" for kind, text in _WARNINGS.items() if kind in asset.extensions]
    held = Holding.read(before.get(terms.wrapped_account)) if deal.unwraps else None
    if held and held.amount:
        found.append(f"it also unwraps the {terms.chain.native.show(held.amount)} that was held wrapped")
    return tuple(dict.fromkeys(found))


def _count(
    terms: Terms, deal: Deal, effects: Effects, key: Pubkey, old: Account | None, new: Account | None
) -> None:
    was, now = Holding.read(old), Holding.read(new)
    gained = _lamports(new) - _lamports(old)
    if was and was.owner == terms.user:
        unwrapped = new is None and deal.unwraps and key == terms.wrapped_account
        if not unwrapped and (now != was or (gained and was.mint != WRAPPED_SOL)):
            raise _unexpected(f"closes the token account {key}, or changes more than its balance")
        effects.tokens[was.mint] += (now.amount if now else 0) - was.amount
        effects.lamports += gained
    elif now and _is_plain(old) and now.owner in (terms.user, terms.recipient):
        if now.delegate or now.close_authority:
            raise _unexpected(f"gives someone else power over the new token account {key}")
        deposit = max(gained - (now.amount if now.mint == WRAPPED_SOL else 0), 0)
        paid = 0 if key in deal.gifts else deposit
        effects.rent += paid
        effects.lamports += paid
        if now.owner == terms.user:
            effects.tokens[now.mint] += now.amount
            effects.lamports += gained - deposit
    elif not _is_plain(old) and key != terms.bought.home(terms.recipient) and old != new:
        raise _unexpected(f"changes {key}, an account that names this wallet")


def _is_plain(account: Account | None) -> bool:
    """No account, or one that holds SOL and nothing else."""
    return account is None or (account.owner == SYSTEM and not account.data)


def _lamports(account: Account | None) -> int:
    return account.lamports if account else 0


def _unexpected(what: str) -> Refused:
    return Refused(RefusalCode.UNEXPECTED_CHANGE, f"in simulation it {what}")
