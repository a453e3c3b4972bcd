// What waits for a person: the queue, and the reviewer's load. `cases.js` shows each item.

import { get, link, session } from "./api.js";
import * as cases from "./cases.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";
import * as stopwatch from "./stopwatch.js";

const OTHER_FLEETS = 8;
const HEAVY_HOUR = 30;
const HASTY = { requests: 10, seconds: 5 };
const GROUPS = {
  escalation: "Paused runs",
  approval: "Approvals",
  reservation: "Unsettled costs",
  audit: "Audits",
};
const ANSWERS = ["approved", "judged"];
const answered = new Set();

export const load = ({ fleet, item }) =>
  get("console/inbox", { fleet, item, reviewer: session.reviewer });

function itemsOf({ items, audits, answers, fleet }) {
  const all = [...items, ...audits.map((audit) => ({ ...audit, kind: "audit", fleet }))];
  const waiting = Object.keys(GROUPS).flatMap((kind) => all.filter((item) => item.kind === kind));
  return [...waiting, ...answers]
    .map((item) => ({ ...item, name: show.short(item.name ?? item.run) }))
    .map((item) => ({ ...item, id: String(item.seq ?? item.ticket) }))
    .map((item) => ({ ...item, key: `${fleet}\n${item.id}` }))
    .filter((item) => !answered.has(item.key));
}

export function render(data, place) {
  const items = itemsOf(data);
  const queue = items.filter((item) => !ANSWERS.includes(item.kind));
  const href = (id) => link("inbox", { fleet: data.fleet, item: id });
  // The choice is pinned, so that a new arrival never takes the place of what is being read.
  place.item ||= queue[0]?.id;
  const chosen = items.find((item) => item.id === place.item);
  stopwatch.watch(chosen?.key);
  const advance = (receipt) => {
    const stillHere = location.hash === link("inbox", place);
    let next = chosen.kind === "judged" ? receipt.seq : chosen.id;
    if (queue.includes(chosen)) {
      answered.add(chosen.key);
      next = queue[queue.indexOf(chosen) + 1]?.id;
    }
    if (stillHere) location.replace(href(next));
  };
  const gone = parts.empty("This no longer waits", "Someone answered it, or it lapsed.");
  const clear = parts.empty(
    "Nothing waits for you",
    "Requests and audits appear here as they come.",
  );
  const row = (item) => queueRow(item, href(item.id), item === chosen);
  return [
    h("div.title", h("h1", "Inbox"), h("p.lead", hour(data.load))),
    parts.shadowNotice(data),
    [...overload(data)].map((text) => parts.notice(text)),
    elsewhere(data),
    h(
      "div.inbox",
      { key: "inbox" },
      h("div.stack", groups(data, queue, row), answers(items, row), silentErrors(data)),
      chosen
        ? cases.render(chosen, advance)
        : h("section.card.case", queue.length || place.item ? gone : clear),
    ),
  ];
}

function hour({ reviews, median_seconds: median }) {
  if (!reviews) return "No reviews from you in the last hour";
  const pace = median === null ? "" : `, typically ${show.duration(median)} each`;
  return `Your last hour: ${show.counted(reviews, "review")}${pace}`;
}

function* overload({ load, fleet, fleets }) {
  if (load.reviews >= HEAVY_HOUR) {
    yield `You have made ${load.reviews} reviews in an hour, which is a heavy load. Take a break, or share the queue.`;
  }
  const unquestioned = load.requests >= HASTY.requests && load.approved === load.requests;
  if (unquestioned && load.median_seconds !== null && load.median_seconds < HASTY.seconds) {
    yield `You approved all of your last ${load.requests} requests, in about ${show.duration(load.median_seconds)} each. If they need no reading, allow them in the policy.`;
  }
  const { waiting } = fleets.find((row) => row.fleet === fleet);
  if (waiting >= HEAVY_HOUR) {
    yield `${show.number(waiting)} items wait, which is more than one person should take in an hour. The riskiest are listed first.`;
  }
}

function elsewhere({ fleets, fleet }) {
  const others = fleets.filter((row) => row.fleet !== fleet && row.waiting);
  const named = (row) =>
    h(
      "a",
      { href: link("inbox", { fleet: row.fleet }) },
      `${show.short(row.fleet, 40)} (${row.waiting})`,
    );
  const listed = others.sort((a, b) => b.waiting - a.waiting).slice(0, OTHER_FLEETS);
  const more = others.length - listed.length;
  const rest = more > 0 && `and ${show.counted(more, "more fleet")}`;
  return listed.length > 0 && h("p.elsewhere", "Also waiting in ", listed.map(named), rest);
}

function detail({ kind, tool, request, reason, reviewer, occurred_at: time }) {
  if (kind === "judged") return `${show.since(time)}, by ${reviewer}`;
  return tool ? [h("strong", tool), " ", request?.preview] : parts.prose(reason);
}

function mark({ kind, band, wrong, status }) {
  if (kind === "judged") return cases.verdictPill(wrong);
  if (kind === "approved") return h("span.pill", { class: status === "unused" && "steer" }, status);
  return band && parts.bandPill(band);
}

function queueRow(item, href, chosen) {
  const look = { href, "aria-current": chosen && "true", "data-stop": "follow" };
  return h(
    "li",
    { key: item.key },
    h(
      "a.item",
      { ...look, "data-steady": `item ${item.id}` },
      h("div.between", h("strong", item.name), mark(item)),
      item.kind !== "audit" && h("span.detail", detail(item)),
    ),
  );
}

function answers(items, row) {
  const given = items.filter((item) => ANSWERS.includes(item.kind));
  const list = h("ul.queue", given.map(row));
  return given.length > 0 && parts.card("Answered", "open one to correct it", list);
}

function groups(data, queue, row) {
  return Object.entries(GROUPS).map(([kind, title]) => {
    const items = queue.filter((item) => item.kind === kind);
    const listed = kind === "audit" ? data.audits : data.items.filter((item) => item.kind === kind);
    const justAnswered = listed.length - items.length;
    const count = (data.counts[kind] ?? 0) - justAnswered;
    const aside = `${count > items.length ? `${items.length} of ` : ""}${show.number(count)}`;
    return count > 0 && parts.card(title, aside, h("ul.queue", items.map(row)));
  });
}

function silentErrors({ silent_errors: errors }) {
  const body = h("div.padded", parts.estimateLine(errors), parts.interval(errors));
  return parts.card("Silent errors", `${show.number(errors.found)} found`, body);
}
