"""py-evm, reduced to what a devnet needs: state at a root, and transactions that change it."""

from dataclasses import dataclass
from typing import Any

from eth_typing import Address, BlockNumber, Hash32
from eth_utils.exceptions import ValidationError

from remit.chains.evm.abi import ERROR
from remit.chains.evm.imports import keeping_recursion_limit
from remit.chains.rpc import RpcError

# Under Python's usual limit, contracts nest about a hundred calls deep here, not 1,024.
with keeping_recursion_limit():
    from eth.abc import SignedTransactionAPI
    from eth.constants import BLANK_ROOT_HASH
    from eth.db.atomic import AtomicDB
    from eth.exceptions import Revert, VMError
    from eth.vm.execution_context import ExecutionContext
    from eth.vm.forks.cancun import CancunVM
    from eth.vm.forks.cancun.state import CancunState
    from eth.vm.spoof import SpoofTransaction

CHAIN_NUMBER = 31337
GAS_LIMIT = 30_000_000
EMPTY_ROOT = BLANK_ROOT_HASH
COINBASE = Address(b"remit devnet's miner")

Database = AtomicDB
Signed = SignedTransactionAPI


def refusal(message: str) -> RpcError:
    return RpcError(-32000, message)


def read_transaction(raw: bytes, chain_number: int) -> Signed:
    """Decode and validate. py-evm itself would take a transaction that was signed for any chain."""
    transaction = CancunVM.get_transaction_builder().decode(raw)
    if transaction.chain_id != chain_number:
        raise refusal(f"invalid chain id {transaction.chain_id}: this chain is {chain_number}")
    if transaction.type_id not in (None, 1, 2):
        raise refusal("transaction type not supported")
    if not transaction.intrinsic_gas <= transaction.gas <= GAS_LIMIT:
        raise refusal(f"gas should be between {transaction.intrinsic_gas} and {GAS_LIMIT}")
    if transaction.max_priority_fee_per_gas > transaction.max_fee_per_gas:
        raise refusal("max priority fee per gas higher than max fee per gas")
    transaction.check_signature_validity()
    return transaction


@dataclass(frozen=True, slots=True)
class Execution:
    """How a transaction ran. `error` is what eth_call would answer, or None."""

    error: RpcError | None
    output: bytes
    gas_used: int
    logs: tuple[tuple[bytes, tuple[int, ...], bytes], ...]
    created: bytes | None


class Machine:
    """The state at a root, inside one block. Nothing is kept until `persist`."""

    def __init__(
        self, db: Database, root: bytes, *, chain_number: int, number: int, timestamp: int, base_fee_wei: int
    ) -> None:
        context = ExecutionContext(
            coinbase=COINBASE,
            timestamp=timestamp,
            block_number=BlockNumber(number),
            difficulty=0,
            mix_hash=Hash32(bytes(32)),
            gas_limit=GAS_LIMIT,
            prev_hashes=(),
            chain_id=chain_number,
            base_fee_per_gas=base_fee_wei,
            excess_blob_gas=0,
        )
        self.state: Any = CancunState(db, context, Hash32(root))

    def call(self, sender: bytes, to: bytes, data: bytes, value: int = 0, gas: int = GAS_LIMIT) -> Execution:
        """Run an unsigned transaction, free of charge. The base fee must be zero."""
        if self.state.get_balance(sender) < value:
            raise RpcError(-38014, "insufficient funds for gas * price + value")
        unsigned = CancunVM.create_unsigned_transaction(
            nonce=self.state.get_nonce(sender), gas_price=0, gas=gas, to=Address(to), value=value, data=data
        )
        return self.apply(SpoofTransaction(unsigned, from_=sender))

    def apply(self, transaction: Any) -> Execution:
        self.state.lock_changes()
        try:
            run = self.state.apply_transaction(transaction)
        except (ValidationError, VMError, RecursionError) as error:
            raise refusal(f"the transaction cannot run: {error}") from None
        return Execution(
            error=_error(run.error, run.output) if run.is_error else None,
            output=bytes(run.output),
            gas_used=CancunVM.finalize_gas_used(transaction, run),
            logs=run.get_log_entries(),
            created=None if transaction.to or run.is_error else run.msg.storage_address,
        )

    def persist(self) -> bytes:
        self.state.persist()
        return bytes(self.state.state_root)


def _error(error: Exception, output: bytes) -> RpcError:
    if not isinstance(error, Revert):
        return refusal(f"{type(error).__name__}: {error}")
    try:
        reason = f": {ERROR.decode(bytes(output))[0]}"
    except ValueError:
        reason = ""
    return RpcError(3, f"execution reverted{reason}", "0x" + output.hex())
