// The owner's names for addresses.

import { post, useAction } from "../api.js";
import { Field, Form, options, useForm } from "../parts/fields.js";
import { Card, Dialog, Empty, Fact, Problem } from "../parts/layout.js";
import { html, useState } from "../preact.js";
import { useWallet } from "../wallet.js";

export function ContactsView() {
  const { contacts } = useWallet();
  const [removing, setRemoving] = useState(null);
  const contact = ([name, addresses]) => html`
    <li key=${name}>
      <div class="row">
        <bdi class="strong">${name}</bdi>
        <button class="quiet" type="button" aria-label="Remove ${name}" onClick=${() => setRemoving(name)}>Remove</button>
      </div>
      <dl class="addresses">
        ${Object.entries(addresses).map(([chain, address]) => html`<${Fact} label=${chain}><code>${address}</code><//>`)}
      </dl>
    </li>`;
  return html`
    <h1>Contacts</h1>
    ${Object.keys(contacts).length > 0
      ? html`<${Card} title="Your contacts"><ul class="rows">${Object.entries(contacts).map(contact)}</ul><//>`
      : html`<${Empty} title="No contacts yet">A contact lets you and your agents write a name in place of an address.<//>`}
    <${NewContact} />
    ${removing && html`<${Removal} name=${removing} onClose=${() => setRemoving(null)} />`}`;
}

function NewContact() {
  const { chains } = useWallet();
  const form = useForm("contact", { name: "", address: "", chain: "" });
  const add = () => post("contacts", { ...form.values, chain: form.values.chain || null }).then(form.clear);
  return html`
    <${Card} title="Add a contact">
      <${Form} form=${form} fields=${["name", "address", "chain"]} label="Add a contact" button="Add the contact" onSubmit=${add}>
        <div class="pair">
          <${Field} form=${form} name="name" label="Name" maxlength="31" required />
          <${Field} form=${form} name="chain" label="Chain" as="select">
            <option value="">All that fit</option>${options(chains.map(({ name }) => name))}
          <//>
        </div>
        <${Field} form=${form} name="address" label="Address" class="mono" required
          hint="For a contract, such as a Safe, choose the chain that it exists on." />
      <//>
      <p class="muted">A contact is a name, not a permission. You are asked about payments to it until your policy lists it.</p>
    <//>`;
}

function Removal({ name, onClose }) {
  const { act, busy, error } = useAction();
  return html`
    <${Dialog} title="Remove this contact?" onClose=${onClose}>
      <p>The name <bdi class="strong">${name}</bdi> will no longer be understood. Requests and grants that were
        ${" "}made with it keep its address.</p>
      <${Problem} error=${error} />
      <div class="actions">
        <button class="danger" type="button" aria-disabled=${busy}
          onClick=${() => act(() => post("contacts/remove", { name }).then(onClose))}>Remove the contact</button>
        <button type="button" onClick=${onClose}>Go back</button>
      </div>
    <//>`;
}
