// Sends what a reviewer decides. An act keeps one id however often it is sent, so it counts once.

import { get, review, session } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import { pin, toast } from "./toast.js";

/** The acts that the server has neither recorded nor refused, by what they say. */
const open = new Map();

const hex = (byte) => byte.toString(16).padStart(2, "0");
const newId = () => [...crypto.getRandomValues(new Uint8Array(16))].map(hex).join("");

/**
 * `what` names the act, and `done` says that it is recorded. `after` gets the receipt, or null if
 * the act was refused. `argsText` is sent as typed: parsing it here would round long numbers.
 */
export function send(event, { what, done, argsText, after }) {
  const key = JSON.stringify([{ ...event, minutes: null }, argsText]);
  if (!open.has(key)) {
    const [id, who] = [newId(), event.type === "verdict.given" ? "by" : "reviewer"];
    const fields = JSON.stringify({ id, ...event, [who]: session.reviewer });
    const body = argsText === undefined ? fields : `${fields.slice(0, -1)},"args":${argsText}}`;
    open.set(key, { key, id, fleet: event.fleet, body, what, done, after });
  }
  deliver(open.get(key));
}

async function deliver(act) {
  if (act.sending) return;
  act.sending = true;
  pin(notices);
  const [receipt, refusal] = await review(act.body).then(
    (answer) => [answer, null],
    (error) => [null, error],
  );
  act.sending = false;
  // With no answer, or a failure on the way, the event may be in the ledger all the same.
  if (refusal && (refusal.status === 0 || refusal.status >= 500)) {
    act.doubt = refusal.message;
    return pin(notices);
  }
  forget(act);
  toast(refusal ? `Not done: ${refusal.message}` : act.done, Boolean(refusal));
  act.after?.(receipt);
  dispatchEvent(new Event("reload"));
}

function forget(act) {
  open.delete(act.key);
  pin(notices);
}

/** Finds out which unconfirmed acts did arrive. Only those are sent again, for their receipts. */
export function confirmArrivals() {
  for (const act of open.values()) {
    if (act.sending) continue;
    get("v1/log/records", { fleet: act.fleet, id: act.id }).then(
      (records) => records.length > 0 && open.has(act.key) && deliver(act),
      () => {}, // It stays unconfirmed.
    );
  }
}

export function forgetActs() {
  open.clear();
  pin(notices);
}

function notices() {
  return [...open.values()].map((act) => {
    if (act.sending) return h("p.sending", { key: act.id }, `${act.what}: not confirmed yet…`);
    const button = (label, onclick) =>
      h("button", { onclick, "data-act": `${label} ${act.id}` }, label);
    return h(
      "div.unconfirmed",
      { key: act.id },
      h("strong", `Unconfirmed: ${act.what}`),
      h("span", `${show.sentence(act.doubt)} It may have been recorded, and will count only once.`),
      h(
        "div.actions",
        button("Dismiss", () => forget(act)),
        button("Try again", () => deliver(act)),
      ),
    );
  });
}
