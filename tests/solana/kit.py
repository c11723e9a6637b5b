"""A funded user on a devnet, and responses written by hand. Nothing here uses the wallet's own encoders."""

import base64
import json
import random
import struct
import urllib.request
from contextlib import asynccontextmanager, contextmanager

from solders.address_lookup_table_account import AddressLookupTable, AddressLookupTableAccount
from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.message import Message, MessageV0, to_bytes_versioned
from solders.pubkey import Pubkey
from solders.system_program import ID as SYSTEM
from solders.system_program import transfer
from solders.token.associated import get_associated_token_address
from solders.transaction import VersionedTransaction

from remit import Client
from remit.chains.solana import SolanaChain, SolanaKey
from remit.hub import Hub
from remit.protocol import SolInstruction, SwapIntent, TransferIntent, User
from remit.wallet import Wallet
from tests.support.deals import deliver

TOKEN = Pubkey.from_string("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA")
TOKEN_2022 = Pubkey.from_string("TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb")
ASSOCIATED = Pubkey.from_string("ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL")
MEMO = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
WRAPPED = Pubkey.from_string("So11111111111111111111111111111111111111112")
SOL, USDC, RENT = 10**9, 10**6, 2_039_280


def w(key, signer=False):
    return AccountMeta(key, signer, True)


def r(key, signer=False):
    return AccountMeta(key, signer, False)


def pay_sol(sender, receiver, lamports):
    return transfer({"from_pubkey": sender, "to_pubkey": receiver, "lamports": lamports})


def memo(text):
    return Instruction(MEMO, text, [])


async def commit(wallet, delivery, **options):
    """With a person's yes, so that no policy stands between a test and the driver."""
    approval = (await wallet.check(delivery)).approval("tester")
    return await wallet.commit(delivery, approval=approval, **options)


@asynccontextmanager
async def serving(agent):
    async with Hub(quote_window_s=60) as hub, agent.connected(hub.url), Client(hub.url) as client:
        yield client


class World:
    def __init__(self, net):
        self.net, self.url = net, net.url
        self._seeds = random.Random(0)
        self.keypair, self.maker, self.thief = self.new_key(), self.new_key(), self.new_key()
        self.key = SolanaKey(self.keypair.secret())
        self.user, self.friend = self.keypair.pubkey(), self.new_key().pubkey()
        self.fund(self.user, SOL="10", USDC="1000")
        self.fund(self.maker.pubkey(), SOL="1000", USDC="100000", GOLD="1000")
        self.fund(self.thief.pubkey(), SOL="1", USDC="1", GOLD="1")
        self.settings, self.wallets = {}, []

    def new_key(self):
        return Keypair.from_seed(self._seeds.randbytes(32))

    @property
    def chain(self):
        return SolanaChain(**self.net.chain.model_dump(mode="json") | self.settings)

    def wallet(self, policy=None, store=":memory:", **settings):
        self.settings |= settings
        self.wallets.append(Wallet([self.chain], [self.key], policy, store=store))
        return self.wallets[-1]

    # The chain

    def fund(self, key, **amounts):
        self.net.fund(str(key), **amounts)

    def balance(self, key, symbol):
        return self.net.balance(str(key), symbol)

    def account(self, key):
        with self.net.svm() as svm:
            return svm.get_account(key)

    def post(self, method, *params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url, body) as reply:
            return reply.read().decode()

    def rpc(self, method, *params):
        reply = json.loads(self.post(method, *params))
        assert "error" not in reply, reply
        return reply["result"]

    def blockhash(self):
        return Hash.from_string(
            self.rpc("getLatestBlockhash", {"commitment": "confirmed"})["value"]["blockhash"]
        )

    def send(self, instructions, *signers):
        message = MessageV0.try_compile(signers[0].pubkey(), instructions, [], self.blockhash())
        raw = base64.b64encode(bytes(VersionedTransaction(message, signers))).decode()
        return self.rpc("sendTransaction", raw, {"encoding": "base64"})

    def landed(self):
        """The user's transactions, after the faucet's two."""
        return self.rpc("getSignaturesForAddress", str(self.user), {"commitment": "confirmed"})[:-2]

    @contextmanager
    def losing(self):
        self.net.lose_transactions()
        yield
        self.net.lose_transactions(False)

    # Instructions. "SOL" is the coin, and in a token instruction its wrapped form.

    def mint(self, symbol):
        return WRAPPED if symbol == "SOL" else Pubkey.from_string(self.net.chain.token(symbol).address)

    def program(self, symbol):
        return self.account(self.mint(symbol)).owner

    def ata(self, owner, symbol):
        return get_associated_token_address(owner, self.mint(symbol), self.program(symbol))

    def open(self, owner, symbol, payer=None):
        rest = map(r, (owner, self.mint(symbol), SYSTEM, self.program(symbol)))
        return Instruction(
            ASSOCIATED, b"\1", [w(payer or self.user, True), w(self.ata(owner, symbol)), *rest]
        )

    def token(self, symbol, data, *keys):
        return Instruction(self.program(symbol), data, list(keys))

    def pay_token(self, sender, receiver, amount, symbol):
        data = struct.pack("<BQB", 12, amount, self.net.chain.token(symbol).decimals)
        keys = (
            w(self.ata(sender, symbol)),
            r(self.mint(symbol)),
            w(self.ata(receiver, symbol)),
            r(sender, True),
        )
        return self.token(symbol, data, *keys)

    def pay(self, sender, receiver, amount, symbol):
        if symbol == "SOL":
            return pay_sol(sender, receiver, amount)
        return self.pay_token(sender, receiver, amount, symbol)

    def wrap(self, owner, lamports):
        account = self.ata(owner, "SOL")
        return [
            self.open(owner, "SOL", owner),
            pay_sol(owner, account, lamports),
            self.token("SOL", b"\x11", w(account)),
        ]

    def close(self, symbol, to=None):
        return self.token(
            symbol, b"\x09", w(self.ata(self.user, symbol)), w(to or self.user), r(self.user, True)
        )

    def approve(self, symbol):
        keys = w(self.ata(self.user, symbol)), r(self.thief.pubkey()), r(self.user, True)
        return self.token(symbol, struct.pack("<BQ", 4, 2**64 - 1), *keys)

    def set_authority(self, symbol, kind):
        """Kind 2 is the account's owner, and 3 the one who may close it."""
        data = bytes([6, kind, 1]) + bytes(self.thief.pubkey())
        return self.token(symbol, data, w(self.ata(self.user, symbol)), r(self.user, True))

    def assign(self):
        return Instruction(SYSTEM, struct.pack("<I", 1) + bytes(self.thief.pubkey()), [w(self.user, True)])

    def transfer_steps(self, symbol, amount, to=None):
        to = to or self.friend
        return [
            *([] if symbol == "SOL" else [self.open(to, symbol)]),
            self.pay(self.user, to, amount, symbol),
        ]

    def trade_steps(self, sold, amount, bought, out):
        maker = self.maker.pubkey()
        opening = [] if bought == "SOL" else [self.open(self.user, bought)]
        return [*opening, self.pay(self.user, maker, amount, sold), self.pay(maker, self.user, out, bought)]

    # Messages

    def tx(self, instructions, *, signers=None, tables=(), legacy=False, payer=None, blockhash=None):
        """With `signers`, even none, it carries a message, and their signatures."""
        tx = {
            "instructions": [*map(SolInstruction.from_solders, instructions)],
            "lookupTables": tables or None,
        }
        if signers is None:
            return tx
        payer, blockhash = payer or self.user, blockhash or self.blockhash()
        if legacy:
            message = Message.new_with_blockhash(instructions, payer, blockhash)
        else:
            keys = map(Pubkey.from_string, tables)
            read = [
                AddressLookupTableAccount(k, AddressLookupTable.deserialize(self.account(k).data).addresses)
                for k in keys
            ]
            message = MessageV0.try_compile(payer, instructions, read, blockhash)
        return tx | self.signed(to_bytes_versioned(message), signers)

    def signed(self, raw, signers):
        signatures = [{"pubkey": str(k.pubkey()), "signature": str(k.sign_message(raw))} for k in signers]
        return {"message": base64.b64encode(raw).decode(), "signatures": signatures}

    def who(self):
        return User(address=str(self.user), chain=self.net.chain.id)

    def transfer_intent(self, symbol, amount, to=None, **options):
        token = self.net.chain.token(symbol).address
        return TransferIntent.of(token, amount, str(to or self.friend), user=self.who(), **options)

    def swap_intent(self, sold, amount, bought, **options):
        tokens = (self.net.chain.token(symbol).address for symbol in (sold, bought))
        return SwapIntent.of(*tokens, amount, user=self.who(), **options)

    def transfer(self, symbol, amount, *extra, to=None, **options):
        steps = [*self.transfer_steps(symbol, amount, to), *extra]
        return deliver(self.transfer_intent(symbol, amount, to), tx=self.tx(steps, **options))

    def trade(self, sold, amount, bought, out, steps=None, **options):
        tx = self.tx(
            steps or self.trade_steps(sold, amount, bought, out), **{"signers": [self.maker]} | options
        )
        return deliver(self.swap_intent(sold, amount, bought), amount_out=out, tx=tx)

    async def inspect(self, delivery):
        wallet = self.wallets[-1] if self.wallets else self.wallet()
        return await wallet.inspect(delivery.intent, delivery.response)

    async def refusal(self, delivery):
        """The code for which it is refused, whoever approves, with nothing signed."""
        verdict = await self.inspect(delivery)
        assert not verdict.ok and not verdict.needs_approval
        return verdict.reasons[0].code
