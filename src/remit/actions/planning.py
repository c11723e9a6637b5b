"""Puts a plan's words to auction. A planner is trusted no more than any agent."""

from dataclasses import dataclass
from typing import Any

from remit.actions.auction import Auction
from remit.actions.steps import Written, check_against_words, read_steps, written_steps
from remit.protocol import Delivery, ProtocolError, ReasoningIntent, RemitError, TextResponse
from remit.protocol.formats import printable
from remit.protocol.wire import load_json
from remit.sdk import Client, IntentFailed
from remit.wallet import Wallet
from remit.wallet import events as on
from remit.wallet.books import Claim

_MAX_ANSWER_CHARS = 16_384
_SHOWN_CHARS = 300
_SAYINGS = {"question": ("needs_clarification", "asks"), "reason": ("cannot_plan", "says")}
_ADVICE = 'say it more plainly, like "swap 100 USDC for WETH and send half to bob", or write it as JSON'


@dataclass(frozen=True)
class Planning:
    client: Client
    wallet: Wallet
    claim: Claim

    async def steps_for(self, words: str) -> list[Written]:
        """Store the first answer that can be used. A planner's question or reason is raised."""
        claim, problems = self.claim, list[RemitError]()
        asked = ReasoningIntent.of(
            words, context=self._context(), max_fee=claim.payment.intent.metadata.max_fee
        )

        async def vet(delivery: Delivery) -> None:
            try:
                self._read(delivery, words)
            except RemitError as error:
                problems.append(error)
                # The planner is told the code, and none of the owner's names.
                raise RemitError("the wallet cannot use this plan", code=error.code) from None

        auction = Auction(self.client, self.wallet, claim, is_repeat=False, intent=asked)
        try:
            delivery = await auction.for_a_plan(vet)
        except IntentFailed as failure:
            if worth_telling := [each for each in problems if each.code != "declined"]:
                raise worth_telling[0] from None
            if problems or failure.code == "no_quotes":
                raise RemitError(
                    f"no planner understands all of this; {_ADVICE}", code="cannot_plan"
                ) from None
            raise
        answer, bids = self._read(delivery, words), claim.payment.story.bids
        name = next((bid.agent_name for bid in bids if bid.agent_id == delivery.response.agent_id), "")
        earns = delivery if self.wallet.fees.due(delivery.intent, delivery.quote) else None
        steps = None if isinstance(answer, RemitError) else tuple(answer)
        await claim.record(on.Planned(claim.runner, steps, name, earns))
        if isinstance(answer, RemitError):
            raise answer
        return answer

    def _context(self) -> dict[str, Any]:
        """Symbols and chains' names. No planner learns a contact, an address or a balance."""
        chains = [
            {"name": chain.name, "tokens": [token.symbol for token in (chain.native, *chain.tokens)]}
            for chain in self.wallet.chains
        ]
        return {"chains": chains} | ({"defaultChain": name} if (name := self.wallet.default_chain) else {})

    def _read(self, delivery: Delivery, words: str) -> list[Written] | RemitError:
        """The steps, or what the planner has to say. Raises if the next planner should be tried."""
        text = delivery.response.content if isinstance(delivery.response, TextResponse) else ""
        try:
            answer = load_json(text) if len(text) <= _MAX_ANSWER_CHARS else None
            given = {k: v for k, v in answer.items() if v is not None} if isinstance(answer, dict) else {}
            if set(given) == {"declined"}:
                raise RemitError("the planner declined", code="declined")
            for name, (code, verb) in _SAYINGS.items():
                if set(given) == {name}:
                    said = printable(str(given[name]), _SHOWN_CHARS).replace('"', "'")
                    return RemitError(f'the planner {verb}: "{said}"', code=code)
            steps = written_steps(given)
        except ProtocolError as error:
            raise RemitError(
                f"the planner's answer is no plan: {error.message}", code="invalid_plan"
            ) from None
        check_against_words(self.wallet, steps, words)
        steps = [_as_it_arrives(step, steps) for step in steps]
        try:
            read_steps(self.wallet, steps)
        except RemitError as error:
            raise RemitError(error.message, code="cannot_plan") from None
        return steps


def _as_it_arrives(step: Written, steps: list[Written]) -> Written:
    """A planner knows what goes into a bridge, and only the wallet what comes out: WETH arrives as ETH."""
    source = next((each for number, each in enumerate(steps, 1) if str(number) == step.get("of")), {})
    bridged = source.get("token", "").casefold() if source.get("do") == "bridge" else None
    return {k: v for k, v in step.items() if k not in ("token", "sell") or v.casefold() != bridged}
