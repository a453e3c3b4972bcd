// One run: its risk over time, its alarms with their evidence, its forks and its timeline.

import { get, link } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const view = { axis: "time", usage: false };

export const load = ({ fleet, run, before }) => get("console/run", { fleet, run, before });

export function render(data, place) {
  const { fleet, run } = data;
  const verdict = run.wrong !== null && `judged ${run.wrong ? "wrong" : "right"}`;
  return [
    h(
      "div.title",
      h(
        "div",
        h("a.back", { href: link("fleet", { fleet }) }, "← All runs"),
        h(
          "div.named",
          h("h1", run.run),
          parts.bandPill(run.band),
          parts.statePill(run),
          run.mode === "shadow" && h("span.pill", "shadow"),
          verdict && h("span.pill", { class: run.wrong ? "high" : "low" }, verdict),
        ),
        data.task && h("p.lead", data.task),
      ),
      parts.controls(fleet, run),
    ),
    summary(run),
    course(data),
    h(
      "div.columns",
      h("div.stack", alarms(data), signals(data), data.family.length > 1 && family(data)),
      timeline(data, place),
    ),
  ];
}

function summary(run) {
  const seconds = (new Date(run.last_event_at) - new Date(run.started_at)) / 1000;
  const calls = run.model_calls !== null && show.counted(run.model_calls, "model call");
  const priced = run.usd_incomplete
    ? "some prices unknown"
    : run.usd_estimated && "from list prices";
  return h(
    "dl.tiles",
    parts.tile("Risk", show.risk(run.risk), `highest band: ${run.peak_band}`, run.band),
    parts.tile("Actions", show.number(run.tool_calls), calls),
    parts.tile("Cost", show.cost(run), priced),
    parts.tile("Duration", show.duration(seconds), `last event ${show.since(run.last_event_at)}`),
    parts.tile("Agent", h("span.word", run.agent ?? show.UNKNOWN), run.model),
  );
}

function course(data) {
  if (!data.course.length) return null;
  // Events that all arrived at once, with no times of their own, have only their order.
  const timed = data.course.at(-1).time - data.course[0].time >= 1000;
  const options = [
    ["time", "By time"],
    ["place", "By event"],
  ];
  const choose = (axis) => parts.change(view, { axis });
  const width = Math.max(document.getElementById("page").clientWidth - 64, 240);
  const key = (kind, text) => h("li", h("i", { class: kind }), text);
  return parts.card(
    "Risk over time",
    timed && parts.choice("Axis", options, view.axis, choose),
    h(
      "div.padded",
      chart(data, timed ? view.axis : "place", width, (id) => parts.openEntry(data.fleet, id)),
      h(
        "ul.legend",
        key("alarm", "change of band"),
        key("check", "check passed"),
        key("failed", "failed"),
        key("checkpoint", "checkpoint"),
        key("steering", "throttle, pause, fork"),
        key("request", "approval asked"),
      ),
    ),
  );
}

function entryRow(fleet, entry, stop) {
  const { title, tone } = entry;
  const detail = entry.redacted ? "(redacted)" : entry.reason || entry.preview;
  const onclick = () => parts.openEntry(fleet, entry.cause ?? entry.id);
  const body = [
    h("time", { title: show.moment(entry.time) }, show.clock(entry.time)),
    h("i.dot", { class: tone }),
    h("span", h("strong", title), detail && h("span.detail", detail)),
  ];
  // The clock's own entries hold nothing to open.
  const opens = !entry.cause?.startsWith("tallystick:");
  const row = opens
    ? h("button.entry", { onclick, "data-stop": stop }, body)
    : h("div.entry", body);
  return h("li", { key: entry.seq }, row);
}

function evidence(fleet, entries) {
  const inOrder = entries.toSorted((one, other) => one.seq - other.seq);
  return h(
    "ul.entries.evidence",
    inOrder.map((entry) => entryRow(fleet, entry)),
  );
}

function alarms({ alarms, fleet }) {
  const alarm = (change) =>
    h(
      "article.alarm",
      { key: change.seq },
      h(
        "div.between",
        parts.bandPill(change.data.to_band),
        h("small", `at action ${change.data.step}`),
      ),
      h("p", parts.prose(change.reason)),
      h("h3", "Evidence"),
      evidence(fleet, change.evidence),
    );
  const none = parts.empty("No alarm", "The run has not left the low band.");
  return parts.card("Alarms", null, alarms.length ? alarms.map(alarm) : none);
}

function signals({ score, fleet }) {
  const raised = Object.entries(score?.data.signals ?? {});
  if (!raised.length) return null;
  const most = Math.max(...raised.map(([, weight]) => weight));
  const signal = ([name, weight]) =>
    h(
      "li",
      h("span", show.words(name)),
      parts.meter(weight / most),
      h("small", `+${weight.toFixed(2)}`),
    );
  return parts.card(
    "What raises the risk",
    "added to the log-odds",
    h(
      "div.padded",
      h("ul.bars", raised.map(signal)),
      score.evidence.length > 0 &&
        h("details", h("summary", "Evidence"), evidence(fleet, score.evidence)),
    ),
  );
}

function family({ family, fleet, run }) {
  const drawn = new Set();
  const branch = (row) => {
    drawn.add(row.run);
    const children = family.filter((child) => child.parent === row.run && !drawn.has(child.run));
    const origin = row.forked ? parts.forkOrigin(row) : row.parent && "child run";
    return h(
      "li",
      h(
        "div.node",
        { class: row.run === run.run && "here" },
        parts.runLink(fleet, row.run),
        row.passed === null ? parts.statePill(row) : parts.forkPill(row.passed),
        row.adopted && h("span.pill.steer", "adopted"),
        h("small", [origin, show.usd(row.usd)].filter(Boolean).join(" · ")),
      ),
      children.length > 0 && h("ul", children.map(branch)),
    );
  };
  const names = new Set(family.map((row) => row.run));
  const rootsFirst = family.toSorted((a, b) => names.has(a.parent) - names.has(b.parent));
  const trees = rootsFirst.map((row) => !drawn.has(row.run) && branch(row));
  return parts.card("Forks and child runs", null, h("ul.tree.padded", trees));
}

function timeline({ timeline, earlier, fleet, run }, place) {
  const entries = timeline.filter((entry) => view.usage || entry.type !== "usage.recorded");
  const onchange = ({ target }) => parts.change(view, { usage: target.checked });
  const page = (text, before) =>
    h("a", { href: link("run", { fleet, run: run.run, before }) }, text);
  return parts.card(
    "Timeline",
    h("label", h("input", { type: "checkbox", checked: view.usage, onchange }), "Show usage"),
    h(
      "ul.entries.timeline",
      entries.map((entry) => entryRow(fleet, entry, true)),
    ),
    (earlier || place.before) &&
      h(
        "footer.between",
        place.before && page("Latest"),
        earlier && page("Earlier", timeline.at(-1).seq),
      ),
  );
}
