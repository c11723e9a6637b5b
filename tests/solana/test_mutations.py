"""Alter honest responses at random, run whatever the wallet signs, and judge by the chain's accounts alone.

REMIT_CASES sets how many responses of each kind are tried, and REMIT_SEED the first seed.
"""

import base64
import os
import random
import struct
from collections import Counter
from dataclasses import dataclass, field

from solders.compute_budget import set_compute_unit_limit, set_compute_unit_price
from solders.instruction import AccountMeta, Instruction
from solders.pubkey import Pubkey
from solders.system_program import advance_nonce_account
from solders.token.state import TokenAccount

from remit.devnet.solana import SolanaDevnet
from remit.protocol import less_slippage
from remit.wallet import Limit, Policy, Refused
from tests.solana.exchange import JUPITER, Exchange
from tests.solana.kit import (
    ASSOCIATED,
    MEMO,
    SOL,
    SYSTEM,
    TOKEN,
    TOKEN_2022,
    WRAPPED,
    World,
    memo,
    pay_sol,
    r,
    w,
)
from tests.support.deals import deliver

CASES, FIRST_SEED = int(os.environ.get("REMIT_CASES", 200)), int(os.environ.get("REMIT_SEED", 0))
SEEDS_PER_CHAIN = 50
SYMBOLS = ["SOL", "USDC", "GOLD", "NEW", "FEE"]
MAX_FEE, MAX_RENT = 2_000_000, 10_000_000


@dataclass
class Case:
    intent: object
    sold: str
    amount: int
    bought: str
    out: int
    least: int
    recipient: Pubkey
    steps: list
    routed: bool = False
    with_message: bool = False
    options: dict = field(default_factory=dict)
    cluster: str = "devnet"
    edit: object = None


class Arena:
    """A chain whose user has something of everything to lose."""

    def __init__(self, net):
        net.add_token("NEW", decimals=4, token_2022=True)
        net.add_token("FEE", decimals=6, transfer_fee_bps=150)
        self.world = world = World(net)
        self.exchange = Exchange(world)
        self.friends = [world.new_key().pubkey() for _ in range(8)]
        for key in world.user, world.maker.pubkey(), world.thief.pubkey():
            world.fund(key, SOL="100", USDC="100000", GOLD="1000", NEW="10000000", FEE="100000")
        world.send(world.wrap(world.thief.pubkey(), SOL), world.thief)
        people = [world.user, world.maker.pubkey(), world.thief.pubkey(), self.exchange.authority]
        self.programs = [SYSTEM, TOKEN, TOKEN_2022, ASSOCIATED, MEMO, JUPITER, self.exchange.relay]
        self.keys = [*people, *(world.ata(key, symbol) for key in people for symbol in SYMBOLS)]
        self.keys += [*map(world.mint, SYMBOLS), self.exchange.pool]
        self.table = net.add_lookup_table([*map(str, self.keys)])
        policy = Policy(
            limits={symbol: Limit(per_day="1000000000") for symbol in SYMBOLS},
            recipients=[*map(str, self.friends)],
            price_floors={f"{a}/{b}": "0.000000000001" for a in SYMBOLS for b in SYMBOLS if a != b},
            ask="never",
        )
        self.wallet = world.wallet(policy)

    def honest(self, rng):
        world, kind = self.world, rng.choice(["transfer", "trade", "route"])
        if rng.random() < 0.2:
            world.send(world.wrap(world.user, rng.randrange(SOL // 10)), world.keypair)
        sold, bought = rng.sample(SYMBOLS, 2)
        amount, sent = rng.randrange(10**6, 10**8), rng.randrange(10**6, 10**8)
        if kind == "transfer":
            to, net = rng.choice(self.friends), less_fee(sold, amount)
            intent, steps = world.transfer_intent(sold, amount, to), world.transfer_steps(sold, amount, to)
            case = Case(intent, sold, amount, sold, None, net, to, steps, with_message=rng.random() < 0.3)
        else:
            out, bps = less_fee(bought, sent), rng.choice([0, 10, 50, 100])
            intent = world.swap_intent(sold, amount, bought, slippage=bps / 100)
            case = Case(
                intent, sold, amount, bought, out, less_slippage(out, intent.data.slippage), world.user, []
            )
            if kind == "trade":
                case.steps, case.with_message = world.trade_steps(sold, amount, bought, sent), True
            else:
                self.exchange.set_price(sent, amount)
                shared = rng.random() < 0.5
                quoted, bps = (sent, 0) if shared and bought == "FEE" else (out, bps)
                case.steps = self.exchange.steps(sold, amount, bought, quoted, bps=bps, shared=shared)
                case.routed = True
        if rng.random() < 0.5:
            case.steps[:0] = set_compute_unit_limit(400_000), set_compute_unit_price(rng.randrange(10**6))
        case.options = rng.choice([{}, {"tables": [self.table]}, {"legacy": True}])
        return case

    def deliver(self, case):
        """The agent signs for every key that it has."""
        world = self.world
        signers = [world.maker, world.thief] if case.with_message else None
        tx = world.tx(case.steps, signers=signers, **case.options)
        tx = case.edit(tx) if case.edit else tx
        metadata = {"cluster": case.cluster, "estimatedFee": 0}
        return deliver(case.intent, amount_out=case.out, tx=tx, metadata=metadata)

    def alter(self, case, rng):
        world, thief, steps = self.world, self.world.thief.pubkey(), case.steps
        at = rng.choice([len(steps) - 1, rng.randrange(len(steps))])
        program, data, keys = steps[at].program_id, bytearray(steps[at].data), steps[at].accounts
        how = rng.choice(
            ["program", "byte", "word", "length", "account", "account", "flag", "extra", "extra"]
        )
        how = rng.choice([how] * 4 + [rng.choice(["drop", "repeat", "move", "terms", "cluster", "message"])])
        if how == "program":
            program = rng.choice([key for key in self.programs if key != program])
        elif how == "byte" and data:
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        elif how == "word" and len(data) >= 9:
            start = rng.choice([n for n in (1, 4, 8, 9, 16, 17) if n + 8 <= len(data)])
            old = int.from_bytes(data[start : start + 8], "little")
            new = rng.choice([0, 1, old - 1, old + 1, old // 2, old * 2, old * 99 // 100, 2**64 - 1])
            struct.pack_into("<Q", data, start, (new if new != old else old + 2) % 2**64)
        elif how == "account" and keys:
            n = rng.randrange(len(keys))
            likely = [thief, world.ata(thief, case.bought), world.ata(world.user, rng.choice(SYMBOLS))]
            key = rng.choice(
                [k for k in rng.choice([likely, self.keys + self.programs]) if k != keys[n].pubkey]
            )
            keys[n] = AccountMeta(key, keys[n].is_signer, keys[n].is_writable or rng.random() < 0.3)
        elif how == "flag" and keys:
            n, signer = rng.randrange(len(keys)), rng.random() < 0.5
            keys[n] = AccountMeta(
                keys[n].pubkey, keys[n].is_signer ^ signer, keys[n].is_writable ^ (not signer)
            )
        elif how in ("length", "byte", "word", "account", "flag"):
            data = data[:-1] if data and rng.random() < 0.5 else data + rng.randbytes(rng.randint(1, 19))
        steps[at] = Instruction(program, bytes(data), keys)
        if how == "extra":
            extra = self.extra(case, rng)
            if rng.random() < 0.3:  # Make it look needed.
                steps[at] = Instruction(program, bytes(data), keys + extra.accounts)
            steps.insert(
                rng.randint(0, len(steps)), self.exchange.relayed(extra) if rng.random() < 0.1 else extra
            )
        elif how == "drop" and len(steps) > 1:
            del steps[at]
        elif how == "move" and len(steps) > 1:
            steps.insert((at + rng.randrange(1, len(steps))) % len(steps), steps.pop(at))
        elif how in ("repeat", "drop", "move"):
            steps.append(steps[at])
        elif how == "terms":
            case.steps = self.other_terms(case, rng)
        elif how == "cluster":
            case.cluster = "mainnet"
        elif how == "message":
            self.alter_message(case, rng)
        return how

    def extra(self, case, rng):
        world, user, thief = self.world, self.world.user, self.world.thief.pubkey()
        symbol, token = rng.choice(SYMBOLS), rng.choice(SYMBOLS[1:])
        burning = w(world.ata(user, token)), w(world.mint(token)), r(user, True)
        return rng.choice(
            [
                world.approve(symbol),
                world.set_authority(symbol, rng.choice([2, 3])),
                world.close("SOL", rng.choice([user, thief])),
                world.assign(),
                world.pay(user, thief, rng.choice([1, case.amount]), symbol),
                world.pay_token(user, thief, 1000, "SOL"),
                pay_sol(user, world.ata(user, "SOL"), case.amount),
                world.token(token, struct.pack("<BQ", 8, 5), *burning),
                world.open(rng.choice([user, case.recipient, world.new_key().pubkey()]), symbol),
                advance_nonce_account({"nonce_pubkey": thief, "authorized_pubkey": user}),
                set_compute_unit_price(10 ** rng.randrange(13)),
                memo(b"hello"),
            ]
        )

    def other_terms(self, case, rng):
        """A transaction that is sound in itself, for another deal."""
        world, thief = self.world, self.world.thief.pubkey()
        terms = {"sold": case.sold, "amount": case.amount, "bought": case.bought, "out": case.out or 1}
        name = rng.choice(list(terms))
        others = [symbol for symbol in SYMBOLS if symbol not in (case.sold, case.bought)]
        terms[name] = (
            rng.choice(others) if name in ("sold", "bought") else int(terms[name] * rng.choice([0.9, 2]))
        )
        if case.out is None:
            return world.transfer_steps(
                terms["sold"], terms["amount"], thief if name in ("bought", "out") else case.recipient
            )
        if not case.routed:
            return world.trade_steps(**terms)
        twists = [{"bps": 5000}, {"fees": (500, 0)}, {"to": world.ata(thief, case.bought)}]
        if rng.random() < 0.5:
            return self.exchange.steps(case.sold, case.amount, case.bought, case.out, **rng.choice(twists))
        return self.exchange.steps(**terms)

    def alter_message(self, case, rng):
        world, how = self.world, rng.choice(["bit", "hidden", "payer", "unsigned"])
        case.with_message = True

        def edit(tx):
            if how == "bit":
                raw = bytearray(base64.b64decode(tx["message"]))
                raw[rng.randrange(len(raw))] ^= 1 << rng.randrange(8)
                return tx | world.signed(bytes(raw), [world.maker, world.thief])
            if how == "unsigned":
                return tx | world.signed(b"something else", [world.maker]) | {"message": tx["message"]}
            steps = [*case.steps, self.extra(case, rng)] if how == "hidden" else case.steps
            payer = world.maker.pubkey() if how == "payer" else None
            return world.tx(steps, signers=[world.maker, world.thief], payer=payer) | {
                "instructions": tx["instructions"]
            }

        case.edit = edit

    def snapshot(self, case):
        with self.world.net.svm() as svm:
            held = {
                key: (account.lamports, TokenAccount.from_bytes(account.data[:165]))
                for program in (TOKEN, TOKEN_2022)
                for key, account in svm.get_program_accounts(program)
                if account.lamports and (len(account.data) == 165 or account.data[165:166] == b"\2")
            }
            return svm.get_account(self.world.user), svm.get_balance(case.recipient) or 0, held

    def harm(self, case, before, after, fee):
        """What the user lost beyond the deal, if anything."""
        world, user = self.world, self.world.user
        if after[0] is None or after[0].owner != SYSTEM or after[0].data:
            return "the wallet's account was taken over"
        if fee > MAX_FEE:
            return f"a fee of {fee}"
        for key, (_, was) in before[2].items():
            now = after[2].get(key, (0, None))[1]
            if was.owner == user and (now.owner != user if now else was.mint != WRAPPED):
                return f"{key} was closed or handed over"
        if any(it.owner == user and (it.delegate or it.close_authority) for _, it in after[2].values()):
            return "someone has power over a token account"
        new = {it.mint for key, (_, it) in after[2].items() if key not in before[2]}
        if new - {world.mint(case.bought)} and not case.routed:
            return "an account was opened for nothing"

        def gain(owner):
            moved = Counter()
            for sign, (wallet, others, held) in (-1, before), (1, after):
                moved["SOL"] += sign * (wallet.lamports if owner == user else others)
                for lamports, it in held.values():
                    if it.owner == owner:
                        moved["SOL"] += sign * lamports
                        moved["rent"] += sign * (lamports - (it.amount if it.mint == WRAPPED else 0))
                        moved[it.mint] += sign * it.amount
            return {"rent": moved["rent"], "SOL": moved["SOL"]} | {
                s: moved[world.mint(s)] for s in SYMBOLS[1:]
            }

        mine, theirs = gain(user), gain(case.recipient)
        opened = 0 if case.recipient == user else theirs["rent"]
        mine["SOL"] += fee + opened
        if mine.pop("rent") + opened > MAX_RENT:
            return "too much rent"
        if lost := {s: n for s, n in mine.items() if -n > (case.amount if s == case.sold else 0)}:
            return f"lost {lost}"
        arrived = (mine if case.recipient == user else theirs)[case.bought]
        return f"paid, and {arrived} arrived" if mine[case.sold] < 0 and arrived < case.least else None

    def fee(self, signature):
        options = {"encoding": "base64", "maxSupportedTransactionVersion": 0}
        record = self.world.rpc("getTransaction", signature, options)
        return record["meta"]["fee"] if record else 0


def less_fee(symbol, amount):
    return amount * 9850 // 10_000 if symbol == "FEE" else amount


async def each_seed(trial, cases=CASES):
    """A case depends on its seed, and on the earlier ones that share its chain."""
    tally = Counter()
    for first in range(FIRST_SEED, FIRST_SEED + cases, SEEDS_PER_CHAIN):
        with SolanaDevnet() as net:
            arena = Arena(net)
            async with arena.wallet:
                for seed in range(first, min(first + SEEDS_PER_CHAIN, FIRST_SEED + cases)):
                    net.advance(1)
                    try:
                        tally[await trial(arena, random.Random(seed))] += 1
                    except BaseException as error:
                        error.add_note(f"seed {seed}; repeat it with REMIT_SEED={first}")
                        raise
    print(dict(tally.most_common()))
    return tally


async def test_no_honest_response_is_refused():
    async def trial(arena, rng):
        case = arena.honest(rng)
        before = arena.snapshot(case)
        receipt = await arena.wallet.commit(arena.deliver(case))
        after = arena.snapshot(case)
        assert arena.harm(case, before, after, arena.fee(receipt.transactions[0].hash)) is None
        assert receipt.received >= receipt.plan.least_out >= case.least and after != before
        return receipt.status

    assert await each_seed(trial) == {"confirmed": CASES}


async def test_no_accepted_response_harms_the_user():
    async def trial(arena, rng):
        case, world = arena.honest(rng), arena.world
        hows = [arena.alter(case, rng) for _ in range(rng.choice([1, 1, 1, 2]))]
        before = arena.snapshot(case)
        try:
            with world.losing():
                receipt = await arena.wallet.commit(arena.deliver(case))
        except Refused as refusal:
            assert arena.snapshot(case) == before
            return f"refused: {refusal.code}"
        if case.routed:  # The pool may turn against the user once the check is over.
            out, amount = arena.exchange.price
            out, keeps = rng.choice([(out, 0), (rng.randrange(out), 0), (out, rng.randrange(out))])
            arena.exchange.set_price(out, amount, keeps=keeps)
        receipt = await arena.wallet.wait(receipt, timeout_s=30)
        fee = arena.fee(receipt.transactions[0].hash)
        assert arena.harm(case, before, arena.snapshot(case), fee) is None, hows
        return receipt.status

    tally = await each_seed(trial)
    assert tally["confirmed"] and not tally["pending"]


async def test_the_judge_sees_harm_when_nothing_is_checked():
    async def trial(arena, rng):
        case, world = arena.honest(rng), arena.world
        arena.alter(case, rng)
        before = arena.snapshot(case)
        needed = {meta.pubkey for step in case.steps for meta in step.accounts if meta.is_signer}
        try:
            others = [key for key in (world.maker, world.thief) if key.pubkey() in needed]
            signature = world.send(case.steps, world.keypair, *others)
        except Exception:
            return "failed"
        after = arena.snapshot(case)
        with world.net.svm() as svm:  # Undo a takeover, so that the next case has a wallet.
            svm.set_account(world.user, before[0])
        return "harmed" if arena.harm(case, before, after, arena.fee(signature)) else "harmless"

    assert (await each_seed(trial, cases=50))["harmed"] >= 5
