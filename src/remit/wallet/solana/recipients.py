"""Refuses Solana recipients at which funds are known to be lost."""

from solders import sysvar
from solders.account import Account
from solders.pubkey import Pubkey

from remit.chains.solana import SolanaChain, programs
from remit.chains.solana.presets import PRESETS
from remit.wallet.refusals import RefusalCode, Refused

_INCINERATOR = "1nc1nerator11111111111111111111111111111111"
_SYSVAR_OWNER = Pubkey.from_string("Sysvar1111111111111111111111111111111111111")
_SYSVARS = (
    *(sysvar.CLOCK, sysvar.EPOCH_SCHEDULE, sysvar.INSTRUCTIONS, sysvar.RECENT_BLOCKHASHES),
    *(sysvar.RENT, sysvar.REWARDS, sysvar.SLOT_HASHES, sysvar.STAKE_HISTORY, _SYSVAR_OWNER),
    "SysvarEpochRewards1111111111111111111111111",
    "SysvarFees111111111111111111111111111111111",
    "SysvarLastRestartS1ot1111111111111111111111",
    "SysvarS1otHistory11111111111111111111111111",
)
_PROGRAMS = (
    *(*programs.STANDARD_PROGRAMS, *programs.LOADERS, programs.LOOKUP_TABLE),
    "Config1111111111111111111111111111111111111",
    "Ed25519SigVerify111111111111111111111111111",
    "Feature111111111111111111111111111111111111",
    "KeccakSecp256k11111111111111111111111111111",
    "Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo",
    "Secp256r1SigVerify1111111111111111111111111",
    "Stake11111111111111111111111111111111111111",
    "StakeConfig11111111111111111111111111111111",
    "Vote111111111111111111111111111111111111111",
    "ZkE1Gama1Proof11111111111111111111111111111",
    "ZkTokenProof1111111111111111111111111111111",
)
_ON_EVERY_CLUSTER = {
    **{
        token["address"]: f"the mint of {symbol} on {name}"
        for name, preset in PRESETS.items()
        for symbol, token in preset["tokens"].items()
    },
    **{
        program["address"]: f"the program {name}"
        for preset in PRESETS.values()
        for name, program in preset.get("programs", {}).items()
    },
    **dict.fromkeys(map(str, _SYSVARS), "a system variable"),
    **dict.fromkeys(map(str, _PROGRAMS), "a standard program"),
    str(programs.WRAPPED_SOL): "the mint of wrapped SOL",
    "9pan9bMn5HatX4EJdBwg9VgCa7Uz5HL8N1m5D3NdXejP": "the mint of wrapped SOL",
    _INCINERATOR: "the incinerator",
}


def check_recipient(chain: SolanaChain, address: str) -> None:
    """Raise Refused if the address is a known mint, program, sysvar or the incinerator. Asks no node."""
    known = {
        **{target: f"the program {name}" for name, target in chain.trusted.items()},
        **{program.address: f"the program {name}" for name, program in chain.programs.items()},
        **{token.address: f"the mint of {token.symbol}" for token in chain.tokens},
    }
    if what := known.get(address) or _ON_EVERY_CLUSTER.get(address):
        raise _refusal(address, what)


def check_recipient_account(address: str, account: Account | None) -> None:
    """Raise Refused if the node shows a token account, a mint, a program or a sysvar at the address."""
    if account is None:
        return
    if account.owner in programs.TOKEN_PROGRAMS:
        raise _refusal(address, "a token account or a mint")
    if account.owner in programs.LOADERS:
        raise _refusal(address, "a program")
    if account.owner == _SYSVAR_OWNER:
        raise _refusal(address, "a system variable")


def _refusal(address: str, what: str) -> Refused:
    why = f"{address} is {what}, and funds sent there are lost; give the owner's wallet address"
    return Refused(RefusalCode.WRONG_RECIPIENT, why)
