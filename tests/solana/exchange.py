"""A stand-in for Jupiter on the devnet, with one pool, and a program that relays any call."""

import struct

from solders.account import Account
from solders.instruction import Instruction
from solders.pubkey import Pubkey

from tests.solana import sbf
from tests.solana.kit import SOL, pay_sol, r, w
from tests.support.deals import deliver

JUPITER = Pubkey.from_string("JUP6LkbZbjS1jKKwapdHNy74zcZ3tLUZoi5QNyVTaV4")
EVENTS = Pubkey.from_string("D8cy77BBepLMngZx6ZukaTff5hCt1HrWyKk3Hnd9oitf")
ROUTE = bytes([187, 100, 250, 204, 49, 196, 175, 20])
SHARED_ROUTE = bytes([209, 152, 83, 147, 124, 254, 216, 233])


class Exchange:
    def __init__(self, world):
        self.world = world
        self.venue, self.relay, self.pool = (world.new_key().pubkey() for _ in range(3))
        self.authority, self.bump = Pubkey.find_program_address([], JUPITER)
        with world.net.svm() as svm:
            for key, code in (JUPITER, sbf.router()), (self.venue, sbf.relay()), (self.relay, sbf.relay()):
                svm.add_program(key, code)
        world.net.advance(1)
        world.fund(self.authority, SOL="1", **{token.symbol: "100000" for token in world.net.chain.tokens})
        maker, vault = world.maker.pubkey(), world.ata(self.authority, "SOL")
        filling = [pay_sol(maker, vault, 500 * SOL), world.token("SOL", b"\x11", w(vault))]
        world.send([world.open(self.authority, "SOL", maker), *filling], world.maker)
        world.settings["programs"] = {
            "jupiter": {"kind": "jupiter", "address": str(JUPITER)},
            "orca": {"kind": "venue", "address": str(self.venue)},
        }
        self.set_price(1, 1)

    def set_price(self, out, amount, *, takes_more=0, keeps=0):
        self.price = out, amount
        data = struct.pack("<5Q", out, amount, takes_more, self.bump, keeps)
        with self.world.net.svm() as svm:
            svm.set_account(self.pool, Account(SOL, data, self.venue))

    def route(self, sold, amount, bought, out, *, bps=50, fees=(0, 0), shared=False, to=None, venue=None):
        world, user = self.world, self.world.user
        source, destination = w(world.ata(user, sold)), w(world.ata(user, bought))
        mints = [r(find(symbol)) for find in (world.mint, world.program) for symbol in (sold, bought)]
        vaults = [w(world.ata(self.authority, symbol)) for symbol in (sold, bought)]
        if shared:
            keys = [r(self.authority), r(user, True), source, *vaults, w(to) if to else destination, *mints]
        else:
            keys = [r(user, True), source, destination, *mints, w(to) if to else r(JUPITER)]
        keys += [r(EVENTS), r(JUPITER), r(venue or self.venue), w(self.pool), r(self.authority), *vaults]
        terms = struct.pack("<QQHHH", amount, out, bps, *fees) + struct.pack("<IBHBB", 1, 3, 10_000, 0, 1)
        return Instruction(JUPITER, (SHARED_ROUTE + b"\0" if shared else ROUTE) + terms, keys)

    def around(self, sold, amount, bought):
        """The setup and the cleanup that go with a route."""
        world = self.world
        setup = [*(world.wrap(world.user, amount) if sold == "SOL" else []), world.open(world.user, bought)]
        return setup, [world.close("SOL")] if "SOL" in (sold, bought) else []

    def steps(self, sold, amount, bought, out, **options):
        setup, cleanup = self.around(sold, amount, bought)
        return [*setup, self.route(sold, amount, bought, out, **options), *cleanup]

    def swap(self, sold, amount, bought, out, steps=None, intent=None, **options):
        self.set_price(out, amount)
        tx = self.world.tx(steps or self.steps(sold, amount, bought, out, **options))
        return deliver(self.world.swap_intent(sold, amount, bought, **intent or {}), amount_out=out, tx=tx)

    def relayed(self, instruction):
        return Instruction(self.relay, instruction.data, [r(instruction.program_id), *instruction.accounts])
