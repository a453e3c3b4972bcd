// One item of the inbox, with all that its decision needs.

import { audit } from "./audit.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";
import * as stopwatch from "./stopwatch.js";

const KINDS = { approval, escalation, reservation, audit };
let open = {};

export function render(item, advance) {
  if (open.key !== item.key) open = { key: item.key };
  const state = open;
  const decide = async (event, done, argsText) => {
    if (state.sending) return;
    state.sending = true;
    const minutes = Number((stopwatch.seconds(item.key) / 60).toFixed(4));
    const note = document.getElementById("note").value.trim() || undefined;
    const seen = item.kind === "audit" ? undefined : item.seq;
    const whole = { fleet: item.fleet, run: item.run, seen, minutes, note, ...event };
    if (await parts.send(whole, done, argsText)) advance();
    state.sending = false;
  };
  const { title, body, actions } = KINDS[item.kind](item, state, decide, button);
  const timer = h(
    "small",
    { title: "Recorded as review time" },
    `${show.duration(stopwatch.seconds(item.key))} on this`,
  );
  const note = h("input", { id: "note", placeholder: "Note (optional)", "aria-label": "Note" });
  return h(
    "section.card.case",
    { key: item.key },
    h("header", h("h2", { tabindex: -1, "data-landing": true }, title), timer),
    h("div.padded", body),
    h("footer.actions", note, actions),
  );
}

/** The second click of a double click would land on the next item. */
function button(kind, label, shortcut, act, disabled) {
  const onclick = (event) => void (event.detail < 2 && act());
  return h(`button.${kind}`, { key: label, onclick, disabled, "data-key": shortcut }, label);
}

function context(item) {
  const fact = (name, ...value) => [h("dt", name), h("dd", value)];
  return h(
    "dl.facts",
    fact("Run", parts.runLink(item.fleet, item.run), item.agent && ` by ${item.agent}`),
    fact("Why it waits", item.reason),
    fact(
      `Risk ${show.risk(item.risk)}`,
      parts.bandPill(item.band),
      " ",
      parts.prose(item.risk_reason),
    ),
    fact(
      "Asked",
      show.since(item.waiting_since),
      item.expires_at && `; lapses ${show.since(item.expires_at)}`,
    ),
  );
}

function findings(item) {
  return item.findings && parts.textBlock("What its checks found", { text: item.findings });
}

function approval(item, state, decide) {
  const { content, data, redacted, id } = item.request;
  const args = content.args ?? { text: "{}", json: true, cut: 0 };
  const answer = (decision, done, text) =>
    decide(
      { type: "review.decided", action: item.action, decision },
      `${done} ${item.tool}.`,
      text,
    );
  const editing = (on) => () => {
    parts.change(state, { editing: on, fault: null });
    document.getElementById("edited")?.focus();
  };
  const approveEdit = () => {
    const text = document.getElementById("edited").value;
    state.fault = editFault(text);
    return state.fault ? parts.redraw() : answer("edit", "Approved your edit of", text);
  };
  const editor = () =>
    h(
      "div.field",
      h("h3", h("label", { for: "edited" }, "Arguments, as JSON")),
      h(
        "textarea",
        { id: "edited", rows: 8, spellcheck: "false" },
        args.json ? args.text : JSON.stringify(args.text),
      ),
      state.fault && h("p.fault", { role: "alert" }, state.fault),
    );
  const told = { reason: "The agent's reason", evidence: "Its evidence", undo: "How to undo it" };
  return {
    title: `Approve ${item.tool}?`,
    body: [
      findings(item),
      redacted && parts.notice("The request's content was redacted, so its arguments are unknown."),
      state.editing ? editor() : !redacted && parts.textBlock("Arguments", args),
      args.cut > 0 && h("button", { onclick: () => parts.openEntry(item.fleet, id) }, "Show all"),
      item.cwd && parts.textBlock("Runs in", { text: item.cwd }),
      item.root && parts.textBlock("The run's tree", { text: item.root }),
      data.estimate_nano_usd !== undefined &&
        h(
          "div.field",
          h("h3", "Estimated cost"),
          h("p", show.usd(Number(data.estimate_nano_usd) / 1e9)),
        ),
      data.paths &&
        h("div.field", h("h3", "Files that it will write"), h("pre", data.paths.join("\n"))),
      Object.entries(told).map(
        ([name, label]) => content[name] && parts.textBlock(label, content[name], "p"),
      ),
      context(item),
    ],
    actions: state.editing
      ? [
          button("plain", "Cancel", null, editing(false)),
          button("primary", "Approve edit", "a", approveEdit),
        ]
      : [
          button("danger", "Reject", "r", () => answer("reject", "Rejected")),
          button("plain", "Edit", "e", editing(true), args.cut > 0 || redacted),
          button("primary", "Approve", "a", () => answer("approve", "Approved")),
        ],
  };
}

function editFault(text) {
  try {
    JSON.parse(text);
  } catch (error) {
    return `This is not JSON: ${error.message}`;
  }
  return null;
}

function escalation(item, _, decide) {
  const resume = (adopt) => decide({ type: "run.resumed", adopt }, `${item.run} is resumed.`);
  const halt = () => decide({ type: "run.halted" }, `${item.run} is halted.`);
  const fork = (row) =>
    h(
      "article.fork",
      { key: row.run },
      h("div.between", parts.runLink(item.fleet, row.run), parts.forkPill(row.passed)),
      h("small", `${parts.forkOrigin(row)} · ${show.usd(row.usd)}`),
      h("p", row.summary),
      row.result && h("small", "Result ", h("code", row.result)),
      row.passed !== null && button("plain", "Resume from this fork", null, () => resume(row.run)),
    );
  return {
    title: `Resume ${item.run}?`,
    body: [
      findings(item),
      item.forks.length > 0 && h("div.forks", item.forks.map(fork)),
      context(item),
    ],
    actions: [
      button("danger", "Halt", "r", () => parts.confirmHalt(item.run, halt)),
      button("primary", "Resume as it stands", "a", () => resume()),
    ],
  };
}

function reservation(item, _, decide) {
  const settle = () => {
    const field = document.getElementById("settled");
    const event = { type: "reservation.settled", action: item.action, usd: field.valueAsNumber };
    if (field.reportValidity()) decide(event, `Settled ${item.action}.`);
  };
  const amount = { id: "settled", type: "number", min: 0, step: "any", required: true };
  return {
    title: `What did action ${item.action} cost?`,
    body: [
      h("p", `It never reported a result, so ${show.usd(item.reserved_usd)} is still held for it.`),
      h(
        "div.field",
        h("h3", h("label", { for: "settled" }, "Cost in dollars")),
        h("input", amount),
      ),
      context(item),
    ],
    actions: button("primary", "Settle", "a", settle),
  };
}
