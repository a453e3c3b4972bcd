// The SQL box: a query, the start of its result, and the whole result as a file.

import { asJson, download, post } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const FIRST_QUERY = `SELECT agent, count(*) AS runs, round(avg(risk), 2) AS risk, round(sum(usd), 2) AS usd
FROM runs
GROUP BY agent
ORDER BY risk DESC`;
const SHOWN_ROWS = 500;
const FORMATS = { csv: "CSV", parquet: "Parquet" };
const box = { busy: null, asked: null, answer: null, fault: null };

/** It outlasts a reload. Signing in or out reloads the tab and empties its storage. */
const typed = {
  get text() {
    return sessionStorage.getItem("query") ?? FIRST_QUERY;
  },
  set text(value) {
    sessionStorage.setItem("query", value);
  },
};

/** `ask` gives what to change. */
async function attempt(busy, ask, onFault = {}) {
  if (box.busy) return;
  parts.change(box, { busy, fault: null });
  const outcome = await ask().catch((error) => ({ ...onFault, fault: error.message }));
  parts.change(box, { ...outcome, busy: null });
}

function runQuery() {
  const query = typed.text;
  const ask = async () => ({ asked: query, answer: await post("v1/sql", { query }) });
  return attempt("run", ask, { answer: null });
}

/** Of the query whose result is shown, whatever has been typed since. */
function save(format) {
  const ask = async () => {
    await download("v1/sql", { query: box.asked, format }, `query.${format}`);
    return {};
  };
  return attempt(format, ask);
}

export function sqlBox(views) {
  const oninput = ({ target }) => void (typed.text = target.value);
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runQuery();
  };
  const peek = (name) => () => {
    document.getElementById("query").value = typed.text = `SELECT * FROM ${name} LIMIT 20`;
    runQuery();
  };
  const look = { id: "query", rows: 5, spellcheck: "false", "aria-label": "SQL query" };
  return parts.card(
    "SQL",
    "read-only, over all time and every fleet that you may read",
    h(
      "div.padded",
      h("textarea", { ...look, oninput, onkeydown }, document.createTextNode(typed.text)),
      h(
        "div.between.run-query",
        h(
          "div.views",
          views.map((name) => h("button.chip", { onclick: peek(name) }, name)),
        ),
        h(
          "button.primary",
          { onclick: runQuery, title: "Ctrl+Enter" },
          box.busy === "run" ? "Running…" : "Run",
        ),
      ),
      box.fault && h("pre.fault", { role: "alert" }, box.fault),
      box.answer && answerTable(box.answer),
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
  const button = ([format, name]) =>
    h(
      "button",
      { onclick: () => save(format) },
      box.busy === format ? "Downloading…" : `Download ${name}`,
    );
  return h(
    "div.answer",
    parts.table(
      columns.map((name, place) => ({ name, numeric: numeric(place) })),
      rows.slice(0, SHOWN_ROWS).map((row) => row.map(cell)),
    ),
    h(
      "div.title",
      h("small", rows.length > SHOWN_ROWS ? `The first ${SHOWN_ROWS} of ${count}` : count),
      h("div.actions", Object.entries(FORMATS).map(button)),
    ),
  );
}
