// The frame around the pages: addresses, signing in, and keeping what is shown up to date.

import * as accounting from "./accounting.js";
import { get, link, session } from "./api.js";
import { h, update } from "./dom.js";
import * as fleet from "./fleet.js";
import * as show from "./format.js";
import * as inbox from "./inbox.js";
import { showHelp } from "./keys.js";
import * as parts from "./parts.js";
import * as run from "./run.js";
import * as stopwatch from "./stopwatch.js";

const POLL_MS = 2000;
const PAGES = new Map(Object.entries({ fleet, run, inbox, accounting }));
const [top, main] = ["top", "page"].map((id) => document.getElementById(id));
let [page, place, data, frame, trouble, heard] = ["fleet", {}, null, null, null, null];
let [latest, timer, address] = [0, null, null];

function navigate() {
  const [, name, search] = location.hash.match(/^#\/(\w*)\??(.*)$/) ?? [];
  const next = Object.fromEntries(new URLSearchParams(search));
  const wanted = PAGES.has(name) ? name : "fleet";
  const samePage = wanted === page && next.fleet === data?.fleet && next.run === place.run;
  [page, place, address] = [wanted, next, location.hash];
  if (!samePage) {
    data = null;
    scrollTo(0, 0);
  }
  stopwatch.watch(null);
  parts.closeDialog();
  draw();
  if (document.activeElement === document.body) {
    (main.querySelector("[data-landing]") ?? main).focus({ preventScroll: !samePage });
  } else if (samePage && page === "inbox" && innerWidth < 900) {
    scrollTo(0, 0);
  }
  refresh();
}

async function refresh() {
  const turn = ++latest;
  clearTimeout(timer);
  try {
    session.me ??= await get("v1/me");
    const answer = await PAGES.get(page).load(place);
    if (turn !== latest) return;
    [data, frame, trouble, heard] = [answer, answer, null, Date.now()];
    place.fleet ??= answer.fleet ?? undefined;
  } catch (error) {
    if (turn !== latest) return;
    trouble = error;
    if (error.status === 401) [data, frame, session.me] = [null, null, null];
  }
  draw();
  if (trouble?.status === 401) main.querySelector("input")?.focus();
  else if (!document.hidden) timer = setTimeout(refresh, POLL_MS);
}

function draw() {
  // A page may rewrite the address as it is drawn, which would undo a move that is under way.
  if (location.hash !== address) return;
  const waiting = frame?.fleets.reduce((sum, row) => sum + row.waiting, 0);
  const name = page === "run" ? place.run : show.sentence(page);
  document.title = `${waiting ? `(${waiting}) ` : ""}${name} · Tallystick`;
  update(top, header(waiting));
  update(main, h("div.stack", { key: `${page}\n${place.run}` }, content()));
  address = location.hash;
}

function content() {
  if (trouble?.status === 401) return signIn();
  if (!data && trouble) return parts.empty("This cannot be shown", show.sentence(trouble.message));
  if (!data) return h("p.loading", "Reading the ledger…");
  if (data.fleet === null) return welcome();
  const stale = trouble && `${show.sentence(trouble.message)} Shown as of ${show.clock(heard)}.`;
  return [
    h("div.stale", { key: "stale" }, stale && parts.notice(stale)),
    data.damaged.length > 0 && h("div", { key: "damaged" }, data.damaged.map(damageNotice)),
    PAGES.get(page).render(data, place),
  ];
}

function damageNotice(name) {
  return parts.notice(`Fleet ${name} is damaged and is not shown. Run tallystick verify.`);
}

function header(waiting) {
  const chosen = place.fleet ?? frame?.fleet;
  const tab = (name, badge) =>
    h(
      "a",
      {
        href: link(name, { fleet: chosen }),
        "aria-current": name === (page === "run" ? "fleet" : page) && "page",
      },
      show.sentence(name),
      badge > 0 && h("span.badge", show.number(badge)),
    );
  const onchange = ({ target }) => {
    location.hash = link(page === "run" ? "fleet" : page, { fleet: target.value });
  };
  const option = ({ fleet }) => h("option", { value: fleet, selected: fleet === chosen }, fleet);
  const brand = h(
    "a.brand",
    { href: "#/" },
    h("img", { src: "static/mark.svg", alt: "Tallystick" }),
    h("span", { "aria-hidden": "true" }, "Tallystick"),
  );
  if (!session.me) return h("div.bar", brand);
  return h(
    "div.bar",
    brand,
    h("nav", { "aria-label": "Pages" }, tab("fleet"), tab("inbox", waiting), tab("accounting")),
    frame?.simulated &&
      h("span.pill.steer", { title: "This fleet has simulated runs" }, "simulated"),
    frame?.fleet &&
      h("select", { key: chosen, "aria-label": "Fleet", onchange }, frame.fleets.map(option)),
    h(
      "span.live",
      { key: "live", class: trouble && "lost" },
      h("span", trouble ? "Not live" : "Live"),
    ),
    h("button.quiet.who", { key: "who", onclick: account, title: "Reviewer" }, session.reviewer),
    h(
      "button.quiet.help",
      { key: "help", onclick: showHelp, "aria-label": "Keyboard shortcuts" },
      "?",
    ),
  );
}

function form(label, attributes, verb, act) {
  const onsubmit = (event) => {
    event.preventDefault();
    act(event.target.elements.answer.value.trim());
    parts.closeDialog();
    refresh();
  };
  const field = h("input", { name: "answer", required: true, ...attributes });
  return h("form.stack", { onsubmit }, h("label.stack", label, field), h("button.primary", verb));
}

function signIn() {
  return h(
    "section.card.padded.stack.narrow",
    h("h1", "Sign in"),
    h("p", "Paste a reviewer's or admin's token, from ", h("code", "tallystick token create"), "."),
    form(
      "Token",
      { type: "password", autocomplete: "off" },
      "Sign in",
      (token) => (session.token = token),
    ),
    session.token && h("p.fault", { role: "alert" }, "The server does not know that token."),
  );
}

function account() {
  const { name, role, fleets } = session.me;
  if (name === null) {
    const remember = (reviewer) => localStorage.setItem("reviewer", reviewer);
    const label =
      "This server has no tokens, so reviews are recorded under the name that you give.";
    return parts.openDialog(
      "Your name",
      form(label, { value: session.reviewer, autofocus: true }, "Save", remember),
    );
  }
  const signOut = () => {
    session.token = "";
    location.reload();
  };
  parts.openDialog(
    name,
    h("p", `Role: ${role}. Fleets: ${fleets?.join(", ") ?? "all"}.`),
    h("div.actions", h("button", { onclick: signOut }, "Sign out")),
  );
}

function welcome() {
  const ledger = `--ledger ${location.origin}`;
  const way = (what, how) => h("div.field", h("h3", what), h("pre", how));
  return h(
    "section.card.padded.narrow",
    h("h1", "Nothing is recorded yet"),
    h("p.lead", "Runs appear here as soon as they report."),
    way("Read agents' logs", `tallystick ${ledger} import LOGS`),
    way("Supervise a command", `tallystick ${ledger} run -- COMMAND`),
    way("Export OpenTelemetry spans", `OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}`),
  );
}

addEventListener("hashchange", navigate);
addEventListener("reload", refresh);
addEventListener("redraw", draw);
addEventListener("resize", draw);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
navigate();
