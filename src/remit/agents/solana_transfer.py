"""An agent that builds transfers of SOL and of listed tokens. It holds no key and no funds."""

from decimal import Decimal
from typing import Any

from solders.pubkey import Pubkey

from remit.chains.solana import SolanaChain
from remit.chains.solana.accounts import Asset
from remit.chains.solana.node import Node
from remit.chains.solana.programs import MAX_AMOUNT
from remit.protocol import Intent, Quote, RemitError, SolTxResponse, TransferIntent
from remit.sdk import Agent, Job

_SOL_UNITS, _TOKEN_UNITS = 1000, 100_000


def solana_transfer_agent(
    chain: SolanaChain,
    *,
    name: str | None = None,
    agent_fee: Decimal | str = "0",
    dev_fee: Decimal | str = "0",
    **agent_options: Any,
) -> Agent:
    """Make an agent that builds transfers. It opens a missing token account at the sender's cost."""
    agent = Agent(
        name=name or f"{chain.name}-transfer", capabilities=["TRANSFER"], chains=[chain.id], **agent_options
    )
    node = Node(chain)
    agent.on("close", node.close)

    async def asset_of(intent: TransferIntent) -> Asset:
        [asset] = await node.assets(chain.token(intent.data.token))
        if asset.transfer_hook:
            raise RemitError(f"{asset.token.symbol} has a transfer hook, which this agent cannot call")
        return asset

    @agent.on("intent-quote")
    async def quote(intent: Intent) -> Quote | None:
        if not isinstance(intent, TransferIntent) or intent.data.amount > MAX_AMOUNT:
            return None
        await asset_of(intent)
        return Quote(intent_id=intent.id, agent_fee=agent_fee, dev_fee=dev_fee)

    @agent.on("execute")
    async def execute(job: Job) -> SolTxResponse:
        intent = job.intent
        assert isinstance(intent, TransferIntent)
        asset = await asset_of(intent)
        user, recipient = Pubkey.from_string(intent.user.address), Pubkey.from_string(intent.data.to)
        steps = [*asset.open(recipient, payer=user), asset.transfer(user, recipient, intent.data.amount)]
        instructions, fee = await node.budget(steps, units=_SOL_UNITS if asset.native else _TOKEN_UNITS)
        return job.sol_tx(instructions, estimated_fee=fee)

    return agent
