// The night: what waits, was delivered at high risk, was judged wrong or stopped. Then the rest.

import { get, link } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const MORE = 100;
const MOST = 2000;
const PERIODS = new Map([
  ["12h", "Last 12 hours"],
  ["24h", "Last 24 hours"],
  ["3d", "Last 3 days"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["all", "All time"],
]);
const KINDS = {
  risky: "Delivered at high risk",
  wrong: "Judged wrong",
  stopped: "Stopped",
  open: "Open now",
};
const SECTIONS = {
  notable: "Needs a look",
  high: "Running, high band",
  medium: "Running, medium band",
  low: "Running, low band",
  ended: "Other runs",
};
const AMOUNTS = {
  usd: ["Money", show.usd],
  tokens: ["Tokens", show.number],
  cpu_seconds: ["CPU time", show.duration],
  gpu_seconds: ["GPU time", show.duration],
  human_minutes: ["Review time", (minutes) => `${show.number(minutes, 1)} min`],
};

export const load = ({ fleet, since, show, search, more }) =>
  get("console/fleet", { fleet, since, show, search, more });

/** The tiles keep their size, so they stay current while the rows are held. */
export const meanwhile = (shown, { totals, fleets }) => ({ ...shown, totals, fleets });

export function render(data, place) {
  const [notable, ...rest] = Object.keys(SECTIONS).map((name) => section(data, place, name));
  const filtered = data.search || data.show;
  return [
    h("div.title", h("h1", "Fleet"), h("div.tools", search(place), period(data, place))),
    parts.shadowNotice(data),
    data.totals ? [tiles(data, place), overview(data)] : parts.empty("This fleet has no runs yet"),
    filtered && filterNotice(data),
    notable,
    data.budgets.length > 0 &&
      !filtered &&
      parts.card("Budget", null, h("div.budgets", data.budgets.map(budget))),
    rest,
    !data.runs.length &&
      data.totals &&
      parts.empty(filtered ? "No run matches" : "No run in this period"),
  ];
}

const periodName = (since) => PERIODS.get(since) ?? `Since ${since}`;

function search(place) {
  const oninput = ({ target }) => parts.go({ search: target.value, more: null });
  const label = "Search runs, agents, tags, reasons";
  const look = { type: "search", id: "search", placeholder: "Filter runs", "aria-label": label };
  return h("input", { ...look, value: place.search, "data-mirror": true, maxlength: 512, oninput });
}

function period(data, place) {
  const chosen = place.since || data.since;
  const onchange = ({ target }) => parts.go({ since: target.value, more: null });
  const option = (since) =>
    h("option", { value: since, selected: since === chosen }, periodName(since));
  const options = [...new Set([...PERIODS.keys(), chosen])].map(option);
  return h("select", { "aria-label": "Period", "data-mirror": true, onchange }, options);
}

/** No search or choice of kind changes these counts, and each says what its period leaves out. */
function tiles({ totals, fleet, fleets }, place) {
  const to = (changes) => link("fleet", { fleet, since: place.since, ...changes });
  const tile = (kind, tone, note) => {
    const [chosen, earlier] = [place.show === kind, totals[`${kind}_earlier`]];
    const look = { href: to({ show: chosen ? null : kind }), "aria-current": chosen && "true" };
    return parts.tile(
      h("a.whole", look, KINDS[kind]),
      show.number(totals[kind]),
      earlier > 0
        ? h("a", { href: to({ show: kind, since: "all" }) }, `and ${show.number(earlier)} earlier`)
        : note,
      totals[kind] > 0 && tone,
    );
  };
  const { waiting } = fleets.find((row) => row.fleet === fleet);
  const inbox = h("a.whole", { href: link("inbox", { fleet }) }, "Waiting for a person");
  return h(
    "dl.tiles.night",
    parts.tile(inbox, show.number(waiting), "in the inbox", waiting > 0 && "medium"),
    tile("risky", "high", `of ${show.number(totals.delivered)} delivered`),
    tile("wrong", "high", "by an audit or a report"),
    tile("stopped", "medium", "halted, failed, paused"),
    tile("open", null, `${show.number(totals.open_high)} in the high band`),
  );
}

function overview({ totals, since, elsewhere, more_elsewhere: more }) {
  const { runs, earlier, usd } = totals;
  const all = h("button.link", { onclick: () => parts.go({ since: "all" }) }, "Show all time");
  const other = ({ fleet, notable }) =>
    h("a", { href: link("fleet", { fleet, since }) }, `${show.short(fleet, 40)} (${notable})`);
  return h(
    "div.overview",
    h(
      "p",
      `${periodName(since)}: ${show.counted(runs - earlier, "run")}. `,
      earlier > 0 && [`${show.number(earlier)} earlier not listed. `, all, ". "],
      usd !== null && `The fleet has spent ${show.cost(totals)} in all.`,
    ),
    elsewhere.length > 0 &&
      h(
        "p.elsewhere",
        "Also needs a look: ",
        elsewhere.map(other),
        more > 0 && `and ${show.counted(more, "more fleet")}`,
      ),
  );
}

function filterNotice({ search: words, show: kind }) {
  const clear = () => parts.go({ search: null, show: null, more: null });
  const terms = [
    kind && KINDS[kind].toLowerCase(),
    words && `matching “${show.short(words)}”${kind ? "" : ", of any time"}`,
  ];
  return parts.notice(
    `Only some runs are listed: ${terms.filter(Boolean).join(", ")}. `,
    h("button.link", { onclick: clear }, "Clear the filter"),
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

function section(data, place, name) {
  const runs = data.runs.filter((run) => run.section === name);
  if (!runs.length) return null;
  const [{ in_section: total }] = runs;
  const count = show.counted(total, "run");
  const more = Number(place.more ?? 0) + MORE;
  const card = parts.card(
    SECTIONS[name],
    total > runs.length ? `${runs.length} of ${count}` : count,
    h(
      "ul.runs",
      runs.map((run) => runRow(data, run)),
    ),
    total > runs.length &&
      more <= MOST &&
      h("footer", h("button", { onclick: () => parts.go({ more }) }, "Show more")),
  );
  card.classList.add("banded", name);
  return card;
}

function runRow({ fleet, shadow }, run) {
  const about = [
    run.agent && show.short(run.agent, 40),
    show.counted(run.tool_calls, "action"),
    show.cost(run),
  ];
  const name = parts.runLink(fleet, run.run);
  name.dataset.stop = "";
  const flags = marks(fleet, run, run.shadow || (shadow && run.open));
  const status = run.wait_reason ?? run.stop_reason;
  return h(
    "li",
    { key: run.run, class: run.risky ? "high" : run.band, "data-steady": `run ${run.run}` },
    h("div.who", name, h("small", about.filter((v) => v && v !== show.UNKNOWN).join(" · "))),
    h("div.risk", sparkline(run.trend ?? []), h("strong", { title: "Risk" }, show.risk(run.risk))),
    h(
      "div.why",
      (flags.length > 0 || status) && h("p", flags, status && h("span", status)),
      h("p.reason", parts.prose(run.reason)),
    ),
    h("div.state", parts.statePill(run), h("small", show.since(run.last_event_at))),
    parts.controls(fleet, run),
  );
}

function marks(fleet, run, shadow) {
  const inInbox = (tone, item, text, title) =>
    h("a.pill", { class: tone, href: link("inbox", { fleet, item }), title }, text);
  const verdict = `${run.basis === "report" ? "reported" : "judged"} ${run.wrong ? "wrong" : "right"}`;
  return [
    run.item !== null && inInbox("medium", run.item, "waits for a person"),
    run.wrong !== null &&
      inInbox(run.wrong ? "high" : "low", run.verdict, verdict, `By ${run.judge}`),
    run.risky && h("span.pill.high", "delivered at high risk"),
    !run.risky && run.peak_band === "high" && run.band !== "high" && h("span.pill", "was high"),
    shadow && h("span.pill", { title: "It ran in shadow mode" }, "not enforced"),
  ].filter(Boolean);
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
