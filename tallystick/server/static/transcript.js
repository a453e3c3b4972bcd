// A run from its task to its result. The page holds a stretch of it, which the reader extends.

import { get } from "./api.js";
import { h } from "./dom.js";
import { clock, content, openEntry } from "./entry.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const MOST_ENTRIES = 480;
const DETAILS = [
  ["notable", "Key moments"],
  ["transcript", "Transcript"],
  ["all", "Every entry"],
];

/** The stretch that was read last: `entries`, and how many come `earlier` and `later`. */
let held = null;
/** Where the reader asked to go, until that is read. */
let wish = null;
/** What to do to the page once the stretch is drawn. */
let arrive = null;
let reading = Promise.resolve();

const detailOf = (place) => (DETAILS.some(([name]) => name === place.detail) ? place.detail : "transcript");
const wantedOf = (place) => (/^\d{1,15}$/.test(place.seq ?? "") ? Number(place.seq) : null);
const rowOf = (seq) => document.getElementById(`entry-${seq}`);

/** The stretch to show with `page`. Readings take turns, since each builds on the one before. */
export function load(place, page) {
  const asked = { ...place };
  reading = reading.catch(() => null).then(() => read(asked, page));
  return reading;
}

async function read(place, { fleet, run, last, revision }) {
  const [detail, wanted, going] = [detailOf(place), wantedOf(place), wish];
  const ask = (direction, seq, most) =>
    get("console/transcript", { fleet, run: run.run, detail, wanted, direction, seq, most });
  const key = JSON.stringify([fleet, run.run, detail, wanted]);
  const entries = held?.key === key ? held.entries : null;
  const [first, next] = [entries?.[0]?.seq ?? 0, (entries?.at(-1)?.seq ?? -1) + 1];
  let [stretch, then] = [held, null];
  if (!entries || going === "wanted") {
    stretch = await (wanted === null ? ask("from", 0) : ask("around", wanted));
    if (wanted !== null) then = () => reveal(rowOf(wanted) ?? document.getElementById("missing"));
  } else if (going === "start" || going === "end") {
    stretch = await (going === "start" ? ask("from", 0) : ask("before", last + 1));
    then = () => reveal(rowOf(stretch.entries.at(going === "start" ? 0 : -1)?.seq));
  } else if (revision !== held.revision) {
    stretch = await ask("from", first);
  } else if (going === "earlier") {
    stretch = joined(await ask("before", first), held, "start");
    then = holding(entries[0]);
  } else if (going === "later") {
    stretch = joined(held, await ask("from", next), "end");
    then = holding(entries.at(-1));
  } else if (last !== held.last) {
    // New entries are added while the end is in sight, and otherwise counted.
    const room = held.later ? 0 : MOST_ENTRIES - entries.length;
    stretch = joined(held, await ask("from", next, room), "start");
  }
  if (wish === going) wish = null;
  // What arrived while an earlier stretch was read is still to be counted.
  held = { ...stretch, key, revision, last: going === "earlier" && entries ? held.last : last };
  if (then) arrive = { entries: held.entries, then };
  return held;
}

/** Two stretches that meet, as one. If it is too long, the end to `keep` stays. */
function joined(one, other, keep) {
  const entries = [...one.entries, ...other.entries];
  const over = Math.max(entries.length - MOST_ENTRIES, 0);
  return keep === "start"
    ? { entries: entries.slice(0, MOST_ENTRIES), earlier: one.earlier, later: other.later + over }
    : { entries: entries.slice(over), earlier: one.earlier + over, later: other.later };
}

function reveal(row) {
  row?.scrollIntoView({ block: row.offsetHeight < innerHeight / 2 ? "center" : "start" });
  row?.querySelector("button")?.focus({ preventScroll: true });
}

/** Keeps an entry where it is on the screen, while others are added around it. */
function holding({ seq }) {
  const top = rowOf(seq)?.getBoundingClientRect().top;
  return () => {
    if (top === undefined || !rowOf(seq)) return;
    scrollBy(0, rowOf(seq).getBoundingClientRect().top - top);
    rowOf(seq).querySelector("button").focus({ preventScroll: true });
  };
}

function go(where) {
  wish = where;
  parts.reload();
}

addEventListener("revisit", () => {
  parts.closeDialog();
  go("wanted");
});
// A run that is opened again starts from its address.
addEventListener("hashchange", () => (wish = "wanted"));

export function scrollToTranscript() {
  const list = document.querySelector(".transcript");
  list.closest(".card").scrollIntoView();
  list.querySelector("button")?.focus({ preventScroll: true });
}

export function render(data, place) {
  const { entries, earlier, later, key } = data.transcript;
  if (arrive?.entries === entries) {
    queueMicrotask(arrive.then);
    arrive = null;
  }
  const [, , detail, wanted] = JSON.parse(key);
  const choose = (name) => parts.go({ detail: name === "transcript" ? null : name });
  const rows = entries.filter(
    (entry, at) => detail === "all" || entry.seq === wanted || !isRepeated(entry, entries[at + 1]),
  );
  const isMissing =
    wanted !== null &&
    !entries.some(({ seq }) => seq === wanted) &&
    (!earlier || entries[0]?.seq < wanted) &&
    (!later || entries.at(-1)?.seq > wanted);
  const more = (count, where, label, end, endLabel) =>
    count > 0 &&
    h(
      "div.more",
      { key: where },
      h("button", { onclick: () => go(where) }, label),
      h("small", `${show.number(count)} ${where} ${count === 1 ? "entry" : "entries"}`),
      h("button.quiet", { onclick: () => go(end) }, endLabel),
    );
  return parts.card(
    "Transcript",
    parts.choice("Detail", DETAILS, detailOf(place), choose),
    isMissing &&
      h("div.padded", { id: "missing" }, parts.notice(`This run has no entry ${wanted} to show.`)),
    more(earlier, "earlier", "Earlier", "start", "Go to the start"),
    h(
      "ol.transcript",
      { key: "entries" },
      rows.map((entry, at) => [
        day(entry.time) !== (at ? day(rows[at - 1].time) : null) &&
          h("li.day", { key: `day ${entry.seq}` }, day(entry.time)),
        turn(data, entry, entry.seq === wanted),
      ]),
    ),
    more(later, "later", "Later", "end", "Go to the end"),
  );
}

const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "full" });
const day = (time) => DAY.format(new Date(time));

/** Whether it is a proposal that was allowed without remark, and whose result says it all again. */
const isRepeated = (entry, next) =>
  entry.type === "action.proposed" &&
  next?.type === "action.done" &&
  next.data.action === entry.data.action &&
  next.data.tool === entry.data.tool &&
  entry.parts.every((part) => next.parts.some(({ text }) => text === part.text));

function turn(data, entry, isWanted) {
  const { seq, type } = entry;
  const open = () => openEntry(data.fleet, { seq });
  // Before its first action, a run has done nothing to suspect.
  const isSuspect = entry.step > 0 && seq >= data.doubted[0] && seq < data.doubted[1];
  // A check that passes on suspect work proves nothing, so it is not green.
  const tone = type === "check.done" && entry.tone === "low" && isSuspect ? null : entry.tone;
  const isGood = seq === data.last_good?.seq;
  const isSignal = seq === data.first_signal?.seq;
  const restatesTask = entry.data.speaker === "user" && entry.preview === data.task?.preview;
  const lines = entry.data.speaker === "system" || restatesTask ? 2 : undefined;
  return h(
    "li.turn",
    {
      key: seq,
      id: `entry-${seq}`,
      class: `${type.split(".")[0]}-turn${entry.cause === null ? "" : " decision"}`,
      "aria-current": isWanted && "location",
    },
    type === "action.done"
      ? h("span.step-number", { class: tone, title: `Step ${entry.step}` }, String(entry.step))
      : h("i.dot", { class: isGood ? "low" : tone }),
    h(
      "button.head",
      { onclick: open, "data-stop": true, "data-steady": `turn ${seq}` },
      h(
        "span.says",
        h("strong", { class: tone }, show.short(entry.title, 120)),
        " ",
        isGood && h("span.pill.low", "last good checkpoint"),
        isSignal && h("span.pill.high", "first signal"),
        seq === data.trouble && !isSignal && h("span.pill.medium", "the trouble began"),
        type === "checkpoint.taken" && isSuspect && h("span.pill.medium", "suspect"),
        h("span.detail", entry.reason ? parts.prose(entry.reason) : particulars(entry)),
      ),
      h("small", clock(entry.time)),
    ),
    (entry.redacted || entry.parts.length > 0) &&
      h("div.said", content(entry, { lines, more: open })),
  );
}

function particulars({ type, data }) {
  const found = [
    data.exit_code && `exit code ${data.exit_code}`,
    data.tests && `${show.counted(data.tests, "test")}, ${show.number(data.failures)} failed`,
    type === "check.done" && data.checkpoint && `on ${show.short(data.checkpoint)}`,
    data.ref && show.short(data.ref, 60),
    data.seconds >= 1 && show.duration(data.seconds),
    type.startsWith("action.") && data.cwd && `in ${show.short(data.cwd, 80)}`,
    type === "action.done" && data.paths?.length && `wrote ${show.short(data.paths.join(", "), 160)}`,
  ];
  return found.filter(Boolean).join(" · ");
}
