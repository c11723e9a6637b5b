// Has Uniswap's own SDK write Universal Router calldata. Reads trades as JSON, and prints their calls.
const { CurrencyAmount, Ether, Percent, Token, TradeType, WETH9 } = require("@uniswap/sdk-core");
const { MixedRouteSDK, Trade } = require("@uniswap/router-sdk");
const { SwapRouter } = require("@uniswap/universal-router-sdk");
const v2 = require("@uniswap/v2-sdk");
const v3 = require("@uniswap/v3-sdk");
const v4 = require("@uniswap/v4-sdk");

const { tokens, v2Factory, recipient, deadline, trades } = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const currencies = { ETH: Ether.onChain(31337) };
for (const { symbol, address, decimals } of tokens) currencies[symbol] = new Token(31337, address, decimals, symbol);
WETH9[31337] = currencies.WETH;
v2.FACTORY_ADDRESS_MAP[31337] = v2Factory;

const raw = (currency, units) => CurrencyAmount.fromRawAmount(currency, units);
const worth = (currency, ether) =>
  (BigInt(ether) * (currency.wrapped.symbol === "WETH" ? 1n : 2000n) * 10n ** BigInt(currency.decimals)).toString();

function pool([protocol, first, second, fee, spacing]) {
  const pair = [currencies[first], currencies[second]];
  if (protocol === "v2") return new v2.Pair(...pair.map((each) => raw(each, worth(each, 1000))));
  const [low, high] = v4.sortsBefore(...pair) ? pair : pair.reverse();
  const price = v3.encodeSqrtRatioX96(worth(high, 1), worth(low, 1));
  const tick = v3.TickMath.getTickAtSqrtRatio(price);
  if (protocol === "v3") return new v3.Pool(low, high, fee, price, 1, tick);
  return new v4.Pool(low, high, fee, spacing, `0x${"0".repeat(40)}`, price, 1, tick);
}

function write({ sold, bought, routes, options }) {
  const [input, output] = [currencies[sold], currencies[bought]];
  const legs = { v2Routes: [], v3Routes: [], v4Routes: [], mixedRoutes: [] };
  for (const { pools, amountIn, amountOut } of routes) {
    const amounts = { inputAmount: raw(input, amountIn), outputAmount: raw(output, amountOut) };
    const [[protocol]] = pools;
    if (pools.some(([other]) => other !== protocol)) {
      legs.mixedRoutes.push({ mixedRoute: new MixedRouteSDK(pools.map(pool), input, output), ...amounts });
    } else {
      const route = new { v2, v3, v4 }[protocol].Route(pools.map(pool), input, output);
      legs[`${protocol}Routes`].push({ [`route${protocol}`]: route, ...amounts });
    }
  }
  const trade = new Trade({ ...legs, tradeType: TradeType.EXACT_INPUT });
  const terms = { slippageTolerance: new Percent(1, 100), recipient, deadlineOrPreviousBlockhash: deadline };
  return SwapRouter.swapCallParameters(trade, { ...terms, ...options });
}

console.log(JSON.stringify(trades.map(write)));
