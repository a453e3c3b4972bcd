// Pieces that several pages use.

import { send } from "./acts.js";
import { link, session } from "./api.js";
import { uncoloured } from "./content.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import { steadily } from "./steady.js";
import { toast } from "./toast.js";

export { toast };

const dialog = document.getElementById("dialog");

export const redraw = () => dispatchEvent(new Event("redraw"));
export const reload = () => dispatchEvent(new Event("reload"));

/** Changes parameters of the address, without adding to the history, and reads the page again. */
export const go = (values) => dispatchEvent(new CustomEvent("go", { detail: values }));

export function change(state, values) {
  Object.assign(state, values);
  redraw();
}

export const closeDialog = () => dialog.open && steadily(() => dialog.close());

export function openDialog(title, ...body) {
  const close = h("button.quiet", { onclick: closeDialog, "aria-label": "Close" }, "✕");
  dialog.replaceChildren(h("header", h("h2", { id: "dialog-title" }, title), close), ...body);
  if (!dialog.open) dialog.showModal();
}

export const card = (title, aside, ...body) =>
  h("section.card", { key: title }, h("header", h("h2", title), h("div.aside", aside)), ...body);

export const tile = (label, value, note, tone) =>
  h("div.tile", { class: tone }, h("dt", label), h("dd.value", value), h("dd.note", note));

export const empty = (title, ...more) => h("div.empty", h("strong", title), h("p", ...more));

export const notice = (...text) => h("p.notice", { role: "note" }, ...text);

/** One of the ledger's own sentences, which put names between backticks. */
export const prose = (text) =>
  show
    .sentence(uncoloured(text ?? ""))
    .split(/`([^`]+)`/)
    .map((part, place) => (place % 2 ? h("code", part) : part));

export const bandPill = (band) => h("span.pill.band", { class: band }, band);

export function forkPill(passed) {
  if (passed === null) return h("span.pill", "no result");
  return h("span.pill", { class: passed ? "low" : "high" }, passed ? "passed" : "failed");
}

export const forkOrigin = ({ kind, checkpoint }) =>
  (kind ?? "fork") + (checkpoint ? ` from ${checkpoint}` : "");

export function runLink(fleet, run) {
  const name = show.short(run, 80);
  return h("a.run-name", { href: link("run", { fleet, run }), title: name !== run && run }, name);
}

export function statePill(run) {
  if (run.state === "finished") return h("span.pill", run.outcome ?? "finished");
  if (run.mode === "imported") return h("span.pill", "imported");
  return h("span.pill", { class: run.state }, run.state);
}

export function choice(label, options, chosen, choose) {
  const button = ([value, text]) =>
    h("button", { "aria-pressed": String(value === chosen), onclick: () => choose(value) }, text);
  return h("div.choice", { role: "group", "aria-label": label }, options.map(button));
}

export const meter = (share, tone) =>
  h("div.meter", h("div", { class: tone, style: { width: `${Math.min(share, 1) * 100}%` } }));

export function table(headings, rows) {
  const cell = (tag, value, place) => h(tag, { class: headings[place].numeric && "number" }, value);
  const head = h(
    "tr",
    headings.map((heading, place) => cell("th", heading.name, place)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      row.map((value, place) => cell("td", value, place)),
    ),
  );
  return h("div.scroll", { tabindex: 0 }, h("table", h("thead", head), h("tbody", body)));
}

export function textBlock(label, value, tag = "pre") {
  const cut = value.cut > 0 && notice(`${show.counted(value.cut, "more character")} not shown.`);
  const text = tag === "p" ? uncoloured(value.text) : value.text;
  return h("div.field", h("h3", label), h(value.json ? "pre" : tag, text), cut);
}

/** Asks before `act`, which keeps to what was on screen when the question was put. */
export function confirm(question, warning, verb, act) {
  const agree = () => {
    closeDialog();
    act();
  };
  openDialog(
    question,
    h("p", warning),
    h(
      "div.actions",
      h("button", { onclick: closeDialog, autofocus: true, "data-act": "cancel" }, "Cancel"),
      h("button.danger", { onclick: agree, "data-act": "confirm" }, verb),
    ),
  );
}

export function confirmHalt(run, halt) {
  const warning = "A halted run is denied every action, and cannot be resumed.";
  confirm(`Halt ${show.short(run)}?`, warning, "Halt the run", halt);
}

export function controls(fleet, { run, state, mode }) {
  const { seen, shadow } = session.shown;
  const obeys = mode === "live" && !shadow && ["running", "paused"].includes(state);
  if (!obeys) return h("div.controls");
  const name = show.short(run);
  const order = (label, done) => () =>
    send(
      { type: `run.${done}`, fleet, run, seen },
      { what: `${label} ${name}`, done: `${name} is ${done}.` },
    );
  const button = (label, onclick) => {
    const act = `${label} ${run}`;
    return h("button", { key: act, onclick, "aria-label": act, "data-act": act }, label);
  };
  return h(
    "div.controls",
    state === "paused"
      ? button("Resume", order("Resume", "resumed"))
      : button("Pause", order("Pause", "paused")),
    button("Halt", () => confirmHalt(run, order("Halt", "halted"))),
  );
}

export const shadowNotice = ({ shadow }) =>
  shadow &&
  notice(
    h("strong", "Shadow mode: not enforced. "),
    "Decisions are recorded, but no run is held, slowed or asked about.",
  );

/** The estimate and its interval, on a line from none to all of the delivered runs. */
export function interval({ delivered, found, estimate, low, high }) {
  const at = (count) => `${(100 * count) / (delivered || 1)}%`;
  const label = `Between ${low} and ${high} of ${delivered} delivered runs are wrong`;
  return h(
    "div.interval",
    h(
      "div.track",
      { role: "img", "aria-label": label },
      h("div.range", { style: { left: at(low), width: at(high - low) } }),
      h("div.found", { style: { width: at(found) } }),
      estimate !== null && h("div.point", { style: { left: at(estimate) } }),
    ),
    h("div.ends", h("span", "0"), h("span", `${show.number(delivered)} delivered`)),
  );
}

export function estimateLine(errors) {
  const { estimate, low, high, delivered } = errors;
  const range = `${show.number(low)} to ${show.number(high)}`;
  let note = `95% interval ${range}`;
  if (!delivered) note = "no run is delivered yet";
  else if (estimate === null) note = `no drawn run is audited yet: it could be ${range}`;
  return h("p.estimate", h("strong", show.number(estimate, 1)), h("span", note));
}
