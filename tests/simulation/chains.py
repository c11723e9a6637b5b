"""The two embedded chains: how to read the truth from each, and what can befall it."""

import base64
import json
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

import rlp
from eth_utils import keccak
from solders.keypair import Keypair
from solders.message import from_bytes_versioned, to_bytes_versioned
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from remit.agents.evm_transfer import evm_transfer_agent
from remit.agents.market_maker import market_maker_agent
from remit.agents.solana_transfer import solana_transfer_agent
from remit.agents.uniswap import uniswap_agent
from remit.chains.evm import EvmKey
from remit.chains.evm.abi import APPROVE, TRANSFER, Function, unhex
from remit.chains.evm.across import DEPOSIT, Deposit
from remit.chains.evm.authorizations import Authorization
from remit.chains.evm.uniswap import v2_swap_calldata
from remit.chains.rpc import RpcError
from remit.chains.solana import SolanaKey
from remit.devnet.evm import EvmDevnet
from remit.devnet.evm.devnet import BRIDGE
from remit.devnet.evm.views import log_views, wire
from remit.devnet.solana import SolanaDevnet

GWEI = 10**9
_ALLOWANCE = Function("allowance", "address", "address")
WHALE = b"simulation's whale.."
_RELAYER, _FEE_PAYER = EvmKey(b"r" * 32), Keypair.from_seed(b"f" * 32)


@dataclass(eq=False)
class Signed:
    """What the wallet had its key sign, read from the bytes."""

    role: str
    """`action`, `approve`, `revoke`, or `empty` for one that only takes a nonce."""
    payment: object
    slot: object
    """Of those that share a slot, at most one can land."""
    hash: str
    raw: bytes | None = None
    max_fee: int = 0
    least_out: int | None = None
    """The minimum that a swap's own bytes enforce, or a deposit's output."""
    does: tuple[str, str, int] | None = None
    """On EVM: "swap", "bridge" or the recipient of a token; the token's symbol; and how much leaves."""
    valid_before: int | None = None
    """Set for an EIP-3009 authorization, whose `hash` and `slot` are its nonce."""
    chain: object = None
    call: object = None
    at: float = 0
    """When the signer returned."""
    left_at: float | None = None
    """When it was first sent to a node or a seller."""


@dataclass(frozen=True)
class Landing:
    succeeded: bool
    final: bool
    at: int
    fee: int


class Evm:
    coin, bought, send_method = "ETH", "WETH", "eth_sendRawTransaction"
    price = Decimal("0.0005")

    def __init__(self, stack, *name_and_number):
        self.devnet = devnet = stack.enter_context(EvmDevnet(*name_and_number))
        self._ledger = devnet._ledger
        self._usdc = devnet.chain.token("USDC").address
        self._router = devnet.chain.router("alpha").address
        self.bridge = devnet.chain.bridges[BRIDGE].address
        devnet.fund("0x" + WHALE.hex(), USDC="1000000", WETH="100")
        devnet.fund(_RELAYER.address, ETH="1000")
        with self._ledger.editing() as machine:
            machine.call(WHALE, unhex(self._usdc), APPROVE.encode(self._router, 2**255))
            for token in devnet.chain.tokens:
                machine.call(WHALE, unhex(token.address), APPROVE.encode(self.bridge, 2**255))
        self._start = self._ledger.head.number

    def agents(self, url):
        chain = self.devnet.chain.model_copy(update={"rpc": url})
        return [uniswap_agent(chain, "alpha"), evm_transfer_agent(chain)]

    def begin(self, rng, token, key=None, finalities=(1, 3, 3)):
        """Go back to the first state, so that a seed does not depend on those before it, and fund a key."""
        self._ledger.waiting.clear()
        self.sent_elsewhere, self._held = [], {}
        self._ledger.rewind(self._ledger.head.number - self._start)
        self.calm()
        self.key = key or EvmKey(rng.randbytes(32))
        self._account = unhex(self.key.address)
        self._finality, self._final, self._simulated = rng.choice(finalities), 0, {}
        self.devnet.fund(self.key.address, ETH="10", **({"USDC": "1000"} if token == "USDC" else {}))
        self.devnet.mine(self._finality)
        settings = {"finality": self._finality, "max_network_fee": rng.choice(["0.02", "0.02", "0.002"])}
        self.settings = self.devnet.chain.model_copy(update=settings)

    def address(self, rng):
        return EvmKey(rng.randbytes(32)).address

    def answer(self, call):
        """py-evm is slow, so the very same simulation on the very same state is run only once."""
        if call["method"] not in ("eth_simulateV1", "eth_call"):
            return self.devnet._server.answer(call)
        same = self._ledger.head.hash, self._ledger.now(), json.dumps(call["params"])
        if same not in self._simulated:
            self._simulated[same] = self.devnet._server.answer(call)
        return self._simulated[same] | {"id": call["id"]}

    def answer_late(self, call):
        """As a node that is one block behind."""
        with self._without_head():
            return self.answer(call)

    # The truth

    def read(self, payload, signature, payments):
        fields = rlp.decode(payload[1:])
        _, nonce, _, price, gas = map(int.from_bytes, fields[:5])
        to, value, data = fields[5], int.from_bytes(fields[6]), fields[7]
        words = [int.from_bytes(data[at : at + 32]) for at in range(4, len(data), 32)]
        payment = next((each for each in payments if each.amount in (value, *words)), None)
        role = "empty" if to == self._account else "action"
        if data[:4] == APPROVE.selector:
            role = "approve" if words[1] else "revoke"
        r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:64])
        raw = b"\x02" + rlp.encode([*fields, signature[64], r, s])
        least_out, does, symbol = None, None, lambda at: self.settings.find_token(at).symbol
        if to == unhex(self._router):
            least_out, does = words[1], ("swap", symbol(f"0x{words[-2]:040x}"), words[0])
        elif DEPOSIT.matches(data):
            deposit = Deposit.decode(data)
            least_out = deposit.output_amount
            does = "bridge", symbol(deposit.input_token), deposit.input_amount
        elif TRANSFER.matches(data):
            does = f"0x{words[0]:040x}", symbol("0x" + to.hex()), words[1]
        return Signed(role, payment, nonce, "0x" + keccak(raw).hex(), raw, gas * price, least_out, does)

    def read_typed(self, data, signature, payments):
        terms = data["message"]
        payment = next(each for each in payments if each.amount == int(terms["value"]))
        return Signed(
            "action", payment, terms["nonce"], terms["nonce"], valid_before=int(terms["validBefore"])
        )

    def terms_for(self, payee):
        return {"name": "USD Coin", "version": "2"}

    def hold(self, payload):
        """Keep an authorization as its payee would, and return its name."""
        given = Authorization.from_dict(payload)
        self._held[given.nonce] = given
        return given.nonce

    def collect(self, name):
        nonce = self._ledger.next_nonce(unhex(_RELAYER.address))
        fields = [self.settings.number, nonce, GWEI, 900 * GWEI, 200_000, unhex(self._usdc), 0]
        fields += [self._held[name].calldata(), []]
        signature = _RELAYER._key.sign_msg(b"\x02" + rlp.encode(fields))
        self._submit(b"\x02" + rlp.encode([*fields, *signature.vrs]))

    def hash_of(self, sent):
        return "0x" + keccak(unhex(sent)).hex()

    def landing(self, signed):
        if signed.valid_before:
            uses = (
                Landing(True, block.number <= self._settled(), block.timestamp, 0)
                for block in self._ledger.blocks[self._start :]
                for sent, ran in block.transactions
                if unhex(signed.hash) in sent.data and not ran.error
            )
            return next(uses, None)
        if (found := self._ledger.mined.get(unhex(signed.hash))) is None:
            return None
        block, at = found
        sent, ran = block.transactions[at]
        price = min(sent.max_fee_per_gas, block.base_fee_wei + sent.max_priority_fee_per_gas)
        return Landing(not ran.error, block.number <= self._settled(), block.timestamp, ran.gas_used * price)

    def can_land(self, signed):
        """Whether its nonce is unspent, in the blocks that no reorganisation will undo."""
        final = self._ledger.blocks[self._start : self._settled() + 1]
        if signed.valid_before:
            is_used = (landing := self.landing(signed)) and landing.final
            return not is_used and final[-1].timestamp < signed.valid_before
        return signed.slot >= sum(t.sender == self._account for b in final for t, _ in b.transactions)

    def node_has(self, signed):
        waiting = self._ledger.waiting.get((self._account, signed.slot))
        return bool(self.landing(signed) or (waiting and waiting.hash == unhex(signed.hash)))

    def allowance(self):
        machine = self._ledger.after(self._ledger.head)
        return sum(
            int.from_bytes(machine.call(WHALE, unhex(token.address), asked).output)
            for token in self.settings.tokens
            for asked in (_ALLOWANCE.encode(self.key.address, each) for each in (self._router, self.bridge))
        )

    def logs(self, signed):
        """Of a transaction that is in a block, as a node gives them."""
        block, at = self._ledger.mined.get(unhex(signed.hash), (None, None))
        return [*map(wire, log_views(block.transactions[at][1]))] if block else []

    def blocks(self, *, final):
        return self._ledger.blocks[: self._settled() + 1 if final else None]

    # What befalls it. Each is given the scene, and returns its line of the story.

    def events(self):
        return {
            self.stall: 5,
            self.flow: 3,
            self.mine: 6,
            self.forget: 2,
            self.relay: 2,
            self.reorganise: 3,
            self.move_fee: 2,
            self.move_price: 2,
            self.spend_elsewhere: 1,
            self.drain: 1,
        }

    def stall(self, scene):
        self.devnet.pause_mining()
        return "transactions wait for a block"

    def flow(self, scene):
        self.devnet.resume_mining()
        return "transactions are mined at once"

    def mine(self, scene):
        self.devnet.mine(blocks := scene.rng.choice([1, 1, 3]))
        return f"{blocks} blocks are mined"

    def forget(self, scene):
        self._ledger.waiting.clear()
        return "the node empties its pool"

    def relay(self, scene):
        for signed in (each for each in scene.log.left() if each.chain is self):
            self.collect(signed.hash) if signed.valid_before else self._submit(signed.raw)
        return "a stranger relays all that was ever sent"

    def reorganise(self, scene):
        if not (depth := self._ledger.head.number - self._settled()):
            return self.mine(scene)
        self._final = self._settled()
        self.devnet.reorganise(depth := scene.rng.randint(1, depth))
        self.devnet.mine(depth)
        return f"{depth} blocks are replaced"

    def move_fee(self, scene):
        self.devnet.set_base_fee((gwei := scene.rng.choice([1, 2, 15])) * GWEI)
        return f"the base fee is {gwei} gwei"

    def move_price(self, scene):
        if not any(payment.kind == "swap" for payment in scene.payments):
            return self.mine(scene)
        path = [self._usdc, self.devnet.chain.wrapped_native]
        terms = {"amount_in": 30_000 * 10**6, "min_out": 0, "recipient": "0x" + WHALE.hex()}
        data = v2_swap_calldata(path, **terms, deadline=2**40, native_in=False, native_out=False)
        with self._ledger.editing() as machine:
            assert not machine.call(WHALE, unhex(self._router), data).error
        return "WETH gets 3% dearer"

    def spend_elsewhere(self, scene):
        """The owner uses the same key in another wallet, which outbids whatever waits."""
        nonce = self._ledger.after(self._ledger.head).state.get_nonce(self._account)
        fields = [self.settings.number, nonce, 50 * GWEI, 900 * GWEI, 21_000, WHALE, 1, b"", []]
        signature = self.key._key.sign_msg(b"\x02" + rlp.encode(fields))
        self.sent_elsewhere.append(raw := b"\x02" + rlp.encode([*fields, *signature.vrs]))
        self._submit(raw)
        return f"another wallet uses nonce {nonce}"

    def drain(self, scene):
        if scene.token.symbol != "USDC":
            return self.mine(scene)
        data = TRANSFER.encode("0x" + WHALE.hex(), self.devnet.balance(self.key.address, "USDC"))
        with self._ledger.editing() as machine:
            machine.call(self._account, unhex(self._usdc), data)
            machine.state.set_nonce(self._account, machine.state.get_nonce(self._account) - 1)
        return "the account's USDC is taken away"

    def calm(self):
        """The other wallet sends again what was dropped. This one never fills a nonce that is not its own."""
        for raw in self.sent_elsewhere:
            self._submit(raw)
        self.devnet.set_base_fee(GWEI)
        self.devnet.resume_mining()

    def finalise(self):
        self.devnet.mine(self._finality)

    def _settled(self):
        return max(self._final, self._ledger.head.number - self._finality + 1)

    def _submit(self, raw):
        try:
            self._ledger.submit(raw)
        except RpcError:
            return

    @contextmanager
    def _without_head(self):
        ledger = self._ledger
        head = ledger.blocks.pop()
        hidden = {sent.hash: ledger.mined.pop(sent.hash) for sent, _ in head.transactions}
        try:
            yield
        finally:
            ledger.blocks.append(head)
            ledger.mined.update(hidden)


class Solana:
    coin, bought, send_method = "SOL", "GOLD", "sendTransaction"
    price = Decimal("0.04")
    sent_elsewhere = ()

    def __init__(self, stack):
        self.devnet = stack.enter_context(SolanaDevnet())
        self._ledger = self.devnet._ledger
        self.devnet.fund(str(_FEE_PAYER.pubkey()), SOL="100")

    def agents(self, url):
        devnet, chain = self.devnet, self.devnet.chain.model_copy(update={"rpc": url})

        async def prices():
            return devnet.prices

        return [market_maker_agent(chain, devnet.maker, prices), solana_transfer_agent(chain)]

    def begin(self, rng, token):
        self._ledger.tick()
        self.calm()
        self.devnet.prices["GOLD"] = "25"
        self.devnet.delay_finality(rng.choice([0, 32]))
        self.key, self._sent = SolanaKey(rng.randbytes(32)), {}
        self.devnet.fund(self.key.address, SOL="10", USDC="1000")
        self.settings = self.devnet.chain

    def address(self, rng):
        return SolanaKey(rng.randbytes(32)).address

    def answer(self, call):
        return self.devnet._server.answer(call)

    def answer_late(self, call):
        """As a node whose statuses are 200 slots behind."""
        reply = self.answer(call)
        if call["method"] == "getSignatureStatuses" and (result := reply.get("result")):
            result["context"]["slot"] -= 200
            slot = result["context"]["slot"]
            result["value"] = [each if each and each["slot"] <= slot else None for each in result["value"]]
        return reply

    # The truth

    def read(self, payload, signature, payments):
        payment = next((each for each in payments if each.amount.to_bytes(8, "little") in payload), None)
        name = str(Signature.from_bytes(signature))
        return Signed("action", payment, name, name, payload)

    def terms_for(self, payee):
        self.devnet.fund(payee, USDC="0")
        return {"feePayer": str(_FEE_PAYER.pubkey())}

    def hold(self, payload):
        """Keep an authorization with its fee payer's signature added, and return its name."""
        given = VersionedTransaction.from_bytes(base64.b64decode(payload["transaction"]))
        given.signatures = [_FEE_PAYER.sign_message(to_bytes_versioned(given.message)), given.signatures[1]]
        self._sent[name := str(given.signatures[1])] = given
        return name

    def collect(self, name):
        self._ledger.tick()
        self._ledger.execute(self._sent[name])

    def hash_of(self, sent):
        transaction = VersionedTransaction.from_bytes(base64.b64decode(sent))
        self._sent[name := str(transaction.signatures[0])] = transaction
        return name

    def landing(self, signed):
        self._ledger.tick()
        sent = self._sent.get(signed.hash)
        if (entry := sent and self._ledger.history.get(sent.signatures[0])) is None:
            return None
        final = entry.slot <= self._ledger.slot_at(self.settings.commitment)
        is_ours = str(sent.signatures[0]) == signed.hash
        return Landing(not entry.error, final, entry.time, entry.meta.fee() if is_ours else 0)

    def can_land(self, signed):
        blockhash = from_bytes_versioned(signed.raw).recent_blockhash
        return not self.landing(signed) and self._ledger.is_recent(blockhash)

    def node_has(self, signed):
        return bool(self.landing(signed)) and not self._ledger.first_slot

    def allowance(self):
        return 0

    # What befalls it

    def events(self):
        return {self.stall: 5, self.flow: 2, self.mine: 4, self.relay: 2, self.forget: 1, self.move_price: 2}

    def stall(self, scene):
        self.devnet.lose_transactions()
        return "the cluster loses what it is sent"

    def flow(self, scene):
        self.devnet.lose_transactions(False)
        return "the cluster runs what it is sent"

    def mine(self, scene):
        self.devnet.advance(blocks := scene.rng.choice([40, 200]))
        return f"{blocks} blocks pass"

    def relay(self, scene):
        self._ledger.tick()
        for transaction in self._sent.values():
            self._ledger.execute(transaction)
        return "a stranger relays all that was ever sent"

    def forget(self, scene):
        self.devnet.prune_history()
        return "the node drops its history"

    def move_price(self, scene):
        self.devnet.prices["GOLD"] = str(Decimal(self.devnet.prices["GOLD"]) + 1)
        return "GOLD gets 4% dearer"

    def calm(self):
        self.devnet.lose_transactions(False)
        self._ledger.first_slot = 0

    def finalise(self):
        self.devnet.advance(100)
