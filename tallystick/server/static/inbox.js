// What waits for a person: the queue, and the reviewer's load. `cases.js` shows each item.

import { get, link, session } from "./api.js";
import * as cases from "./cases.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";
import * as stopwatch from "./stopwatch.js";

const HEAVY_HOUR = 30;
const HASTY = { requests: 10, seconds: 5 };
const GROUPS = {
  escalation: "Paused runs",
  approval: "Approvals",
  reservation: "Unsettled costs",
  audit: "Audits",
};
const answered = new Set();

export const load = ({ fleet, item }) =>
  get("console/inbox", { fleet, item, reviewer: session.reviewer });

function queueOf({ items, audits, fleet }) {
  const all = [...items, ...audits.map((audit) => ({ ...audit, kind: "audit", fleet }))];
  return Object.keys(GROUPS)
    .flatMap((kind) => all.filter((item) => item.kind === kind))
    .map((item) => ({ ...item, name: item.name ?? item.run, id: String(item.ticket ?? item.seq) }))
    .map((item) => ({ ...item, key: `${fleet}\n${item.id}` }))
    .filter((item) => !answered.has(item.key));
}

export function render(data, place) {
  const queue = queueOf(data);
  const href = (item) => link("inbox", { fleet: data.fleet, item: item?.id });
  // The choice is pinned, so that a new arrival never takes the place of what is being read.
  place.item ??= queue[0]?.id;
  const chosen = queue.find((item) => item.id === place.item);
  if (chosen && location.hash !== href(chosen)) history.replaceState(null, "", href(chosen));
  stopwatch.watch(chosen?.key);
  const advance = () => {
    answered.add(chosen.key);
    const stillHere = location.hash === href(chosen);
    if (stillHere) location.replace(href(queue[queue.indexOf(chosen) + 1]));
  };
  const gone = parts.empty("This no longer waits", "Someone answered it, or it lapsed.");
  const clear = parts.empty(
    "Nothing waits for you",
    "Requests and audits appear here as they come.",
  );
  return [
    h("div.title", h("h1", "Inbox"), h("p.lead", hour(data.load))),
    [...overload(data)].map((text) => parts.notice(text)),
    elsewhere(data),
    h(
      "div.inbox",
      { key: "inbox" },
      h("div.stack", groups(data, queue, chosen, href), silentErrors(data)),
      chosen ? cases.render(chosen, advance) : h("section.card.case", queue.length ? gone : clear),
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
    h("a", { href: link("inbox", { fleet: row.fleet }) }, `${row.fleet} (${row.waiting})`);
  return others.length > 0 && h("p.elsewhere", "Also waiting in ", others.map(named));
}

function detail({ tool, request, reason }) {
  return tool ? [h("strong", tool), " ", request?.preview] : reason;
}

function groups(data, queue, chosen, href) {
  const row = (item) =>
    h(
      "li",
      { key: item.key },
      h(
        "a.item",
        { href: href(item), "aria-current": item === chosen && "true", "data-stop": "follow" },
        h("div.between", h("strong", item.name), item.band && parts.bandPill(item.band)),
        item.kind !== "audit" && h("span.detail", detail(item)),
      ),
    );
  return Object.entries(GROUPS).map(([kind, title]) => {
    const items = queue.filter((item) => item.kind === kind);
    const count = data.counts[kind] ?? 0;
    const aside = `${count > items.length ? `${items.length} of ` : ""}${show.number(count)}`;
    return count > 0 && parts.card(title, aside, h("ul.queue", items.map(row)));
  });
}

function silentErrors({ silent_errors: errors }) {
  const body = h("div.padded", parts.estimateLine(errors), parts.interval(errors));
  return parts.card("Silent errors", `${show.number(errors.found)} found`, body);
}
