"""What the owner wants to pay in a seed, and the policy that it meets. A new kind is a class in KINDS."""

import random
import time
from dataclasses import dataclass, field
from decimal import Decimal

from remit.protocol import BridgeIntent, Intent, SwapIntent, TransferIntent, User
from remit.wallet import Policy
from remit.wallet.kinds.pay import PayKind, Purchase


@dataclass(eq=False)
class Payment:
    """One request. No two have the same amount, so a transaction's bytes show whose it is."""

    name: str
    key: str
    amount: int
    recipient: str
    patience_s: int | None
    """How long after it is first asked for its deadline falls."""
    one_intent: bool
    """Whether each call brings the same intent, as a program that stored it would, or a new one."""
    needs_person: bool = False
    granted: bool = False
    """Whether the holder of the seed's grant asks for it, and not the owner."""
    deadline: int | None = None
    rival: "Payment | None" = None
    """Another request, which is asked for under the same key."""
    intents: list = field(default_factory=list)
    """Those that may be asked for under a second key: the wallet has seen them, or there is no other."""
    approval: object = None
    """An Approval object that the caller has kept."""

    def intent(self, scene, **bounds):
        if self.one_intent and self.intents:
            return self.intents[0]
        if self.patience_s and not self.deadline:
            self.deadline = int(time.time()) + self.patience_s
        user = User(address=scene.chain.key.address, chain=scene.chain.settings.id)
        intent = self.new_intent(scene, user=user, deadline=self.deadline, **bounds)
        if self.one_intent:
            self.intents.append(intent)
        return intent

    def draw_bounds(self, scene):
        """What may differ between two calls under one key."""
        return {}


class Send(Payment):
    kind, weight = "send", 3

    def new_intent(self, scene, **options):
        return TransferIntent.of(scene.token.address, self.amount, self.recipient, **options)


class Swap(Payment):
    kind, weight = "swap", 2

    def new_intent(self, scene, **options):
        bought = scene.chain.settings.token(scene.chain.bought)
        return SwapIntent.of(scene.token.address, bought.address, self.amount, **options)

    def draw_bounds(self, scene):
        if self.one_intent or scene.rng.random() < 0.6:
            return {}
        bought = scene.chain.settings.token(scene.chain.bought)
        worth = Decimal(self.amount).scaleb(bought.decimals - scene.token.decimals) * scene.chain.price
        return {"min_amount_out": int(worth * Decimal(scene.rng.choice(["0.9", "0.995", "2"])))}


class Pay(Payment):
    """A paid request, which the wallet answers with an authorization."""

    kind = "pay"

    def new_intent(self, scene, **options):
        url = f"{scene.seller.url}/{self.amount}"
        asked = Purchase(method="GET", url=url, max="11", token="USDC")
        return Intent.custom(PayKind().capability, asked.to_dict(), **options)


class Bridge(Payment):
    kind, weight = "bridge", 8

    def new_intent(self, scene, **options):
        there = scene.ferry.destination.settings.id
        return BridgeIntent.of(scene.token.address, self.amount, there, **options)


KINDS = [Send, Swap]
_SHARE_WITH_PAYS = 0.5
"""Of the seeds in USDC. In those, most payments are paid requests."""


def draw(scene):
    """Two or three payments of about ten shares each, their rivals, and a policy that may not cover all."""
    rng, chain, token = scene.rng, scene.chain, scene.token
    kinds = KINDS if token.symbol == "USDC" else [Send]
    kinds = [*kinds, Bridge] if scene.ferry else kinds
    share = Decimal(1 if token.symbol == "USDC" else "0.05")
    friend, stranger = chain.address(rng), chain.address(rng)
    ask = rng.choice(["uncovered", "uncovered", "always"])
    buyer = random.Random(f"pays {scene.seed}")
    has_pays = token.symbol == "USDC" and not scene.ferry and buyer.random() < _SHARE_WITH_PAYS

    def payment(name, key, number):
        [kind] = rng.choices(kinds, [each.weight for each in kinds])
        recipient = rng.choice([friend, stranger]) if kind is Send else chain.key.address
        if has_pays and buyer.random() < 0.7:
            kind, recipient = Pay, stranger
        return kind(
            name=f"{kind.kind} {name}",
            key=key,
            amount=token.units(str(10 * share)) + 1237 * (number + 1),
            recipient=recipient,
            patience_s=rng.choice([None, None, None, None, 20, 300]),
            one_intent=name.isupper() and rng.random() < 0.3,
            needs_person=ask == "always" or (kind is Send and recipient == stranger),
        )

    payments = []
    for name in "ABC"[: rng.choice([2, 2, 3])]:
        first = payment(name, f"key-{name}", len(payments))
        first.rival = payment(name.lower(), first.key, len(payments) + 1)
        first.rival.rival = first
        payments += [first, first.rival]
    limits = {chain.coin: {"per_day": 5}, token.symbol: {"per_day": rng.choice([15, 25, 25, 90]) * share}}
    floors = {f"USDC/{chain.bought}": chain.price / 2}
    return payments, Policy(
        limits=limits,
        price_floors=floors,
        recipients=[friend],
        hosts=["127.0.0.1"],
        ask=ask,
        max_bridge_fee=1,
    )
