// One run: what `tallystick explain` finds in it, its risk over time, and its transcript.

import { get, link } from "./api.js";
import { offerBundle } from "./bundle.js";
import { chart } from "./chart.js";
import { longText } from "./content.js";
import { h } from "./dom.js";
import { content, entryLine, entryLines, openEntry, transcriptLink } from "./entry.js";
import * as show from "./format.js";
import * as parts from "./parts.js";
import * as transcript from "./transcript.js";

const LEGEND = {
  alarm: "change of band",
  failed: "failed",
  good: "last good checkpoint",
  checkpoint: "checkpoint",
  check: "check passed",
  "check hollow": "passed on suspect work",
  steering: "throttle, pause, fork, halt",
  "steering hollow": "not enforced",
  request: "approval asked",
};
const FILES_IN_SIGHT = 6;

export async function load(place) {
  const page = await get("console/run", { fleet: place.fleet, run: place.run });
  return { ...page, transcript: await transcript.load(place, page) };
}

export function render(data, place) {
  return h(
    "div.stack.run-page",
    title(data),
    data.mode_note &&
      (data.run.mode === "imported"
        ? h("p.detail", { role: "note" }, data.mode_note)
        : parts.notice(data.mode_note)),
    tiles(data.run),
    analysis(data),
    findings(data),
    course(data, place),
    h(
      "div.beside",
      { key: "beside" },
      h("div.stack", family(data), alarms(data), signals(data), approvals(data), costs(data)),
      transcript.render(data, place),
    ),
  );
}

function title(data) {
  const { fleet, run, task } = data;
  const name = show.short(run.run, 80);
  const verdict = run.wrong !== null && `judged ${run.wrong ? "wrong" : "right"}`;
  return h(
    "div.title",
    h(
      "div",
      h("a.back", { href: link("fleet", { fleet }) }, "← All runs"),
      h(
        "div.named",
        h("h1", { title: name !== run.run && run.run }, name),
        parts.bandPill(run.band),
        parts.statePill(run),
        run.mode === "shadow" && h("span.pill", "shadow"),
        verdict && h("span.pill", { class: run.wrong ? "high" : "low" }, verdict),
      ),
      task?.preview && h("p.lead.clamped", task.preview),
    ),
    h(
      "div.tools",
      h("button", { onclick: () => offerBundle(data) }, "Evidence bundle"),
      parts.controls(fleet, run),
    ),
  );
}

function tiles(run) {
  const seconds = (new Date(run.last_event_at) - new Date(run.started_at)) / 1000;
  const calls = run.model_calls !== null && show.counted(run.model_calls, "model call");
  const priced = run.usd_incomplete
    ? "some prices unknown"
    : run.usd_estimated && "from list prices";
  const agent = h("span.word", show.short(run.agent ?? show.UNKNOWN, 48));
  return h(
    "dl.tiles",
    parts.tile("Risk", show.risk(run.risk), `highest band: ${run.peak_band}`, run.band),
    parts.tile("Actions", show.number(run.tool_calls), calls),
    parts.tile("Cost", show.cost(run), priced),
    parts.tile("Duration", show.duration(seconds), `last event ${show.since(run.last_event_at)}`),
    parts.tile("Agent", agent, run.model && show.short(run.model, 40)),
  );
}

const WHEN = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** An entry's title, as a link to its place in the transcript, with its step and date. */
const pointer = (fleet, entry, tone = entry.tone) =>
  h(
    "p.pointer",
    transcriptLink(fleet, entry, h("strong", { class: tone }, show.short(entry.title, 120))),
    h("small", `step ${show.number(entry.step)} · ${WHEN.format(new Date(entry.time))}`),
  );

function gist({ type, reason, preview, redacted }) {
  if (redacted) return h("p.detail", "The content was redacted.");
  if (reason) return h("p", parts.prose(reason));
  // A check's first line says what failed, and its log follows.
  const text = type === "check.done" ? preview.trim().split("\n")[0] : preview;
  return text && h("p.clamped", text);
}

function analysis(data) {
  const { fleet, first_signal: signal, last_good: good, recovery, stop, result, judgements } = data;
  const row = (name, ...said) => h("div", { key: name }, h("dt", name), h("dd", ...said));
  const judgement = (entry) => [
    pointer(fleet, entry),
    entry.reason && h("p", parts.prose(entry.reason)),
    content(entry, { lines: 3, more: () => openEntry(fleet, { seq: entry.seq }) }),
    entry.type === "verdict.given" &&
      h("p", h("a", { href: link("inbox", { fleet, item: entry.seq }) }, "Change this verdict")),
  ];
  return parts.card(
    "What happened",
    h("button.quiet", { onclick: transcript.scrollToTranscript }, "Transcript ↓"),
    h(
      "dl.analysis",
      row(
        "First signal",
        signal
          ? [pointer(fleet, signal), gist(signal), evidence(data, signal.evidence)]
          : h("p", data.no_signal),
      ),
      (good || data.trouble !== null) &&
        row(
          "Last good checkpoint",
          good ? pointer(fleet, good, "low") : h("p", data.no_checkpoint),
          good?.data.ref && h("p", h("code", show.short(good.data.ref, 200))),
          data.suspect_checkpoints && h("p.warning", data.suspect_checkpoints),
        ),
      data.suspect.count > 0 && row(good ? "Suspect since then" : "Suspect", suspects(data)),
      recovery && row("Recovery", pointer(fleet, recovery), gist(recovery)),
      stop && row(show.sentence(data.run.state), pointer(fleet, stop), gist(stop)),
      data.waiting.length > 0 && row("Waiting for a person", waiting(data)),
      result && row("Result", pointer(fleet, result), gist(result)),
      judgements.length > 0 && row("Verdict and opinions", judgements.map(judgement)),
    ),
  );
}

function waiting({ fleet, waiting: items }) {
  const href = link("inbox", { fleet, item: items[0].seq });
  return h("p", h("a", { href }, `${show.counted(items.length, "item")} in the Inbox`));
}

const evidence = ({ fleet, run }, entries) =>
  entries.length > 0 &&
  h(
    "details",
    h("summary", `Evidence: ${show.counted(entries.length, "event")}`),
    entryLines(fleet, entries, run.run),
  );

/** The rows of a list that the server has cut in the middle, with a line that counts the rest. */
function withGap({ count, rows }, draw, where) {
  const drawn = rows.map(draw);
  const gap = h("li.gap", `${show.number(count - rows.length)} more between these. ${where}`);
  return count > rows.length ? drawn.toSpliced(rows.length / 2, 0, gap) : drawn;
}

function suspects({ fleet, run, suspect, suspect_files: files }) {
  const named = (paths) => h("p.files", paths.map((path) => [h("code", show.short(path, 120)), " "]));
  const hidden = files.count - FILES_IN_SIGHT;
  const line = (entry) => entryLine(fleet, entry, run.run);
  return [
    files.count > 0 && named(files.rows.slice(0, FILES_IN_SIGHT)),
    hidden > 0 &&
      h(
        "details",
        h("summary", show.counted(hidden, "more file")),
        named(files.rows.slice(FILES_IN_SIGHT)),
        files.count > files.rows.length &&
          h("p.detail", `And ${show.number(files.count - files.rows.length)} more.`),
      ),
    h(
      "details",
      { key: "entries" },
      h(
        "summary",
        `Writes, failures, irreversible calls, claims and deliveries: ${show.number(suspect.count)}`,
      ),
      h("ul.entries", withGap(suspect, line, "tallystick explain --all lists them.")),
    ),
  ];
}

function findings({ fleet, findings }) {
  const finding = (check) =>
    h(
      "div.finding",
      { key: check.seq },
      pointer(fleet, check, check.tone === "high" ? "high" : null),
      longText(check.found, { lines: 16, more: () => openEntry(fleet, { seq: check.seq }) }),
    );
  return findings.length > 0 && parts.card("What its checks found", null, findings.map(finding));
}

function course(data, place) {
  if (!data.chart) return null;
  const { ends, marks, changes, good } = data.chart;
  // Events that all arrived at once, with no times of their own, have only their order.
  const timed = ends[1].time - ends[0].time >= 1000;
  const axis = timed && place.axis === "time" ? "time" : "place";
  const options = [
    ["place", "By step"],
    ["time", "By time"],
  ];
  const choose = (chosen) => parts.go({ axis: chosen === "time" ? chosen : null });
  const width = Math.max(document.getElementById("page").clientWidth - 64, 240);
  const drawn = new Set([
    changes.length > 0 && "alarm",
    good && "good",
    ...marks.map((mark) => (mark.failed ? "failed" : mark.kind + (mark.hollow ? " hollow" : ""))),
  ]);
  const key = ([look, text]) => drawn.has(look) && h("li", h("i", { class: look }), text);
  return parts.card(
    "Risk over the run",
    timed && parts.choice("Axis", options, axis, choose),
    h(
      "div.padded",
      chart(data.chart, data.bands, axis, width, (seq) => openEntry(data.fleet, { seq })),
      h("ul.legend", Object.entries(LEGEND).map(key)),
    ),
  );
}

function alarms(data) {
  const { count } = data.alarms;
  const alarm = (change) =>
    h(
      "li.alarm",
      { key: change.seq },
      pointer(data.fleet, change),
      h("p", parts.prose(change.reason)),
      evidence(data, change.evidence),
    );
  const list = h(
    "ul.listed",
    { tabindex: 0, "aria-label": "Alarms" },
    withGap(data.alarms, alarm, "Key moments, in the transcript, has them all."),
  );
  return count > 0 && parts.card("Alarms", `${show.number(count)} in all`, list);
}

function signals(data) {
  const { run, score } = data;
  const raised = Object.entries(score?.signals ?? {}).toSorted((one, other) => other[1] - one[1]);
  const most = Math.max(...raised.map(([, weight]) => Math.abs(weight)));
  const signal = ([name, weight]) =>
    h(
      "li",
      h("span", show.words(name)),
      parts.meter(Math.abs(weight) / most),
      h("small", `${weight < 0 ? "−" : "+"}${Math.abs(weight).toFixed(2)}`),
    );
  if (!run.reason) return null;
  return parts.card(
    `Why the risk is ${show.risk(run.risk)}`,
    null,
    h(
      "div.padded.reasons",
      h("p", parts.prose(run.reason)),
      raised.length > 0 && [
        h("p.label", `Added to the log-odds, for the detectors' ${show.risk(score.risk)}`),
        h("ul.bars", raised.map(signal)),
      ],
      score && evidence(data, score.evidence),
    ),
  );
}

function family({ family, fleet, run }) {
  if (family.length < 2) return null;
  const drawn = new Set();
  const branch = (row) => {
    drawn.add(row.run);
    const children = family
      .filter((child) => child.parent === row.run && !drawn.has(child.run))
      .sort((one, other) => one.run.localeCompare(other.run, "en", { numeric: true }));
    const origin = row.forked ? parts.forkOrigin(row) : row.parent && "child run";
    const about = [origin && show.short(origin, 80), row.usd !== null && show.usd(row.usd)];
    return h(
      "li",
      { key: row.run },
      h(
        "div.node",
        { class: row.run === run.run && "here", "data-steady": `branch ${row.run}` },
        parts.runLink(fleet, row.run),
        row.passed === null ? parts.statePill(row) : parts.forkPill(row.passed),
        row.adopted && h("span.pill.steer", "adopted"),
        h("small", about.filter(Boolean).join(" · ")),
        row.summary && h("p.detail.clamped", row.summary),
      ),
      children.length > 0 && h("ul", children.map(branch)),
    );
  };
  const names = new Set(family.map((row) => row.run));
  const rootsFirst = family.toSorted((a, b) => names.has(a.parent) - names.has(b.parent));
  const trees = rootsFirst.map((row) => !drawn.has(row.run) && branch(row));
  const { members } = family[0];
  const cut = members > family.length && `${family.length} of ${show.number(members)}`;
  return parts.card("Forks and child runs", cut, h("ul.tree.padded", trees));
}

function approvals({ fleet, approvals: { count, rows } }) {
  const approval = (row) =>
    h("li", { key: row.seq }, pointer(fleet, row), gist(row), h("p.detail", parts.prose(row.fate)));
  const counted = count > rows.length ? `the last ${rows.length} of ${show.number(count)}` : null;
  const list = h("ul.listed", { tabindex: 0, "aria-label": "Approvals" }, rows.map(approval));
  return count > 0 && parts.card("Approvals", counted, list);
}

function costs({ costs, descendants }) {
  const cost = ([purpose, amounts]) => [h("dt", purpose), h("dd", amounts)];
  const scope = descendants > 0 && "with forks and child runs";
  return costs.length > 0 && parts.card("Cost", scope, h("div.padded", h("dl.facts", costs.map(cost))));
}
