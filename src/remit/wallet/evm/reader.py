"""Reads what an address holds on an EVM chain. It needs no key, and no library for Ethereum's encodings."""

from typing import Any

from remit.chains.evm.config import EvmChain
from remit.chains.rpc import Rpc, RpcError
from remit.wallet.refusals import RefusalCode, Refused

_BALANCE_OF = "0x70a08231"
"""The selector of ERC-20's `balanceOf(address)`."""


class EvmReader:
    def __init__(self, chain: EvmChain, address: str) -> None:
        self.rpc = Rpc(chain.rpc)
        self._chain = chain
        self._address = address

    async def balances(self) -> dict[str, int]:
        chain, data = self._chain, f"{_BALANCE_OF}{self._address[2:].lower():0>64}"
        chain_id, coin, *tokens = await self.rpc.batch(
            ("eth_chainId", []),
            ("eth_getBalance", [self._address, "latest"]),
            *(("eth_call", [{"to": token.address, "data": data}, "latest"]) for token in chain.tokens),
        )
        require_chain(chain, chain_id)
        held = {}
        for token, reply in zip((chain.native, *chain.tokens), (coin, *tokens), strict=True):
            if isinstance(reply, RpcError):
                raise reply
            if reply == "0x":
                raise Refused(
                    RefusalCode.NO_CODE, f"{token.symbol} has no code at {token.address} on {chain.name}"
                )
            held[token.symbol] = int(reply[:66], 16)
        return held

    async def close(self) -> None:
        await self.rpc.close()


def require_chain(chain: EvmChain, reply: Any) -> None:
    """Judge the node's answer to eth_chainId."""
    if isinstance(reply, RpcError):
        raise reply
    if int(reply, 16) != chain.number:
        why = f"the node of {chain.name} is on eip155:{int(reply, 16)}, not {chain.id}; mend `rpc`"
        raise Refused(RefusalCode.WRONG_CHAIN, why)
