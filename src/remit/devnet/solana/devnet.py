"""The embedded cluster: its tokens, its faucet, and what a test can do to it."""

import hashlib
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from solders import system_program
from solders.account import Account
from solders.instruction import Instruction
from solders.keypair import Keypair
from solders.litesvm import LiteSVM
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from remit.chains.config import Token
from remit.chains.solana import SolanaChain, SolanaKey, messages, programs
from remit.chains.solana.accounts import Asset
from remit.chains.solana.programs import MAX_AMOUNT, TOKEN, TOKEN_2022, WRAPPED_SOL, readonly, writable
from remit.devnet.server import RpcServer
from remit.devnet.solana.ledger import GENESIS, SolanaLedger
from remit.devnet.solana.rpc import SolanaRpc
from remit.protocol import ConfigError, RemitError
from remit.protocol.formats import key_bytes, printable


class SolanaDevnet:
    """Solana's real runtime and token programs on loopback, with USDC, GOLD and a funded market maker."""

    chain: SolanaChain
    url: str

    def __init__(self) -> None:
        self.maker = SolanaKey.generate()
        self.prices = {"USDC": "1", "GOLD": "25", "SOL": "150"}
        self._lock = threading.RLock()
        self._faucet = Keypair()
        self._ledger = SolanaLedger()
        self._rpc = SolanaRpc(self._ledger, self._airdrop)
        self._server: RpcServer | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> Self:
        svm = self._ledger.svm
        svm.set_account(self._faucet.pubkey(), Account(10**18, b"", programs.SYSTEM))
        wrapped = bytes(44) + bytes([9, 1]) + bytes(36)
        svm.set_account(WRAPPED_SOL, Account(svm.minimum_balance_for_rent_exemption(82), wrapped, TOKEN))
        self._server = RpcServer(self._rpc.methods(), self._lock)
        self.url = self._server.url
        self.chain = SolanaChain(id=f"solana:{str(GENESIS)[:32]}", name="solana", rpc=self.url)
        self.add_token("USDC", decimals=6)
        self.add_token("GOLD", decimals=9)
        self.fund(self.maker.address, SOL="100000", USDC="10000000", GOLD="1000000")
        return self

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    def fund(self, address: str, **amounts: str) -> None:
        """Add to an account's balances: `fund(address, SOL="10", USDC="10000")`."""
        owner, faucet = _key(address), self._faucet.pubkey()
        for symbol, amount in amounts.items():
            asset = self._asset(symbol)
            if (units := asset.token.units(amount)) > MAX_AMOUNT:
                raise ConfigError(f"{amount} {symbol} is more than a Solana account can hold")
            if asset.native:
                self._airdrop(owner, units)
            else:
                keys = [writable(asset.mint), writable(asset.home(owner)), readonly(faucet, signer=True)]
                mint_to = Instruction(asset.program, struct.pack("<BQ", 7, units), keys)
                self._run([*asset.open(owner, payer=faucet), mint_to])

    def balance(self, address: str, symbol: str) -> int:
        """What an account holds, in base units."""
        owner, asset = _key(address), self._asset(symbol)
        with self._lock:
            return asset.balance(owner, self._ledger.account(asset.home(owner)))

    def add_token(
        self,
        symbol: str,
        *,
        decimals: int,
        token_2022: bool = False,
        transfer_fee_bps: int = 0,
        permanent_delegate: str | None = None,
    ) -> Token:
        """Make a mint and list it in `chain`. A fee or a delegate makes it a Token-2022 mint."""
        mint, faucet = Keypair.from_seed(hashlib.sha256(symbol.encode()).digest()), self._faucet.pubkey()
        token = Token(symbol=symbol, address=str(mint.pubkey()), decimals=decimals)
        steps, extension_bytes = [], 0
        if transfer_fee_bps:
            steps.append(struct.pack("<4BHQ", 26, 0, 0, 0, transfer_fee_bps, MAX_AMOUNT))
            extension_bytes += 4 + 108
        if permanent_delegate:
            steps.append(bytes([35]) + bytes(_key(permanent_delegate)))
            extension_bytes += 4 + 32
        program = TOKEN_2022 if token_2022 or steps else TOKEN
        space = 166 + extension_bytes if steps else 82
        steps.append(bytes([20, decimals]) + bytes(faucet) + b"\0")
        with self.svm() as svm:
            rent = svm.minimum_balance_for_rent_exemption(space)
        allocate = system_program.create_account(
            {
                "from_pubkey": faucet,
                "to_pubkey": mint.pubkey(),
                "lamports": rent,
                "space": space,
                "owner": program,
            }
        )
        self._run(
            [allocate, *(Instruction(program, step, [writable(mint.pubkey())]) for step in steps)], mint
        )
        self.chain = self.chain.model_copy(update={"tokens": (*self.chain.tokens, token)})
        return token

    def add_lookup_table(self, addresses: Sequence[str]) -> str:
        """Make an address lookup table that is ready for use, and return its address."""
        header = struct.pack("<IQ", 1, MAX_AMOUNT).ljust(56, b"\0")
        data, key = header + b"".join(bytes(_key(each)) for each in addresses), Keypair().pubkey()
        with self.svm() as svm:
            svm.set_account(
                key, Account(svm.minimum_balance_for_rent_exemption(len(data)), data, programs.LOOKUP_TABLE)
            )
        return str(key)

    def advance(self, blocks: int) -> None:
        """Make empty blocks at once. More than 150 outlast every blockhash."""
        with self._lock:
            self._ledger.advance(blocks)

    def lose_transactions(self, losing: bool = True) -> None:
        """Acknowledge what is sent and never run it, as a crowded cluster may."""
        self._rpc.losing = losing

    def delay_finality(self, blocks: int) -> None:
        """Call a block finalised only once this many have followed it. At first it is at once."""
        self._ledger.finality_blocks = blocks

    def prune_history(self) -> None:
        """Answer as a node that has dropped all blocks so far."""
        with self._lock:
            self._ledger.advance(1)
            self._ledger.first_slot = self._ledger.slot_at()

    @contextmanager
    def svm(self) -> Iterator[LiteSVM]:
        """Lend out the runtime, to load a program or write an account, not to run one. Requests wait."""
        with self._lock:
            yield self._ledger.svm

    def _asset(self, symbol: str) -> Asset:
        token = self.chain.token(symbol)
        if token == self.chain.native:
            return Asset(token)
        with self._lock:
            asset = Asset.read(token, self._ledger.account(_key(token.address)), epoch=0)
        assert asset is not None
        return asset

    def _airdrop(self, receiver: Pubkey, lamports: int) -> Signature:
        return self._run([programs.transfer_sol(self._faucet.pubkey(), receiver, lamports)])

    def _run(self, instructions: list[Instruction], *more_signers: Keypair) -> Signature:
        with self._lock:
            blockhash = self._ledger.blockhash()
            message = messages.compile_message(self._faucet.pubkey(), instructions, [], blockhash)
            transaction = VersionedTransaction(message, [self._faucet, *more_signers])
            entry = self._ledger.execute(transaction)
        if entry is None or entry.error:
            raise RemitError(f"the devnet's faucet failed: {entry.error if entry else 'it has run dry'}")
        return transaction.signatures[0]


def _key(address: str) -> Pubkey:
    try:
        return Pubkey(key_bytes(address))
    except ValueError as error:
        raise ConfigError(f"{printable(address, 60)} {error}") from None
