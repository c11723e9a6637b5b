"""From clauses to a plan's steps, or to the question or the reason that stands in the way. Pure.

Both planners end here, so what is ambiguous or impossible is decided once, and by no model.
"""

from collections.abc import Sequence
from dataclasses import replace

from remit.agents.planners.answers import Listing, NoPlan, Step, is_same
from remit.agents.planners.clauses import THERE, Clause
from remit.agents.planners.shares import Pots
from remit.agents.planners.words import WELL_KNOWN_CHAINS, mixes_scripts
from remit.wallet.kinds.plan import MAX_STEPS

_UNSAID_TO = {"send": "Who should get it?", "bridge": "To which chain?", "pay": "Which URL?"}


def make_steps(said: Sequence[Clause], listing: Listing) -> list[Step]:
    if len(said) > MAX_STEPS:
        raise NoPlan("reason", f"A plan has at most {MAX_STEPS} steps.")
    clauses = [_with_listed_names(clause, listing) for clause in said]
    named = {each.chain for each in clauses if each.chain and each.chain != THERE and each.do != "bridge"}
    pots, steps, done = Pots(), list[Step](), list[Clause]()
    for number, clause in enumerate(clauses, 1):
        if clause.chain == THERE:
            clause = replace(clause, chain=_there(done))
        clause, of = _funded(clause, pots, done, listing)
        clause = _placed(clause, listing, named if of is None else set())
        if clause.do in ("swap", "bridge"):
            pots.deliver(number, clause.buy or clause.token or "", _ends_on(clause))
        steps.append(_step(clause, of))
        done.append(clause)
    return steps


def _with_listed_names(clause: Clause, listing: Listing) -> Clause:
    """The clause with its tokens and chains as the wallet spells them, if it says enough to be a step."""
    do, to = clause.do, clause.to
    if do in ("move", "transfer"):
        is_chain = listing.find_chain(to or "") or _is_well_known(to)
        if not is_chain and (do == "move" or not listing.chains):
            raise NoPlan("declined", "I cannot tell whether that is a chain or a recipient.")
        do = "bridge" if is_chain else "send"
    if not (clause.amount or clause.share or clause.wanted):
        raise NoPlan("question", "What is the most that it may cost?" if do == "pay" else "How much?")
    if clause.of == "result" and clause.token and listing.chains and not listing.knows(clause.token):
        raise NoPlan("declined", f'I cannot tell what "the {clause.token}" is.')  # As in "pay the rent".
    token, buy = (name and listing.token(name) for name in (clause.token, clause.buy))
    chain = THERE if is_same(clause.chain, THERE) else clause.chain and listing.chain(clause.chain)
    if clause.wanted:
        raise NoPlan(
            "reason",
            f"A swap spends an exact amount, and cannot buy one. Say how much to spend on {buy}, and "
            f'"for at least {clause.wanted} {buy}" if that matters.',
        )
    if do == "swap":
        if not buy:
            raise NoPlan("question", "For which token?")
    elif not to:
        raise NoPlan("question", _UNSAID_TO[do])
    elif do == "bridge":
        to = listing.chain(to)
    elif do == "send":
        _check_recipient(to, listing)
    return replace(clause, do=do, token=token, buy=buy, chain=chain, to=to)


def _is_well_known(chain: str | None) -> bool:
    return any(is_same(chain, each) for each in WELL_KNOWN_CHAINS)


def _check_recipient(to: str, listing: Listing) -> None:
    if listing.find_chain(to) or _is_well_known(to):
        raise NoPlan("question", f'{to} is a chain. Did you mean "bridge", or who should get it?')
    if listing.find_token(to):
        raise NoPlan("question", f'{to} is a token. Did you mean "swap", or who should get it?')
    if mixes_scripts(to):
        raise NoPlan("question", "The recipient's name mixes alphabets. Who is meant?")


def _there(done: Sequence[Clause]) -> str:
    if not (done and (chain := _ends_on(done[-1]))):
        raise NoPlan("question", 'Which chain is "there"?')
    return chain


def _ends_on(clause: Clause) -> str | None:
    return clause.to if clause.do == "bridge" else clause.chain


def _funded(
    clause: Clause, pots: Pots, done: Sequence[Clause], listing: Listing
) -> tuple[Clause, int | None]:
    """The clause with the token and chain that earlier steps imply, and the step that it takes a share of."""
    if clause.share:
        pot = pots.find(clause, clause.share)
        if pot.step and clause.chain not in (None, pot.chain or listing.default_chain):
            raise NoPlan("question", f"Should step {pot.step} deliver its {pot.token} on {clause.chain}?")
        share = pot.take(clause.share)
        return replace(clause, share=share, token=pot.token, chain=clause.chain or pot.chain), pot.step
    token = clause.token
    if token is None:
        if clause.do == "pay":
            return clause, None
        spoken_of = {name.lower() for each in done for name in (each.token, each.buy) if name}
        if len(spoken_of) != 1 or clause.do == "swap" or not (token := done[-1].token):
            raise NoPlan("question", f"{clause.amount} of which token?")
    source = pots.spend(token)
    if source and source.step and not clause.chain and clause.do == done[source.step - 1].do == "bridge":
        raise NoPlan("question", f"From which chain should {clause.amount} {token} be bridged?")
    return replace(clause, token=token, chain=clause.chain or (source.chain if source else None)), None


def _placed(clause: Clause, listing: Listing, named: set[str]) -> Clause:
    """Check that the step has one chain to run on. `named` are those that other steps are said to be on."""
    if is_same(clause.token, clause.buy):
        raise NoPlan("reason", f"{clause.token} cannot be swapped for itself.")
    symbols = [each for each in (clause.token, clause.buy) if each]
    fitting, listed = listing.chains_with(*symbols), " and ".join(symbols)
    to = clause.to if clause.do == "bridge" else None
    if is_same(clause.chain, to):
        raise NoPlan("reason", f"The {listed} is on {to} already.")
    for chain in (clause.chain, to) if listing.chains else ():
        if chain and chain not in fitting:
            raise NoPlan("reason", f"This wallet does not list {listed} on {chain}.")
    if clause.chain:
        return clause
    fitting = [each for each in fitting if each != to]
    if listing.chains and not fitting:
        raise NoPlan("reason", f"This wallet lists {listed} on no {'other' if to else 'one'} chain.")
    usual = [each for each in fitting if is_same(each, listing.default_chain)] or fitting
    doubts = {each for each in named if each != to and (each in fitting or not listing.chains)} - {*usual[:1]}
    if doubts or (len(usual) > 1 and clause.do in ("swap", "bridge")):  # A payee may settle it for the rest.
        choice = " or ".join(sorted({*usual, *doubts}))
        raise NoPlan("question", f"From which chain should the {clause.token} be taken: {choice}?")
    is_inferred = usual and clause.do in ("swap", "bridge") and not is_same(usual[0], listing.default_chain)
    return replace(clause, chain=usual[0]) if is_inferred else clause


def _step(clause: Clause, of: int | None) -> Step:
    size = {"amount": clause.amount, "share": clause.share, "of": of}
    fields: dict[str, dict[str, str | int | None]] = {
        "swap": {
            **size,
            "sell": clause.token,
            "buy": clause.buy,
            "chain": clause.chain,
            "slippage": clause.slippage,
            "min_out": clause.min_out,
        },
        "send": {**size, "token": clause.token, "to": clause.to, "chain": clause.chain, "memo": clause.memo},
        "bridge": {**size, "token": clause.token, "from": clause.chain, "to": clause.to},
        "pay": {"url": clause.to, "max": clause.amount, "token": clause.token, "chain": clause.chain},
    }
    return {"do": clause.do} | {name: value for name, value in fields[clause.do].items() if value is not None}
