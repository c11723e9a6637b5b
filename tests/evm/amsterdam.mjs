// A VM with the gas rules of the Amsterdam fork. It answers each line of JSON with one line.
import { createInterface } from "node:readline";
import { createBlock } from "@ethereumjs/block";
import { createCustomCommon, Mainnet } from "@ethereumjs/common";
import { SimpleStateManager } from "@ethereumjs/statemanager";
import { createLegacyTx, createTxFromRLP } from "@ethereumjs/tx";
import { bytesToHex, createAccount, createAddressFromString, hexToBytes, unpadBytes } from "@ethereumjs/util";
import { createVM, runTx } from "@ethereumjs/vm";

const common = createCustomCommon({ chainId: 31337 }, Mainnet, { hardfork: "amsterdam" });
const state = new SimpleStateManager({ common });
const vm = await createVM({ common, stateManager: state });
const word = (hex) => hexToBytes(`0x${hex.slice(2).padStart(64, "0")}`);

async function run(tx, timestamp) {
  const header = { number: 1n, timestamp: BigInt(timestamp), gasLimit: 60_000_000n, baseFeePerGas: 0n };
  const block = createBlock({ header }, { common, skipConsensusFormatValidation: true });
  const { execResult, totalGasSpent, receipt } = await runTx(vm, { tx, block, skipNonce: true });
  return {
    status: execResult.exceptionError ? "0x0" : "0x1",
    error: execResult.exceptionError && { message: execResult.exceptionError.error },
    gasUsed: `0x${totalGasSpent.toString(16)}`,
    returnData: bytesToHex(execResult.returnValue),
    logs: receipt.logs.map(([address, topics, data]) => ({
      address: bytesToHex(address),
      topics: topics.map(bytesToHex),
      data: bytesToHex(data),
    })),
  };
}

const methods = {
  async load(accounts) {
    for (const [at, { nonce, balance, code, storage }] of Object.entries(accounts)) {
      const address = createAddressFromString(at);
      await state.putAccount(address, createAccount({ nonce: BigInt(nonce), balance: BigInt(balance) }));
      if (code !== "0x") await state.putCode(address, hexToBytes(code));
      for (const [slot, value] of Object.entries(storage)) {
        await state.putStorage(address, word(slot), unpadBytes(word(value)));
      }
    }
    return null;
  },

  async simulate({ stateOverrides = {}, calls }, timestamp) {
    await state.checkpoint();
    try {
      for (const [at, { code }] of Object.entries(stateOverrides)) {
        await state.putCode(createAddressFromString(at), hexToBytes(code));
      }
      const results = [];
      for (const { from, to, data, value, gas } of calls) {
        const tx = createLegacyTx({ to, data, value, gasLimit: gas, gasPrice: 0n }, { common, freeze: false });
        tx.getSenderAddress = () => createAddressFromString(from);
        results.push(await run(tx, timestamp));
      }
      return results;
    } finally {
      await state.revert();
    }
  },

  send: (raw, timestamp) => run(createTxFromRLP(hexToBytes(raw), { common }), timestamp),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [method, ...params] = JSON.parse(line);
  console.log(JSON.stringify(await methods[method](...params)));
}
