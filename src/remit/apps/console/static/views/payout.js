// The fields on which a batch is started from a CSV file.

import { upload } from "../api.js";
import { Paged } from "../parts/bundle.js";
import { Field } from "../parts/fields.js";
import { count, sentence } from "../parts/text.js";
import { html } from "../preact.js";

const MAX_BYTES = 8 * 2 ** 20;
const INPUT_ID = "request-file";

const mistake = (message) => Object.assign(new Error(message), { field: "file" });

// The file is read anew each time. A browser refuses one that has been saved again since it was chosen.
export async function sendFile(query) {
  const input = document.getElementById(INPUT_ID);
  const [file] = input.files;
  if (file.size > MAX_BYTES) throw mistake("the file is larger than 8 MiB; split it");
  const bytes = await file.arrayBuffer().catch(() => {
    input.value = "";
    throw mistake("the file has changed since you chose it; choose it again");
  });
  return upload("batches/csv", { ...query, hold: true, wait: 0, brief: true }, bytes);
}

export function PayoutFields({ form }) {
  return html`
    <${Field} form=${form} name="file" label="CSV file" type="file" accept=".csv,.tsv,.txt" required
      value=${undefined} onInput=${() => form.set({})} hint="Its columns are to, amount and token, and if you like id, chain and memo." />
    <${Field} form=${form} name="key" label="Key" class="mono" placeholder="payroll-2027-01" maxlength="200" required
      hint="It names this payout. Under the same key no row is paid twice; under a new key every row is paid." />`;
}

export function BadRows({ problems }) {
  const problem = ({ line, cause }) => html`<li>${line && html`<strong>Line ${line}: </strong>`}<bdi>${line ? cause : sentence(cause)}</bdi></li>`;
  return html`
    <div class="banner bad stack" role="alert">
      <strong>The file has ${count(problems.length, "problem")}, so this paid nothing.</strong>
      <${Paged} items=${problems} name="problems" textOf=${({ line, cause }) => `line ${line} ${cause}`}>
        ${(some) => html`<ul>${some.map(problem)}</ul>`}
      <//>
    </div>`;
}
