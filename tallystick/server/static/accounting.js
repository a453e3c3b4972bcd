// The report for a period: its trends, groups, silent errors and spend, and the SQL box.

import { get } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";
import { sqlBox } from "./sql_box.js";
import * as trends from "./trends.js";

const SHOWN_SPLITS = 12;
const PERIODS = [
  ["24h", "24 hours"],
  ["7d", "7 days"],
  ["30d", "30 days"],
  ["", "All time"],
];
const GROUPINGS = [
  ["", "Together"],
  ["agent", "By agent"],
  ["model", "By model"],
  ["tag", "By tag"],
];

export const load = ({ fleet, since, until, by }) =>
  get("console/accounting", { fleet, since, until, by });

export function render({ report, said, plots, refused, views }, place) {
  const figures = () => [
    said.notes.map((text) => parts.notice(text)),
    trends.overview(said, plots),
    trends.groups(said),
    h(
      "div.columns",
      { key: "detail" },
      silentErrors(report.silent_errors),
      spending(report, place),
    ),
    said.judges.length > 0 && judges(said),
  ];
  return [
    h("div.title", h("h1", "Accounting")),
    scope(place),
    refused ? h("p.fault", { role: "alert" }, show.sentence(refused)) : figures(),
    sqlBox(views),
  ];
}

function scope({ since = "", until = "", by = "" }) {
  const onsubmit = (event) => {
    event.preventDefault();
    const { elements } = event.target;
    parts.go({ since: elements.since.value.trim(), until: elements.until.value.trim() });
  };
  const field = (name, value, placeholder) =>
    h(
      "label",
      show.sentence(name),
      h("input", { key: `${since}\n${until}`, name, value, placeholder, maxlength: 80 }),
    );
  const chooseAge = (age) => parts.go({ since: age, until: "" });
  const title = "A date or a time in UTC, or an age such as 7d";
  return h(
    "div.scope",
    { key: "scope" },
    parts.choice("Period", PERIODS, until ? null : since, chooseAge),
    h(
      "form",
      { onsubmit, title },
      field("since", since, "date or age"),
      field("until", until, "now"),
      h("button", "Show"),
    ),
    parts.choice("Group the runs", GROUPINGS, by.split(":")[0], (name) => parts.go({ by: name })),
  );
}

function silentErrors(errors) {
  const key = (kind, text) => h("li", h("i", { class: kind }), text);
  const headings = [
    { name: "If" },
    { name: "Estimate", numeric: true },
    { name: "Interval", numeric: true },
  ];
  const supposing = (row) => [row.if, show.number(row.estimate, 1), `${row.low} to ${row.high}`];
  return parts.card(
    "Silent errors",
    "delivered runs that are wrong",
    h(
      "div.padded",
      parts.estimateLine(errors),
      parts.interval(errors),
      h("ul.legend", key("found", "found"), key("point", "estimate"), key("range", "95% interval")),
      h(
        "p.detail.verdict-count",
        `${show.number(errors.found)} found in ${show.counted(errors.judged, "verdict")}, `,
        `${show.counted(errors.pending, "audit")} pending.`,
      ),
      errors.watched_high !== undefined &&
        h("p.detail", `At most ${show.number(errors.watched_high)} at 95%, however often you look.`),
      errors.warnings.map((text) => parts.notice(parts.prose(text))),
      errors.what_if.length > 0 && parts.table(headings, errors.what_if.map(supposing)),
      errors.assumptions.length > 0 &&
        h(
          "details",
          h("summary", "What this assumes"),
          h(
            "ul.prose",
            errors.assumptions.map((text) => h("li", parts.prose(text))),
          ),
        ),
    ),
  );
}

function judges({ judges_title: title, judges }) {
  const line = ([name, text]) => h("p", h("strong", name), `: ${text}`);
  return parts.card(title, "measured against audits", h("div.padded", judges.map(line)));
}

function spending({ spend }, place) {
  const splits = ["purpose", "model", "agent", "day"];
  const split = splits.includes(place.split) ? place.split : splits[0];
  const all = spend[`by_${split}`];
  const rows = split === "day" ? all.slice(-SHOWN_SPLITS) : all.slice(0, SHOWN_SPLITS);
  const most = Math.max(...rows.map((row) => row.usd ?? 0));
  const bar = (row) => {
    const other = [
      row.model_calls !== null && show.counted(row.model_calls, "model call"),
      row.cpu_seconds !== null && `${show.duration(row.cpu_seconds)} of CPU`,
      row.gpu_seconds !== null && `${show.duration(row.gpu_seconds)} of GPU`,
      row.human_minutes !== null && `${show.duration(row.human_minutes * 60)} of people's time`,
    ];
    return h(
      "div.budget",
      h("div.between", h("strong", row.name ?? "(not named)"), h("span", show.cost(row))),
      parts.meter(most ? (row.usd ?? 0) / most : 0),
      h("small", other.filter(Boolean).join(" · ")),
    );
  };
  const options = splits.map((name) => [name, show.sentence(name)]);
  const choose = (name) => parts.go({ split: name });
  const notes = [
    spend.estimated_usd !== null && `${show.usd(spend.estimated_usd)} is from list prices (~).`,
    spend.usd_incomplete &&
      `No price is known for ${show.counted(spend.unpriced_calls, "call")} (+).`,
    spend.human_minutes !== null && `People spent ${show.duration(spend.human_minutes * 60)}.`,
  ].filter(Boolean);
  const more =
    all.length > rows.length && h("small", `${all.length - rows.length} more in the view spend`);
  return parts.card(
    "Spend",
    parts.choice("Split the spend by", options, split, choose),
    rows.length ? h("div.padded.stack", rows.map(bar), more) : parts.empty("No cost is recorded"),
    notes.length > 0 && h("footer", h("small", notes.join(" "))),
  );
}
