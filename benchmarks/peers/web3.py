"""A token transfer on anvil with web3.py, which checks and records nothing."""

from contextlib import asynccontextmanager
from itertools import count

from web3 import Account, Web3

from benchmarks.node import CHAIN_ID, POLL_S, SECRET, anvil, payees
from benchmarks.worker import expect, main, versions

TRANSFER = {
    "type": "function",
    "name": "transfer",
    "stateMutability": "nonpayable",
    "inputs": [{"name": "to", "type": "address"}, {"name": "amount", "type": "uint256"}],
    "outputs": [{"name": "", "type": "bool"}],
}


@asynccontextmanager
async def workload(folder, recipients="1"):
    """`transfer` is the usual loop. `bare` only signs, sends and waits, with its nonce and fees known."""
    account = Account.from_key(SECRET)
    with anvil(account.address, payees(int(recipients))) as node:
        w3 = Web3(Web3.HTTPProvider(node.url))
        address = Web3.to_checksum_address(node.token)
        token, nonces = w3.eth.contract(address, abi=[TRANSFER]), count()

        async def transfer():
            nonce = w3.eth.get_transaction_count(account.address)
            expect(nonce, next(nonces), "the nonce")
            call = token.functions.transfer(*node.next_payment())
            signed = account.sign_transaction(
                call.build_transaction({"from": account.address, "nonce": nonce})
            )
            name = w3.eth.send_raw_transaction(signed.raw_transaction)
            expect(w3.eth.wait_for_transaction_receipt(name, poll_latency=POLL_S)["status"], 1, "the status")

        async def bare():
            to, units = node.next_payment()
            fields = {"chainId": CHAIN_ID, "gas": 100_000, "maxFeePerGas": 10**10, "maxPriorityFeePerGas": 1}
            fields |= {"nonce": next(nonces), "to": address, "data": f"0xa9059cbb{to[2:]:0>64}{units:064x}"}
            raw = account.sign_transaction(fields).raw_transaction.to_0x_hex()
            node.receipt(*node.batch(("eth_sendRawTransaction", raw)))

        yield {"transfer": transfer, "bare": bare}, versions("web3")


if __name__ == "__main__":
    main(workload)
