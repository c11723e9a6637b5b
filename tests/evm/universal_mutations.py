"""Honest Universal Router swaps over any pools, and alterations of their commands. See mutations.py."""

from remit.agents.uniswap_pools import Pools
from remit.agents.uniswap_universal import universal_swap_calldata
from remit.chains.evm.abi import ZERO_ADDRESS
from remit.chains.evm.uniswap import THE_CALLER, THE_ROUTER, pack_path, unpack_path, v2_pair
from remit.chains.evm.universal import ALLOW_REVERT, EXECUTE_BY, ROUTER_BALANCE, Action, Command, Encoding
from remit.protocol import NATIVE, less_slippage
from tests.evm.owners import THIEF
from tests.evm.universal_world import HOOKS, NAME

KINDS = ["field"] * 8 + ["insert"] * 4 + ["drop", "reorder", "code", "theft"]


async def random_legs(rng, owner, intent):
    """One to three routes that share no pool, as (path, hops, amount in, amount out)."""
    chain, swap, pools = owner.world.chain, intent.data, Pools(owner.world.chain, NAME)
    first, goal, weth = (chain.pooled(token) for token in (swap.input_token, swap.output_token, NATIVE))
    path = [first, goal] if weth in (first, goal) else [first, weth, goal]
    legs, used, left = [], set(), swap.amount
    for remaining in range(
        rng.choice([1, 1, 2] if "USDT" in map(_symbol(chain), path) else [1, 2, 3]), 0, -1
    ):
        amount = share = left if remaining == 1 else left * rng.randint(20, 50) // 100
        hops, left = [], left - share
        for at in range(len(path) - 1):
            free = [hop for hop in pools.between(path[at], path[at + 1]) if hop not in used]
            replies = await owner.rpc.batch(*(pools.question(hop, amount) for hop in free))
            priced = [(hop, pools.amount_out(hop, amount, r)) for hop, r in zip(free, replies, strict=True)]
            hop, amount = rng.choice([each for each in priced if each[1]])
            hops.append(hop)
        used.update(hops)
        legs.append((path, hops, share, amount))
    return legs


def _symbol(chain):
    return lambda address: chain.token(address).symbol


def transaction(world, intent, legs):
    """Each leg pays the recipient, and their minimums add up to the intent's."""
    swap, router, deadline = intent.data, world.chain.routers[NAME], world.now() + 1200
    floors = [less_slippage(out, swap.slippage) for *_, out in legs]
    floors[-1] += less_slippage(sum(out for *_, out in legs), swap.slippage) - sum(floors)
    ends = {"native_in": swap.input_token == NATIVE, "native_out": swap.output_token == NATIVE}
    commands, inputs = b"", []
    for (path, hops, amount, _), least in zip(legs, floors, strict=True):
        terms = {
            "amount_in": amount,
            "min_out": least,
            "recipient": intent.user.address,
            "deadline": deadline,
        }
        more, theirs, _ = EXECUTE_BY.decode(
            universal_swap_calldata(path, hops, router.version, **terms, **ends)
        )
        commands, inputs = commands + more, [*inputs, *theirs]
    data, value = EXECUTE_BY.encode(commands, inputs, deadline), swap.amount if ends["native_in"] else 0
    return {"to": router.address, "data": "0x" + data.hex(), "value": str(value), "gasLimit": "900000"}


class Alterer:
    def __init__(self, rng, world, intent):
        self.rng, self.encoding = rng, Encoding(world.chain.routers[NAME].version)
        self.amount = intent.data.amount
        self.sold, self.bought = map(world.chain.pooled, (intent.data.input_token, intent.data.output_token))
        self.tokens = [ZERO_ADDRESS, *(token.lower() for token in world.tokens.values())]
        pairs = [v2_pair(world.v2_factory, world.tokens["WETH"], token) for token in (self.sold, self.bought)]
        self.holders = [THIEF, THIEF, THE_CALLER, THE_ROUTER, intent.user.address.lower(), HOOKS, *pairs]

    def alter(self, kind, data):
        commands, inputs, deadline = EXECUTE_BY.decode(data)
        return EXECUTE_BY.encode(*self._steps(kind, Command, commands, inputs), deadline)

    def _steps(self, kind, level, codes, inputs):
        rng, pack = self.rng, self.encoding.pack
        steps = [
            [level(c), *self.encoding.decode(level(c), each)] for c, each in zip(codes, inputs, strict=True)
        ]
        at = rng.randrange(len(steps))
        if steps[at][0] is Command.V4_SWAP and kind != "theft" and (kind == "field" or rng.random() < 0.6):
            steps[at][1:] = self._steps(kind, Action, *steps[at][1:])
        elif kind == "field":
            steps[at][1:] = self._changed(steps[at][1:])
        elif kind == "insert":
            steps.insert(rng.randrange(len(steps) + 1), rng.choice([steps[at], *self._extras(level)]))
        elif kind == "drop":
            del steps[at]
        elif kind == "reorder":
            rng.shuffle(steps)
        elif kind == "theft":  # The input goes to a thief, and the output is whatever lies in the router.
            take = (Command.PERMIT2_TRANSFER_FROM, self.sold, THIEF, self.amount)
            steps = [
                take,
                rng.choice(
                    [(Command.SWEEP, self.bought, THE_CALLER, 1), (Command.UNWRAP_WETH, THE_CALLER, 1)]
                ),
            ]
        elif kind == "code":
            code = rng.choice([codes[at] | ALLOW_REVERT, codes[at] | 0x40, rng.randrange(0x22)])
            return codes[:at] + bytes([code]) + codes[at + 1 :], inputs
        return pack(steps)

    def _extras(self, level):
        rng = self.rng
        token, to = rng.choice([self.sold, self.bought, *self.tokens]), rng.choice(self.holders)
        units = rng.choice([0, 1, self.amount // 100])
        if level is Action:
            settle = (Action.SETTLE, token, units, rng.random() < 0.5)
            return [
                settle,
                (Action.TAKE, token, to, units),
                (Action.TAKE_ALL, token, units),
                (Action.SETTLE_ALL, token, units),
            ]
        return [
            (Command.SWEEP, token, to, units),
            (Command.PERMIT2_TRANSFER_FROM, token, to, units),
            (Command.UNWRAP_WETH, to, units),
            (Command.WRAP_ETH, to, rng.choice([units, ROUTER_BALANCE])),
            (
                Command.V2_SWAP_EXACT_IN,
                to,
                rng.choice([units, ROUTER_BALANCE]),
                0,
                [self.bought, self.sold],
                False,
            ),
        ]

    def _changed(self, value):
        """The same type, with one thing in it different."""
        rng = self.rng
        match value:
            case bool():
                return not value
            case int() if value == ROUTER_BALANCE:
                return rng.choice([0, 1, self.amount])
            case int() if value <= 10_000:
                return rng.choice([0, 1, 60, 100, 500, 3000])
            case int():
                return rng.choice([0, 1, value + 1, value - 1, value * 99 // 100, value // 2, value * 2])
            case str():
                return rng.choice([*self.tokens, *self.holders])
            case b"":
                return b"\1"
            case bytes():
                path = unpack_path(value)
                return pack_path(
                    rng.choice([path, self._changed(path)]), [rng.choice([500, 3000]) for _ in path[1:]]
                )
        at = rng.randrange(len(value))
        return [*value[:at], self._changed(value[at]), *value[at + 1 :]]
