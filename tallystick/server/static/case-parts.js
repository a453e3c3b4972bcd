// Pieces that several kinds of inbox card have.

import * as content from "./content.js";
import { h } from "./dom.js";
import { openEntry } from "./entry.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

export const fact = (name, ...value) => [h("dt", name), h("dd", value)];

export const field = (title, ...body) => h("div.field", h("h3", title), body);

export const argumentsOf = ({ request }) =>
  request.content.args ?? { text: "{}", json: true, cut: 0 };

/** A request's arguments, unfolded, with every character that could mislead spelt out. */
export function call(item) {
  if (item.request.redacted) {
    return parts.notice("The request's content was redacted, so its arguments are unknown.");
  }
  const more = () => openEntry(item.fleet, { id: item.request.id });
  return field("Arguments", content.longText(argumentsOf(item), { lines: Infinity, more }));
}

export const findings = (item) =>
  item.findings && field("What its checks found", content.output(item.findings, { lines: 40 }));

export function context(item) {
  return h(
    "dl.facts",
    fact("Run", parts.runLink(item.fleet, item.run), item.agent && ` by ${show.short(item.agent)}`),
    item.action && fact("Action", show.short(item.action)),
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
