"""A plan or a batch in plain words, at its worst case. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from remit.protocol import format_amount
from remit.protocol.formats import printable, same_address
from remit.wallet.bundles.parts import BINDING, Part, PartTerms, State, label_of
from remit.wallet.bundles.state import PLAN
from remit.wallet.directory import Directory
from remit.wallet.kinds import kind_named
from remit.wallet.payments import Payment
from remit.wallet.verdicts import APPROVAL_TTL_S, Line

_FURTHER_STEP_S = 1800
_MAX_NAMED = 5


def life_s(kind: str, parts: Sequence[Part]) -> float:
    """For how long after its approval a part may be signed. Each of a plan's steps waits for the last."""
    return APPROVAL_TTL_S + (_FURTHER_STEP_S * max(len(parts) - 1, 0) if kind == PLAN else 0)


def summary_of(wallet: Directory, terms: PartTerms) -> str:
    """What one part does."""
    order, bounds, token = terms.order, terms.bounds, terms.order.token_in
    verb = kind_named(order.kind).verb.capitalize()
    if up_to := bounds.up_to:
        where = terms.leaves_on if up_to.chain else "the chain that the seller names"
        return f"{verb} up to {token.show(order.amount)} on {where}, for {bounds.via}"
    amount = token.show(order.amount)
    if terms.least_in != order.amount:
        amount = f"{format_amount(terms.least_in, token.decimals)} to {amount}"
    text = f"{verb} {amount}{f' ({terms.share})' if terms.share else ''} on {terms.leaves_on}"
    if terms.delivers:
        elsewhere = f" on {terms.arrives_on}" if order.destination else ""
        return f"{text}, for at least {order.token_out.show(bounds.least_out)}{elsewhere}"
    names = (wallet.contacts.name_of(order.recipient, on) for on in wallet.chains if on.id == bounds.chain)
    whose = "this wallet" if same_address(order.recipient, order.account) else next(names, None)
    return f"{text} to {f'{whose}, ' if whose else ''}{order.recipient}"


def naming(kind: str, parts: Sequence[Part]) -> str:
    """Like "lines 2, 3, 5, 8, 9 and 40 more"."""
    noun = label_of(kind, parts[0]).split()[0] + ("s" if len(parts) > 1 else "")
    more = f" and {len(parts) - _MAX_NAMED:,} more" if len(parts) > _MAX_NAMED else ""
    return f"{noun} {', '.join(str(part.number) for part in parts[:_MAX_NAMED])}{more}"


def describe(wallet: Directory, bundle: Payment, parts: Sequence[Part], fee_token: str | None) -> list[Line]:
    """Every part that would be paid comes first, so that the totals stand next to a prompt."""
    assert bundle.bundle
    drawn, kind = [part for part in parts if part.state is State.DRAWN], bundle.kind
    lines = []
    for part in drawn:
        label = label_of(kind, part).capitalize()
        lines.append((label, summary_of(wallet, part.terms)))
        lines += [(label, f"{note.label}: {note.text}") for note in part.terms.notes]
    lines += _not_again(wallet, kind, parts)
    lines += _totals(wallet, kind, drawn)
    fees, limits = sum((part.terms.bounds.agent_fee or 0 for part in drawn), Decimal(0)), wallet.policy.fees
    if fees and limits:
        lines.append(
            ("Agents' fees", f"at most {min(fees, limits.per_day):f} {fee_token}, if they ask for any")
        )
    minutes = f"{life_s(kind, drawn) / 60:.0f} minutes"
    if kind == PLAN:
        lines.append(("Order", f"in turn, within {minutes}; if a step fails, those before it stay done"))
    else:
        lines.append(("Order", f"all at once, within {minutes}; a row that fails holds up no other"))
    if planner := bundle.bundle.planner:
        name = printable(planner, 64).replace('"', "'")
        lines.append(("Planned by", f'an agent that calls itself "{name}"; check each step'))
    warned = defaultdict(list)
    for part in drawn:
        for warning in part.terms.warnings:
            warned[warning].append(part)
    lines += [("Warning", f"{naming(kind, about)}: {warning}") for warning, about in warned.items()]
    return [Line(label=label, text=text) for label, text in lines]


def _not_again(wallet: Directory, kind: str, parts: Sequence[Part]) -> Iterator[tuple[str, str]]:
    for label, states in (
        ("Paid already", (State.PAID, State.LIVE)),
        ("Left out", (State.UNPAID, State.LOST)),
    ):
        if those := [part for part in parts if part.state in states and not part.is_gone]:
            yield label, naming(kind, those)
    for part in parts:
        if part.is_gone and part.state in BINDING:
            yield "No longer listed", f"{summary_of(wallet, part.terms)} ({part.status})"


def _totals(wallet: Directory, kind: str, drawn: Iterable[Part]) -> Iterator[tuple[str, str]]:
    amounts, counts, costs = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[str]()
    from_wallet = set()
    for part in drawn:
        if not (part.terms.share and part.terms.share.of):
            from_wallet.add(part.terms.source)
        amounts[part.terms.source] += part.terms.order.amount
        counts[part.terms.source] += 1
        costs[part.terms.bounds.chain] += part.terms.costs
    for (chain_id, token), units in amounts.items():
        chain, many = wallet.account(chain_id).chain, counts[chain_id, token]
        total = f"{chain.show(units, token)} on {chain.name}"
        total += "" if (chain_id, token) in from_wallet else ", out of what earlier steps deliver"
        rows = f"{total}, in {many:,} {'row' if many == 1 else 'rows'}"
        yield "Total", f"at most {total}" if kind == PLAN else rows
    for chain_id, units in (+costs).items():
        chain = wallet.account(chain_id).chain
        yield "Network fees", f"at most {chain.native.show(units)} on {chain.name}"
