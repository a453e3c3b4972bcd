// One entry of the log: as a line that opens it, as its content, and whole in a dialog.

import { asJson, get, link } from "./api.js";
import { command, diff, longText, output, uncoloured } from "./content.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

let opening = 0;

/** A line that says when an entry was and what it says, and opens that entry. */
export function entryLine(fleet, entry, run = entry.run) {
  const detail = entry.redacted ? "(redacted)" : entry.reason || entry.preview;
  return h(
    "li",
    { key: entry.seq },
    h(
      "button.entry",
      { onclick: () => openEntry(fleet, { seq: entry.seq }), "data-steady": `entry ${entry.seq}` },
      h("i.dot", { class: entry.tone }),
      h(
        "span",
        entry.run !== run && h("code", show.short(entry.run)),
        h("strong", entry.title),
        detail && h("span.detail", ` ${detail}`),
      ),
      h("small", entry.step === undefined ? clock(entry.time) : `step ${show.number(entry.step)}`),
    ),
  );
}

export const entryLines = (fleet, entries, run) =>
  entries.length > 0 &&
  h(
    "ul.entries",
    entries.map((entry) => entryLine(fleet, entry, run)),
  );

export const clock = (time) =>
  h("time", { datetime: time, title: show.moment(time) }, show.clock(time));

/** The `parts` of an entry's content. `lines` is where each folds; `more` shows what was cut. */
export function content(entry, { lines, more } = {}) {
  if (entry.redacted) return h("p.detail", "The content was redacted.");
  const drawn = [];
  const left = [...entry.parts];
  while (left.length) {
    const values = left.findIndex((part) => part.kind !== "value");
    if (values !== 0) {
      drawn.push(namedValues(left.splice(0, values < 0 ? left.length : values)));
      continue;
    }
    const part = left.shift();
    // A command and what it printed are one block, though other arguments come between them.
    const printed = part.kind === "command" ? left.findIndex(isPrinted) : -1;
    const options = { lines, more, prose: part.kind === "prose" };
    const draw = { diff, output, prose: longText, code: longText }[part.kind];
    const text = options.prose ? { ...part, text: uncoloured(part.text).trim() } : part;
    drawn.push(
      part.label && h("p.label", part.label),
      draw ? draw(text, options) : command(part, printed >= 0 && left.splice(printed, 1)[0], options),
    );
  }
  return drawn;
}

const isPrinted = (part) => ["output", "diff"].includes(part.kind) && !part.label;

const namedValues = (values) =>
  h(
    "dl.values",
    values.map(({ label, text }) => h("div", h("dt", label), h("dd", text))),
  );

/** `which` is the entry's `{ seq }`, or an event's `{ id }`. */
export async function openEntry(fleet, which) {
  const [turn, address] = [++opening, location.hash];
  let entry;
  try {
    entry = await get("console/entry", { fleet, ...which });
  } catch (error) {
    return parts.toast(show.sentence(error.message), true);
  }
  // A slow answer must not replace the entry that was asked for since, nor follow to another page.
  if (turn !== opening || address !== location.hash) return;
  const { evidence: _, ...data } = entry.data;
  const facts = {
    entry: entry.seq,
    event: entry.cause === null ? entry.id : null,
    run: entry.run,
    time: show.moment(entry.time),
    "sent by": `${entry.sender} (${entry.role})`,
    ...data,
    "leaf hash": entry.leaf,
  };
  const fact = ([name, value]) =>
    value !== null && [
      h("dt", show.words(name)),
      h("dd", typeof value === "object" ? asJson(value) : String(value)),
    ];
  const related = (heading, entries) =>
    entries.length > 0 && [h("p.label", heading), entryLines(fleet, entries, entry.run)];
  const stored = Object.entries(entry.content);
  parts.openDialog(
    show.short(entry.title, 120),
    h(
      "div.opened",
      entry.reason && h("p", parts.prose(entry.reason)),
      content(entry, { lines: 400 }),
      related("Caused by", entry.caused_by),
      related("Evidence", entry.evidence),
      h("dl.facts", Object.entries(facts).map(fact)),
      stored.length > 0 &&
        h(
          "details",
          h("summary", "Content as it was stored"),
          stored.map(([name, value]) => [h("p.label", name), longText(value, { lines: 400 })]),
        ),
      entry.run !== null && h("p", transcriptLink(fleet, entry, "Show in the transcript")),
    ),
  );
}

export function transcriptLink(fleet, { run, seq }, ...text) {
  const href = link("run", { fleet, run, seq });
  // Following a link to the present address does nothing by itself.
  const onclick = () => {
    if (href === location.hash) dispatchEvent(new Event("revisit"));
  };
  return h("a", { href, onclick }, ...text);
}
