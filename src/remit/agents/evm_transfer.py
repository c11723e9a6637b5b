"""An agent that writes transfers of an EVM chain's coin and of ERC-20 tokens. It needs no node."""

from decimal import Decimal
from typing import Any

from remit.chains.evm.abi import TRANSFER
from remit.chains.evm.config import EvmChain
from remit.protocol import NATIVE, EthTx, EthTxResponse, Quote, TransferIntent
from remit.sdk import Agent, Job

__all__ = ["evm_transfer_agent"]

_COIN_GAS = 21_000
_TOKEN_GAS = 100_000


def evm_transfer_agent(
    chain: EvmChain,
    *,
    name: str | None = None,
    agent_fee: Decimal | str = "0",
    dev_fee: Decimal | str = "0",
    **agent_options: Any,
) -> Agent:
    """Other options go to `Agent`."""
    name = name or f"{chain.name}-transfer"
    agent = Agent(name=name, capabilities=["TRANSFER"], chains=[chain.id], **agent_options)

    @agent.on("intent-quote")
    async def quote(intent: TransferIntent) -> Quote:
        return Quote(intent_id=intent.id, agent_fee=agent_fee, dev_fee=dev_fee)

    @agent.on("execute")
    async def execute(job: Job) -> EthTxResponse:
        assert isinstance(job.intent, TransferIntent)
        return job.eth_tx(**dict(transfer_transaction(job.intent)))

    return agent


def transfer_transaction(intent: TransferIntent) -> EthTx:
    data = intent.data
    if data.token == NATIVE:
        return EthTx(to=data.to, data="0x", value=data.amount, gas_limit=_COIN_GAS)
    calldata = "0x" + TRANSFER.encode(data.to, data.amount).hex()
    return EthTx(to=data.token, data=calldata, value=0, gas_limit=_TOKEN_GAS)
