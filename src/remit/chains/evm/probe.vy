#pragma version 0.4.3
#pragma evm-version paris
"""
@notice Reads balances, allowances and code sizes in one call. It is never deployed: a simulation
        places its code at a spare address. Build: vyper -f bytecode_runtime probe.vy > probe.hex
"""

struct Question:
    kind: uint256
    contract: address
    holder: address
    spender: address

CODE_SIZE: constant(uint256) = 0
COIN_BALANCE: constant(uint256) = 1
TOKEN_BALANCE: constant(uint256) = 2
MAX_QUESTIONS: constant(uint256) = 256
READ_GAS: constant(uint256) = 300_000


@external
@view
def ask(questions: DynArray[Question, MAX_QUESTIONS]) -> DynArray[uint256, MAX_QUESTIONS]:
    answers: DynArray[uint256, MAX_QUESTIONS] = []
    for q: Question in questions:
        if q.kind == CODE_SIZE:
            answers.append(q.contract.codesize)
        elif q.kind == COIN_BALANCE:
            answers.append(q.holder.balance)
        elif q.kind == TOKEN_BALANCE:
            answers.append(self._read(q.contract, abi_encode(q.holder, method_id=method_id("balanceOf(address)"))))
        else:
            selector: Bytes[4] = method_id("allowance(address,address)")
            answers.append(self._read(q.contract, concat(selector, abi_encode(q.holder, q.spender))))
    return answers


@internal
@view
def _read(token: address, data: Bytes[68]) -> uint256:
    # A broken token reads as zero, so that it cannot block trades in the others.
    ok: bool = False
    answer: Bytes[32] = b""
    ok, answer = raw_call(token, data, max_outsize=32, gas=READ_GAS, is_static_call=True, revert_on_failure=False)
    return convert(answer, uint256) if ok else 0
