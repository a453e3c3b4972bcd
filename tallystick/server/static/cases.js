// One item of the inbox, with all that its decision needs.

import { send } from "./acts.js";
import { session } from "./api.js";
import { approval, approved } from "./approval.js";
import { audit } from "./audit.js";
import { call, context, fact, field } from "./case-parts.js";
import * as content from "./content.js";
import { h } from "./dom.js";
import * as drafts from "./drafts.js";
import { escalation } from "./escalation.js";
import * as show from "./format.js";
import * as stopwatch from "./stopwatch.js";

const KINDS = { approval, escalation, reservation, audit, approved, judged };
let open = {};

export function render(item, advance) {
  if (open.key !== item.key) open = { key: item.key, seen: session.shown.seen };
  const state = open;
  const decide = (event, done, argsText) => {
    const minutes = Number((stopwatch.seconds(item.key) / 60).toFixed(4));
    const note = drafts.read(item.key).note?.trim() || undefined;
    // An audit has no `seq`. Its verdict is on the run as it stood when the card was opened.
    const seen = event.type === "verdict.given" ? state.seen : item.seq;
    const whole = { fleet: item.fleet, run: item.run, seen, minutes, note, ...event };
    const after = (receipt) => {
      if (open === state) open = {};
      if (!receipt) return;
      drafts.discard(item.key);
      advance(receipt);
    };
    send(whole, { what: `Your answer on ${item.name}`, done, argsText, after });
  };
  /** The second click of a double click would land on the next item. */
  const button = (kind, label, shortcut, act, disabled, subject = "") => {
    const onclick = (event) => void (event.detail < 2 && act());
    const names = { key: label, "data-key": shortcut, "data-act": `${label} ${item.id}${subject}` };
    return h(`button.${kind}`, { ...names, onclick, disabled }, label);
  };
  const { title, body, actions } = KINDS[item.kind](item, state, decide, button);
  const timer = h(
    "small",
    { title: "Recorded as review time" },
    `${show.duration(stopwatch.seconds(item.key))} on this`,
  );
  const note = drafts.input(item.key, "note", {
    placeholder: "Note (optional)",
    "aria-label": "Note",
  });
  return h(
    "section.card.case",
    { key: item.key },
    h("header", h("h2", { tabindex: -1, "data-landing": true }, title), actions && timer),
    h("div.padded", body),
    actions && h("footer.actions", note, actions),
  );
}

function reservation(item, _, decide, button) {
  const tool = show.short(item.tool ?? `action ${item.action}`);
  const settle = () => {
    const amount = document.getElementById("settled");
    const usd = amount.valueAsNumber;
    const event = { type: "reservation.settled", action: item.action, usd };
    if (amount.reportValidity()) decide(event, `Settled ${tool} at ${show.usd(usd)}.`);
  };
  const amount = { type: "number", min: 0, step: "any", required: true };
  return {
    title: `What did ${tool} cost?`,
    body: [
      h("p", `It never reported a result, so ${show.usd(item.reserved_usd)} is still held for it.`),
      item.request && call(item),
      field(
        h("label", { for: "settled" }, "Cost in dollars"),
        drafts.input(item.key, "settled", amount),
      ),
      context(item),
    ],
    actions: button("primary", "Settle", "a", settle),
  };
}

export const verdictPill = (wrong) =>
  h("span.pill", { class: wrong ? "high" : "low" }, wrong ? "wrong" : "right");

function judged(item, state, decide, button) {
  const [was, opposite] = item.wrong ? ["wrong", "right"] : ["right", "wrong"];
  // Whoever overturns another's verdict has seen it, so theirs is no blind audit.
  const basis = item.own ? item.basis : "report";
  const change = () =>
    decide(
      { type: "verdict.given", wrong: !item.wrong, basis, replaces: item.seq },
      `Changed the verdict on ${item.name} to ${opposite}.`,
    );
  const { note } = item.content;
  return {
    title: `${item.name} was ${item.basis === "report" ? "reported" : "judged"} ${was}`,
    body: [
      h(
        "dl.facts.answer-facts",
        fact(
          "Verdict",
          verdictPill(item.wrong),
          ` by ${show.short(item.reviewer)}, ${show.since(item.occurred_at)}`,
        ),
        note && fact("Note", content.longText(note, { prose: true })),
        fact(
          "To correct it",
          "A change is a new entry. The counts follow it, and the ledger keeps both.",
        ),
      ),
      audit(item, state, decide, button).body,
    ],
    actions: button(
      item.wrong ? "primary" : "danger",
      `Change to ${opposite}`,
      item.wrong ? "a" : "r",
      change,
    ),
  };
}
