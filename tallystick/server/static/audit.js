// The card of an audit: a run as its auditor sees it.

import { get } from "./api.js";
import { h, legible } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

async function fetchMaterial(item, state) {
  state.asked = true;
  try {
    state.material = await get("console/audit", { fleet: item.fleet, ticket: item.ticket });
  } catch (error) {
    state.fault = error.message;
    setTimeout(() => (state.asked = false), 5000);
  }
  parts.redraw();
}

export function audit(item, state, decide, button) {
  if (!state.asked) fetchMaterial(item, state);
  const { material } = state;
  const judge = (wrong) => () =>
    decide(
      { type: "verdict.given", run: material.run, wrong, basis: "audit" },
      `Judged ${item.name} ${wrong ? "wrong" : "right"}.`,
    );
  return {
    title: `Is the result of ${item.name} right?`,
    body: material ? work(material) : h("p.lead", state.fault ?? "Loading the run…"),
    actions: [
      button("danger", "Wrong", "r", judge(true), !material),
      button("primary", "Right", "a", judge(false), !material),
    ],
  };
}

function work({ task, summary, steps, earlier_steps: earlier, redacted }) {
  const step = (entry) => {
    const { title, tone } = entry;
    const fields = Object.entries(entry.content);
    const gist = legible(fields[0]?.[1].text.slice(0, 200) ?? "").replaceAll(/\s+/g, " ");
    return h(
      "details.step",
      h("summary", h("i.dot", { class: tone }), h("strong", title), h("span.detail", gist)),
      fields.map(([name, value]) => parts.textBlock(name, value)),
    );
  };
  return [
    h("p.lead", "The audit is blind: the run's risk, cost and times are not shown."),
    redacted && parts.notice("Some of this run's content was redacted."),
    task && parts.textBlock("Task", task, "p"),
    summary && parts.textBlock("What the agent delivered", summary, "p"),
    h(
      "div.field",
      h("h3", show.counted(steps.length + earlier, "step")),
      earlier > 0 && parts.notice(`The first ${show.number(earlier)} are not shown.`),
      h("div.steps", steps.map(step)),
    ),
  ];
}
