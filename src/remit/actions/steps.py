"""Reads a plan's steps, as a person or a planner writes them, by the wallet's own lists. No node is asked."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Unpack

from remit.actions.arguments import arguments_for, as_text
from remit.actions.requests import PAY, REQUESTS, RequestType
from remit.chains.config import Chain, Token
from remit.protocol import ConfigError, Intent, ProtocolError, RemitError
from remit.protocol.formats import printable
from remit.protocol.intents import IntentOptions
from remit.wallet.bundles.parts import Share
from remit.wallet.directory import Directory
from remit.wallet.kinds import kind_named
from remit.wallet.kinds.plan import MAX_STEPS, MAX_WORDS_CHARS, PlanData, PlanKind
from remit.wallet.refusals import Refused
from remit.wallet.terms import shown_memo

VERBS = ("swap", "send", "bridge", "pay")
_SHARES = {"all": "100%", "half": "50%"}
_PERCENT = re.compile(r"(\d{1,3}(?:\.\d{1,6})?) ?%", re.ASCII)

Written = dict[str, str]


@dataclass(frozen=True)
class Wanted:
    """A step with its names resolved. With a share, the intent's amount is only a stand-in."""

    intent: Intent
    share: Share | None = None
    memo: str | None = None


def plan_intent(wallet: Directory, plan: object, **options: Unpack[IntentOptions]) -> Intent:
    """A plan in words, or as steps. Steps that are wrong in themselves are refused here."""
    if isinstance(plan, str):
        if not 0 < len(words := " ".join(plan.split())) <= MAX_WORDS_CHARS:
            raise ProtocolError(f"say what to do, in at most {MAX_WORDS_CHARS} characters", field="words")
        data = PlanData(words=words)
    else:
        steps = written_steps(plan)
        with suppress(Refused):  # That is for the wallet to say. A remote desk's stand-in knows no bridges.
            read_steps(wallet, steps)
        data = PlanData(steps=tuple(steps))
    return Intent.custom(PlanKind().capability, data.to_dict(), **options)


def written_steps(given: object) -> list[Written]:
    """Steps from JSON or Python, each field as text. `given` is their list, or an object that has it."""
    if isinstance(given, Mapping) and set(given) == {"steps"}:
        given = given["steps"]
    if isinstance(given, str) or not isinstance(given, Sequence) or not 0 < len(given) <= MAX_STEPS:
        raise ProtocolError(f'a plan is {{"steps": [...]}}, with 1 to {MAX_STEPS} steps')
    steps = []
    for number, step in enumerate(given, 1):
        if not isinstance(step, Mapping):
            raise ProtocolError(f"step {number} should be an object")
        written = {}
        for name, value in step.items():
            try:
                text = as_text(f"{value:f}" if isinstance(value, Decimal) else value)
            except ValueError as error:
                raise ProtocolError(f"step {number}: {printable(str(name), 60)} {error}") from None
            if not isinstance(text, str | None):
                raise ProtocolError(f"step {number}: {printable(str(name), 60)} should be text")
            if text and text.strip():
                written[str(name)] = text
        steps.append(written)
    return steps


def read_steps(wallet: Directory, steps: Sequence[Written]) -> list[Wanted]:
    """Raises an error that names the step and its field."""
    reader = _Reader(wallet)
    for number, step in enumerate(steps, 1):
        try:
            reader.add(dict(step))
        except (ProtocolError, ConfigError) as error:
            raise type(error)(f"step {number}: {error.message}", code=error.code) from None
        except Refused as refusal:
            raise Refused(refusal.reasons[0].code, f"step {number}: {refusal.message}") from None
    return reader.wanted


class _Reader:
    def __init__(self, wallet: Directory) -> None:
        self.wanted: list[Wanted] = []
        self._wallet = wallet
        self._delivered: dict[int, tuple[Chain, Token]] = {}
        """What each swap and bridge brings into the wallet, by the step's number."""

    def add(self, values: Written) -> None:
        if (verb := values.pop("do", "").strip().lower()) not in VERBS:
            raise ProtocolError(f"should be one of {', '.join(VERBS)}", field="do")
        request, share = REQUESTS[verb], None
        if request is not PAY:
            share = self._share(values)
            self._fill_in(request, values, share)
        given = arguments_for(verb).read(values).model_dump()
        intent = request.intent(self._wallet, given)
        if request is not PAY:
            self._follow_funds(verb, intent, share)
        self.wanted.append(Wanted(intent, share, shown_memo(given.get("memo"))))

    def _share(self, values: Written) -> Share | None:
        text, of = values.pop("share", "").strip().lower(), values.pop("of", None)
        if not text:
            if of is not None:
                raise ProtocolError("goes with a share, not with an amount", field="of")
            return None
        if "amount" in values:
            raise ProtocolError("give an amount or a share, not both")
        match = _PERCENT.fullmatch(_SHARES.get(text, text))
        if text != "rest" and not (match and 0 < Decimal(match[1]) <= 100):
            raise ProtocolError('should be "rest", or a percentage like "50%"', field="share")
        number = next((each for each in self._delivered if str(each) == (of or "").strip()), None)
        if of is not None and number is None:
            raise ProtocolError("should be the number of an earlier swap or bridge", field="of")
        values["amount"] = "1"
        return Share(percent=match and Decimal(match[1]), of=number)

    def _fill_in(self, request: RequestType, values: Written, share: Share | None) -> None:
        """A step that spends what an earlier one delivers runs where that arrived."""
        fields = {field.name: field for field in request.fields}
        token_field, chain_field = fields["amount"].unit or "", "chain" if "chain" in fields else "from"
        if share and share.of:
            values.setdefault(token_field, self._delivered[share.of][1].symbol)
            values.setdefault(chain_field, self._delivered[share.of][0].name)
        for chain, token in reversed(self._delivered.values()):
            if token.symbol.casefold() == values.get(token_field, "").strip().casefold():
                values.setdefault(chain_field, chain.name)

    def _follow_funds(self, verb: str, intent: Intent, share: Share | None) -> None:
        assert intent.user
        account = self._wallet.account(intent.user.chain)
        order = kind_named(verb).order(intent, None, account.chain, account.address, self._wallet.accounts)
        source = account.chain, order.token_in
        if share:
            self._check_share(share, source)
        arrives = self._wallet.account(order.destination or account.chain.id).chain, order.token_out
        if arrives != source:
            self._delivered[len(self.wanted) + 1] = arrives

    def _check_share(self, share: Share, source: tuple[Chain, Token]) -> None:
        feeding = [number for number, place in self._delivered.items() if place == source]
        if share.of and share.of not in feeding:
            chain, token = self._delivered[share.of]
            raise ProtocolError(f"step {share.of} delivers {token.symbol} on {chain.name}, and nothing else")
        if feeding and not share.of:
            why = f"step {feeding[-1]} changes the balance of {source[1].symbol}"
            raise ProtocolError(f"{why}; give an amount, or take a share of what that step delivers")
        others = [each.share for each in self.wanted if share.of and each.share and each.share.of == share.of]
        taken = sum(each.percent or 100 for each in others)
        if taken >= 100 or taken + (share.percent or 0) > 100:
            raise ProtocolError(f"the shares of step {share.of} come to more than all of it")


def check_against_words(wallet: Directory, steps: Sequence[Written], words: str) -> None:
    """A planner may name no payee, and write no text, that the owner or the words have not."""
    said = {word.strip("\"'`“”‘’<>()[],;.!?") for word in words.split()}  # noqa: RUF001
    said |= {word.lower() for word in said if word[:2].lower() == "0x"} | set(words.split())
    for number, step in enumerate(steps, 1):
        to = step.get("to", "").strip() if step.get("do", "").strip().lower() == "send" else ""
        is_known = not to or to in wallet.contacts or (to.lower() if to[:2].lower() == "0x" else to) in said
        strays = [] if is_known else ["to"]
        strays += ["url"] if "url" in step and step["url"] not in said else []
        strays += [name for name in ("data", "memo") if step.get(name, "") not in words]
        strays += [name for name in ("max_fee", "content_type") if name in step]
        if strays:
            why = f"the planner wrote a `{strays[0]}` in step {number} that is not in the request"
            raise RemitError(why, code="invalid_plan")
