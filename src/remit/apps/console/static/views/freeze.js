// The switch that stops all signing.

import { post, useAction } from "../api.js";
import { Dialog, Problem } from "../parts/layout.js";
import { SteadyButton } from "../parts/steady.js";
import { StopDialog } from "../parts/stopping.js";
import { Time } from "../parts/text.js";
import { html, useState } from "../preact.js";
import { useWallet } from "../wallet.js";

export function FreezeSwitch() {
  const { frozen } = useWallet();
  const [asking, setAsking] = useState(null);
  const close = () => setAsking(null);
  return html`
    <button class="quiet freeze" type="button" onClick=${() => setAsking(frozen ? "unfreeze" : "freeze")}>
      ${frozen ? "Unfreeze" : "Freeze"}
    </button>
    ${asking === "freeze" && html`
      <${StopDialog} title="Freeze the wallet?" doneTitle="The wallet is frozen" button="Freeze now" path="freeze" onClose=${close}>
        No payment is signed for anyone until you unfreeze it, even after a restart. Requests that wait for you go on
        ${" "}waiting, and the other unsigned ones end. What has been sent may still land, and you can try to cancel it.
      <//>`}
    ${asking === "unfreeze" && html`<${Unfreeze} onClose=${close} />`}`;
}

function Unfreeze({ onClose }) {
  const { act, busy, error } = useAction();
  return html`
    <${Dialog} title="Unfreeze the wallet?" onClose=${onClose}>
      <p>What your policy and your grants cover will be signed again without asking you.</p>
      <${Problem} error=${error} />
      <div class="actions">
        <${SteadyButton} class="primary" disabled=${busy} onPress=${() => act(() => post("unfreeze").then(onClose))}>Unfreeze now<//>
        <button type="button" onClick=${onClose}>Go back</button>
      </div>
    <//>`;
}

export const FrozenNotice = ({ frozen }) => html`
  <p class="banner cold notice" role="status">
    <strong>The wallet is frozen, and signs no payment.</strong> By <bdi>${frozen.by}</bdi>, <${Time} at=${frozen.at} />.
  </p>`;
