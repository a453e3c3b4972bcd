// Runs by band, with their reasons, and the budget.

import { get, link } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const BANDS = ["high", "medium", "low"];
const AMOUNTS = {
  usd: ["Money", show.usd],
  tokens: ["Tokens", show.number],
  cpu_seconds: ["CPU time", show.duration],
  gpu_seconds: ["GPU time", show.duration],
  human_minutes: ["Review time", (minutes) => `${show.number(minutes, 1)} min`],
};
const filter = { search: "", finished: null };
let typing;

export const load = ({ fleet }) => get("console/fleet", { fleet, ...filter });

export function render(data) {
  const groups = BANDS.map((band) => data.runs.filter((run) => run.band === band));
  return [
    h("div.title", h("h1", "Fleet"), h("div.tools", search(), scope(data))),
    summary(data),
    data.budgets.length > 0 &&
      parts.card("Budget", null, h("div.budgets", data.budgets.map(budget))),
    groups.filter((runs) => runs.length).map((runs) => bandCard(data.fleet, runs)),
    !data.runs.length && parts.empty("No run matches", "Try other words, or all runs."),
  ];
}

function search() {
  const oninput = ({ target }) => {
    filter.search = target.value;
    clearTimeout(typing);
    typing = setTimeout(parts.reload, 200);
  };
  const label = "Search runs, agents, reasons";
  const look = { type: "search", id: "search", placeholder: "Search", "aria-label": label };
  return h("input", { ...look, value: filter.search, maxlength: 512, oninput });
}

function scope(data) {
  const options = [
    [false, "Open"],
    [true, "All"],
  ];
  return parts.choice("Which runs", options, data.finished, (finished) => {
    filter.finished = finished;
    parts.reload();
  });
}

function summary({ counts, finished, fleet, fleets, spend }) {
  const total = (keep) => counts.filter(keep).reduce((sum, row) => sum + row.runs, 0);
  const bandTile = (band) => {
    const runs = total((row) => row.band === band && (finished || row.open));
    const paused = total((row) => row.band === band && row.state === "paused");
    const note = paused ? `${paused} paused` : finished ? "of all runs" : "open";
    return parts.tile(`${show.sentence(band)} band`, show.number(runs), note, band);
  };
  const { waiting } = fleets.find((row) => row.fleet === fleet);
  const inbox = h("a", { href: link("inbox", { fleet }) }, "Open the inbox");
  const runs = show.counted(total(Boolean), "run");
  return h(
    "dl.tiles",
    BANDS.map(bandTile),
    parts.tile("Waiting for a person", show.number(waiting), inbox),
    parts.tile(
      "Spent",
      show.cost(spend),
      spend.usd_incomplete ? "some prices unknown" : `on ${runs}`,
    ),
  );
}

function budget(row) {
  const [name, amount] = AMOUNTS[row.resource];
  const share = row.cap ? (row.spent ?? 0) / row.cap : 1;
  const burn = [
    share >= 1 ? "Used up" : `${amount(row.remaining)} left`,
    row.per_hour && `${amount(row.per_hour)} an hour`,
    share < 1 && row.runs_out_at && `runs out ${show.since(row.runs_out_at)} at this rate`,
    row.period_end && `resets ${show.since(row.period_end)}`,
  ];
  const spent = row.spent === null ? "none recorded" : amount(row.spent);
  return h(
    "div.budget",
    h(
      "div.between",
      h("strong", row.agent ? `${name}: ${row.agent}` : name),
      h("span", `${spent} of ${amount(row.cap)}`),
    ),
    parts.meter(share, share >= 1 ? "high" : share >= 0.8 && "medium"),
    h("small", burn.filter(Boolean).join(" · ")),
  );
}

function bandCard(fleet, runs) {
  const [{ band, in_band: total }] = runs;
  const count = show.counted(total, "run");
  const aside = total > runs.length ? `the riskiest ${runs.length} of ${count}` : count;
  const rows = runs.map((run) => runRow(fleet, run));
  const section = parts.card(`${show.sentence(band)} band`, aside, h("ul.runs", rows));
  section.classList.add("banded", band);
  return section;
}

function runRow(fleet, run) {
  const about = [run.agent, show.counted(run.tool_calls, "action"), show.cost(run)];
  const name = parts.runLink(fleet, run.run);
  name.dataset.stop = "";
  return h(
    "li",
    { key: run.run },
    h("div.who", name, h("small", about.filter((v) => v && v !== show.UNKNOWN).join(" · "))),
    h("div.risk", sparkline(run.trend ?? []), h("strong", { title: "Risk" }, show.risk(run.risk))),
    h("p.why", parts.prose(run.reason)),
    h("div.state", parts.statePill(run), h("small", show.since(run.last_event_at))),
    parts.controls(fleet, run),
  );
}

function sparkline(trend) {
  const risks = trend.length === 1 ? [trend[0], trend[0]] : trend;
  const points = risks.map((risk, place) => [
    2 + (66 * place) / (risks.length - 1),
    25 - 22 * risk,
  ]);
  const [cx, cy] = points.at(-1) ?? [];
  return h(
    "svg.spark",
    { viewBox: "0 0 72 28", "aria-hidden": "true" },
    points.length > 0 && [
      h("path", { d: `M${points.join("L")}` }),
      h("circle", { cx, cy, r: 2.5 }),
    ],
  );
}
