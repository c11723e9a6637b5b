"""The devnet's USDC moves on EIP-3009 authorizations, in each form that the real token takes."""

import secrets
import time

import pytest

from remit.chains.evm.abi import Function
from remit.chains.evm.imports import keeping_recursion_limit
from tests.evm.owners import new_address
from tests.evm.test_devnet import devnet, w3  # noqa: F401

with keeping_recursion_limit():
    from eth_account import Account
    from web3.exceptions import ContractLogicError

TERMS = {"from": "address", "to": "address", "value": "uint256"}
TERMS |= {"validAfter": "uint256", "validBefore": "uint256", "nonce": "bytes32"}
FIELDS = {
    "TransferWithAuthorization": TERMS,
    "ReceiveWithAuthorization": TERMS,
    "CancelAuthorization": {"authorizer": "address", "nonce": "bytes32"},
}


@pytest.mark.parametrize("packed", [False, True])
def test_an_authorization_is_used_once_on_its_own_terms(devnet, w3, packed):  # noqa: F811
    usdc, payer, me = devnet.chain.token("USDC").address, Account.create(), w3.me.address
    devnet.fund(payer.address, USDC="1")
    domain = {"name": "USD Coin", "version": "2", "chainId": 31337, "verifyingContract": usdc}

    def call(kind, *values, signer=payer):
        fields = FIELDS[kind]
        types = {kind: [{"name": name, "type": form} for name, form in fields.items()]}
        made = signer.sign_typed_data(domain, types, dict(zip(fields, values, strict=True)))
        forms = ["bytes"] if packed else ["uint8", "bytes32", "bytes32"]
        signature = [made.signature] if packed else [made.v, made.r.to_bytes(32), made.s.to_bytes(32)]
        function = Function(kind[0].lower() + kind[1:], *fields.values(), *forms)
        return {"to": usdc, "data": function.encode(*values, *signature)}

    def pay(kind="Transfer", to=me, after=0, before=2**40, nonce=None, **how):
        terms = (payer.address, to, 5, after, before, nonce or secrets.token_bytes(32))
        return call(f"{kind}WithAuthorization", *terms, **how)

    used, canceled = b"u" * 32, b"c" * 32
    for good in pay(nonce=used), pay("Receive"), call("CancelAuthorization", payer.address, canceled):
        w3.eth.send_transaction(good)
    for reason, bad in [
        ("used or canceled", pay(nonce=used)),
        ("used or canceled", pay(nonce=canceled)),
        ("invalid signature", pay(signer=w3.me)),
        ("expired", pay(before=int(time.time()))),
        ("not yet valid", pay(after=2**39)),
        ("must be the payee", pay("Receive", to=new_address())),
    ]:
        with pytest.raises(ContractLogicError, match=reason):
            w3.eth.call(bad)

    assert devnet.balance(payer.address, "USDC") == 10**6 - 10
    for event, nonce in ("AuthorizationUsed", used), ("AuthorizationCanceled", canceled):
        topics = [w3.keccak(text=f"{event}(address,bytes32)").to_0x_hex(), None, "0x" + nonce.hex()]
        assert len(w3.eth.get_logs({"fromBlock": 0, "address": usdc, "topics": topics})) == 1
        state = Function("authorizationState", "address", "bytes32").encode(payer.address, nonce)
        assert int.from_bytes(w3.eth.call({"to": usdc, "data": state})) == 1
