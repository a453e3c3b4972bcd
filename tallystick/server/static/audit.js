// The card of an audit: the task, what was delivered and the evidence, then the steps, folded.

import { get } from "./api.js";
import * as content from "./content.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const OPEN_EFFECTS = 8;
const DIFF_LINES = 400;

export function audit(item, state, decide, button) {
  if (!state.asked) fetchMaterial(item, state);
  const { material } = state;
  const judge = (wrong) => () =>
    decide(
      { type: "verdict.given", run: material.run, wrong, basis: "audit" },
      `Judged ${item.name} ${wrong ? "wrong" : "right"}.`,
    );
  const more = () => fetchMaterial(item, state, true);
  return {
    title: `Is the result of ${item.name} right?`,
    body: material ? work(material, state, more) : h("p.lead", state.fault ?? "Loading the run…"),
    actions: [
      button("danger", "Wrong", "r", judge(true), !material),
      button("primary", "Right", "a", judge(false), !material),
    ],
  };
}

async function fetchMaterial({ fleet, ticket }, state, whole = false) {
  state.asked = true;
  try {
    state.material = await get("console/audit", { fleet, ticket, whole });
  } catch (error) {
    if (state.material) return parts.toast(show.sentence(error.message), true);
    state.fault = error.message;
    setTimeout(() => (state.asked = false), 5000);
  }
  parts.redraw();
}

const section = (title, ...body) => h("div.field.audit-part", { key: title }, h("h3", title), body);
const fold = (title, ...body) => h("details.audit-fold", h("summary", title), body);

function work(material, state, more) {
  const { task, harness_rules: rules, requests, checks, outputs } = material;
  const prose = (value, lines) => content.longText(value, { lines, prose: !value.json, more });
  const calls = (steps) => steps.map((step) => call(step, more));
  return [
    h("p.lead", "The audit is blind: it shows no risk, opinion, earlier verdict, cost or time."),
    material.redacted && parts.notice("Some of this run's content was redacted."),
    section(
      "Task",
      task ? prose(task, 40) : h("p", "It was not recorded."),
      rules && fold("The harness's own rules", prose(rules, Infinity)),
    ),
    requests.length > 0 &&
      section(
        "The user went on",
        requests.map((request) => prose(request, 4)),
      ),
    result(material, prose, calls, more),
    checks.length > 0 && section("Checks and probes", calls(checks)),
    outputs.length > 0 && section("Last outputs", calls(outputs)),
    material.steps.length > 0 && steps(material, state, more),
  ];
}

function result({ outcome, summary, result: given, diff, effects }, prose, calls, more) {
  const ending = outcome === "delivered" ? "" : ` (${outcome ?? "the run has not finished"})`;
  const silent = ending || !(diff || given || effects.length);
  const lines = Math.max(30, Math.floor(DIFF_LINES / diff?.files.length));
  const earlier = effects.slice(0, -OPEN_EFFECTS);
  return [
    (summary || silent) &&
      section(`Result${ending}`, summary ? prose(summary, 40) : h("p", "It gave no closing answer.")),
    given && section("What it delivered", prose(given, 40)),
    diff &&
      section(
        diff.title,
        diff.files.map((file) => content.diff(file, { lines, more })),
        diff.missing && parts.notice(parts.prose(diff.missing)),
        !diff.files.length && !diff.missing && h("p", "No file changed."),
      ),
    effects.length > 0 &&
      section(
        "Side effects",
        earlier.length > 0 && fold(`${show.number(earlier.length)} earlier`, calls(earlier)),
        calls(effects.slice(-OPEN_EFFECTS)),
      ),
  ];
}

const heading = ({ number, tone, title }) => [
  h("i.dot", { class: tone }),
  number && h("span.audit-number", `${number}.`),
  h("strong", title),
];

const call = (step, more) =>
  h("div.audit-call", h("p.audit-heading", heading(step)), fields(step, more));

function fields({ content: { command, output, ...others } }, more) {
  return [
    command && content.command(command, output, { more }),
    Object.entries(others).map(([name, value]) =>
      content.longText(value, { prose: name === "text", more }),
    ),
    output && !command && content.output(output, { more }),
  ];
}

/** A step's content is drawn only while it is open, since a run can have thousands. */
function steps({ steps: all, earlier_steps: earlier }, state, more) {
  const flipped = state.flipped ?? new Set();
  const line = (step, index) => {
    const place = index + earlier;
    const open = Boolean(state.allOpen) !== flipped.has(place);
    const onclick = () => {
      if (!flipped.delete(place)) flipped.add(place);
      parts.change(state, { flipped });
    };
    return h(
      "li",
      { key: place },
      h(
        "button.audit-heading",
        { type: "button", "aria-expanded": String(open), onclick },
        heading(step),
        h("span.audit-gist", content.uncoloured(step.gist)),
      ),
      open &&
        h(
          "div.audit-call",
          step.said.map((text) => content.longText(text, { prose: true, more })),
          fields(step, more),
        ),
    );
  };
  const toggleAll = () => parts.change(state, { allOpen: !state.allOpen, flipped: new Set() });
  return section(
    "Steps",
    h(
      "p.audit-controls",
      h("button", { type: "button", onclick: toggleAll }, state.allOpen ? "Fold all" : "Open all"),
      earlier > 0 &&
        h("button", { type: "button", onclick: more }, `Show the first ${show.number(earlier)}`),
    ),
    h("ol.audit-steps", all.map(line)),
  );
}
