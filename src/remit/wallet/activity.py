"""Asks a node whether an address has ever been used. A mistyped one almost never has."""

from remit.chains.config import Chain, Token
from remit.chains.rpc import Call, Rpc
from remit.protocol import NATIVE


async def has_been_used(chain: Chain, address: str, token: Token) -> bool:
    """Whether it shows a nonce, code or a balance, in one round trip. A node that is down raises."""
    async with Rpc(chain.rpc) as rpc:
        if chain.id.startswith("solana:"):
            return bool((await rpc.call("getBalance", address, {"commitment": "confirmed"}))["value"])
        replies = await rpc.batch(*_signs(address, token))
    return any(isinstance(reply, str) and reply.removeprefix("0x").strip("0") for reply in replies)


def _signs(address: str, token: Token) -> list[Call]:
    from remit.chains.evm.abi import BALANCE_OF

    methods = ("eth_getTransactionCount", "eth_getBalance", "eth_getCode")
    calls: list[Call] = [(method, [address, "latest"]) for method in methods]
    return calls if token.address == NATIVE else [*calls, BALANCE_OF.eth_call(token.address, address)]
