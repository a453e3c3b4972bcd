// Silent errors with their interval, spend by purpose, and the SQL box.

import { asJson, get, post } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const FIRST_QUERY = `SELECT agent, count(*) AS runs, round(avg(risk), 2) AS risk, round(sum(usd), 2) AS usd
FROM runs
GROUP BY agent
ORDER BY risk DESC`;
const SHOWN_ROWS = 500;
const SHOWN_SPLITS = 12;
const view = { split: "purpose" };
const sql = { text: FIRST_QUERY, busy: false, answer: null, fault: null };

export const load = ({ fleet }) => get("console/accounting", { fleet });

export function render({ report, views }) {
  const { silent_errors: errors, spend } = report;
  return [
    h("div.title", h("h1", "Accounting")),
    summary(errors, spend),
    h("div.columns", silentErrors(errors), spending(spend)),
    sqlBox(views),
  ];
}

function summary(errors, spend) {
  const range = `${show.usd(spend.usd_per_correct_low)} to ${show.usd(spend.usd_per_correct_high)}`;
  const unpriced =
    spend.usd_incomplete && `${show.counted(spend.unpriced_calls, "call")} with no price`;
  const listed =
    spend.estimated_usd !== null && `${show.usd(spend.estimated_usd)} from list prices`;
  const perCorrect = { usd: spend.usd_per_correct, usd_incomplete: spend.usd_incomplete };
  const minutes = spend.human_minutes;
  return h(
    "dl.tiles",
    parts.tile("Delivered", show.number(errors.delivered), `${show.number(errors.judged)} judged`),
    parts.tile(
      "Errors found",
      show.number(errors.found),
      `${show.counted(errors.pending, "audit")} pending`,
    ),
    parts.tile("Spent", show.cost(spend), unpriced || listed),
    parts.tile("Per correct result", show.cost(perCorrect), perCorrect.usd !== null && range),
    parts.tile("Human time", show.duration(minutes === null ? null : minutes * 60)),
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

function spending(spend) {
  const all = spend[`by_${view.split}`];
  const rows = view.split === "day" ? all.slice(-SHOWN_SPLITS) : all.slice(0, SHOWN_SPLITS);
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
  const options = ["purpose", "model", "agent", "day"].map((name) => [name, show.sentence(name)]);
  const choose = (split) => parts.change(view, { split });
  const more =
    all.length > rows.length && h("small", `${all.length - rows.length} more in the view spend`);
  return parts.card(
    "Spend",
    parts.choice("Split the spend by", options, view.split, choose),
    rows.length ? h("div.padded.stack", rows.map(bar), more) : parts.empty("No cost is recorded"),
  );
}

async function runQuery() {
  if (sql.busy) return;
  parts.change(sql, { busy: true, fault: null });
  try {
    sql.answer = await post("v1/sql", { query: sql.text });
  } catch (error) {
    Object.assign(sql, { answer: null, fault: error.message });
  }
  parts.change(sql, { busy: false });
}

function sqlBox(views) {
  const oninput = ({ target }) => void (sql.text = target.value);
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runQuery();
  };
  const peek = (name) => () => {
    document.getElementById("query").value = sql.text = `SELECT * FROM ${name} LIMIT 20`;
    runQuery();
  };
  const look = { id: "query", rows: 5, spellcheck: "false", "aria-label": "SQL query" };
  return parts.card(
    "SQL",
    "read-only, over every fleet that you may read",
    h(
      "div.padded",
      h("textarea", { ...look, oninput, onkeydown }, sql.text),
      h(
        "div.between.run-query",
        h(
          "div.views",
          views.map((name) => h("button.chip", { onclick: peek(name) }, name)),
        ),
        h(
          "button.primary",
          { onclick: runQuery, title: "Ctrl+Enter" },
          sql.busy ? "Running…" : "Run",
        ),
      ),
      sql.fault && h("pre.fault", { role: "alert" }, sql.fault),
      sql.answer && answerTable(sql.answer),
    ),
  );
}

function answerTable({ columns, rows, truncated }) {
  const numeric = (place) => rows.some((row) => ["number", "bigint"].includes(typeof row[place]));
  const cell = (value) => {
    if (value === null) return h("small", "NULL");
    return typeof value === "object" ? asJson(value) : String(value);
  };
  const count = `${truncated ? "more than " : ""}${show.counted(rows.length, "row")}`;
  return h(
    "div.answer",
    parts.table(
      columns.map((name, place) => ({ name, numeric: numeric(place) })),
      rows.slice(0, SHOWN_ROWS).map((row) => row.map(cell)),
    ),
    h("small", rows.length > SHOWN_ROWS ? `The first ${SHOWN_ROWS} of ${count}` : count),
  );
}
