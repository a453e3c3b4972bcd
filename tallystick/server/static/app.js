// The frame around the pages: addresses, and keeping what is shown up to date.
//
// A page has `load(place)` and `render(data, place)`, where `place` holds the address's parameters.
// It may have `meanwhile(shown, fresh)`: the data to draw while its rows must not move.

import { mayRead, showAccount, signIn, signOut } from "./account.js";
import * as accounting from "./accounting.js";
import { confirmArrivals, forgetActs } from "./acts.js";
import { get, link, Refusal, session } from "./api.js";
import { h, update } from "./dom.js";
import * as fleet from "./fleet.js";
import * as show from "./format.js";
import * as inbox from "./inbox.js";
import { showHelp } from "./keys.js";
import * as parts from "./parts.js";
import * as run from "./run.js";
import * as search from "./search.js";
import * as steady from "./steady.js";
import * as stopwatch from "./stopwatch.js";
import { dismissToast } from "./toast.js";

const POLL_MS = 2000;
const LATE_MS = 4000;
const RETRY_MS = 10_000;
/** These scroll by themselves. */
const LISTS = ".queue, .scroll";
const PAGES = new Map(Object.entries({ fleet, run, inbox, accounting, search }));
const TABS = ["fleet", "inbox", "accounting", "search"];
const [top, main] = ["top", "page"].map((id) => document.getElementById(id));
/** For each address that was left, how far it was scrolled and which link had the focus. */
const bookmarks = new Map();

let [page, place, address, bookmark] = ["fleet", {}, null, null];
let [data, frame, trouble, heard] = [null, null, null, null];
/** `held` is an answer that waits, because drawing it would move what the person is aiming at. */
let held = null;
/** `asked` is true while the person waits for a change of their own, which is never held. */
let asked = false;
/** Readings are numbered. One before `oldest` is of another address, or was overtaken. */
let [sent, oldest, timer, lateTimer, patience] = [0, 0, null, null, RETRY_MS];

const isOutage = ({ status }) => status === 0 || status > 500;
const isLost = () => trouble !== null && isOutage(trouble);

function navigate() {
  bookmarks.set(address, {
    top: scrollY,
    lists: [...main.querySelectorAll(LISTS)].map((list) => list.scrollTop),
    href: document.activeElement.getAttribute("href"),
  });
  const [, name, parameters] = location.hash.match(/^#\/(\w*)\??(.*)$/) ?? [];
  const next = Object.fromEntries(new URLSearchParams(parameters));
  const wanted = PAGES.has(name) ? name : "fleet";
  const samePage = wanted === page && next.fleet === data?.fleet && next.run === place.run;
  [page, place, address, held] = [wanted, next, location.hash, null];
  bookmark = history.state?.visited ? bookmarks.get(address) : null;
  if (!samePage) {
    data = null;
    if (!isLost() && trouble?.status !== 401) trouble = null;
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
  reload();
}

/** Puts `place` in the address, so that a reload, Back or a colleague gets the same view. */
function writeAddress() {
  const wanted = data ? link(page, place) : location.hash;
  if (wanted !== location.hash || !history.state?.visited) {
    history.replaceState({ visited: true }, "", wanted || "#/");
  }
  address = location.hash;
}

function reload() {
  [asked, oldest] = [true, sent + 1];
  refresh();
}

async function refresh() {
  if (trouble?.status === 401) return;
  const turn = ++sent;
  clearTimeout(timer);
  timer = setTimeout(askAgain, patience);
  lateTimer ??= setTimeout(noteSilence, LATE_MS);
  const { answer, error, around } = await read();
  if (turn < oldest) return;
  [timer, lateTimer].forEach(clearTimeout);
  [oldest, patience] = [turn + 1, RETRY_MS];
  [lateTimer, trouble, frame] = [null, error ?? null, answer ?? around ?? frame];
  if (error?.status === 401) return lockOut();
  if (answer) {
    heard = Date.now();
    place.fleet ??= answer.fleet ?? undefined;
    offer(answer);
    returnToBookmark();
    confirmArrivals();
  } else {
    if (!isLost()) [data, held] = [null, null];
    draw();
  }
  if (!document.hidden) timer = setTimeout(refresh, POLL_MS);
}

/** The page's data; or else the error, with the fleets that the person can go on to. */
async function read() {
  try {
    session.me ??= await get("v1/me");
    if (!mayRead(session.me)) throw new Refusal(401, "This role has no console.");
    return { answer: await PAGES.get(page).load(place) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.status === 401 || isOutage(error)) return { error };
    return { error, around: await get("console/frame").catch(() => null) };
  }
}

/** A request may be lost, or only slow, so the next one does not cancel it. */
function askAgain() {
  patience = Math.min(patience * 2, 6 * RETRY_MS);
  refresh();
}

function noteSilence() {
  if (data) trouble = new Refusal(0, "The server does not answer.");
  draw();
}

function lockOut() {
  [data, frame, held, session.me] = [null, null, null, null];
  session.forget();
  parts.closeDialog();
  forgetActs();
  dismissToast();
  draw();
  main.querySelector("input")?.focus();
}

/** Draws a new answer, unless that would change what the person is about to press. */
function offer(answer) {
  const [shown, top, aim] = [data, scrollY, steady.aim()];
  steady.steadily(() => {
    const tryIt = () => {
      data = answer;
      paint();
    };
    let waits = false;
    if (!shown || asked) tryIt();
    else waits = held?.aim === aim || steady.isPressed() || steady.disturbs(tryIt);
    [held, asked] = [waits ? { answer, aim: steady.isPressed() ? null : aim } : null, false];
    if (waits) {
      data = PAGES.get(page).meanwhile?.(shown, answer) ?? shown;
      paint();
      if (scrollY !== top) scrollTo(0, top);
    }
  });
  drawHeader();
}

function showHeld() {
  asked = true;
  offer(held.answer);
}

function returnToBookmark() {
  if (!bookmark) return;
  scrollTo(0, bookmark.top);
  main.querySelectorAll(LISTS).forEach((list, at) => (list.scrollTop = bookmark.lists[at] ?? 0));
  const links = [...main.querySelectorAll("a[href]")];
  links.find((a) => a.getAttribute("href") === bookmark.href)?.focus({ preventScroll: true });
  bookmark = null;
}

function draw() {
  steady.steadily(paint);
  drawHeader();
}

function paint() {
  // Writing the address would undo a move that is under way.
  if (location.hash !== address) return;
  session.shown = data;
  update(main, h("div.stack", { key: `${page}\n${data?.fleet}\n${place.run}` }, content()));
  writeAddress();
}

function content() {
  if (trouble?.status === 401) return signIn();
  if (!data && trouble) return deadEnd();
  if (!data) return h("p.loading", "Reading the ledger…");
  if (data.fleet === null) return welcome();
  return [
    data.damaged.length > 0 && h("div", { key: "damaged" }, data.damaged.map(damageNotice)),
    PAGES.get(page).render(data, place),
  ];
}

function damageNotice(name) {
  return parts.notice(`Fleet ${name} is damaged and is not shown. Run tallystick verify.`);
}

function deadEnd() {
  const known = frame?.fleets.some((row) => row.fleet === place.fleet);
  const ways = known ? [place.fleet] : (frame?.fleets.slice(0, 8).map((row) => row.fleet) ?? []);
  const way = (name) =>
    h("li", h("a", { href: link("fleet", { fleet: name }) }, `Go to fleet ${show.short(name)}`));
  return h(
    "section.card.padded.stack.narrow",
    h("h1", "This cannot be shown"),
    h("p", show.sentence(trouble.message)),
    !isLost() && ways.length > 0 && h("ul", ways.map(way)),
    trouble.status === 403 &&
      session.token &&
      h("div", h("button", { onclick: signOut }, "Sign in with another token")),
  );
}

function drawHeader() {
  const waiting = frame?.fleets.reduce((sum, row) => sum + row.waiting, 0);
  const name = page === "run" ? show.short(place.run ?? "Run") : show.sentence(page);
  document.title = `${waiting ? `(${waiting}) ` : ""}${name} · Tallystick`;
  const stale =
    data && isLost() && `${show.sentence(trouble.message)} Shown as of ${show.clock(heard)}.`;
  update(top, header(waiting), stale && h("p.stale", { role: "note" }, stale));
}

function header(waiting) {
  const brand = h(
    "a.brand",
    { href: "#/" },
    h("img", { src: "static/mark.svg", alt: "Tallystick" }),
    h("span", { "aria-hidden": "true" }, "Tallystick"),
  );
  if (!session.me) return h("div.bar", brand);
  const names = frame?.fleets.map((row) => row.fleet) ?? [];
  const chosen = names.includes(place.fleet) || !trouble ? place.fleet : undefined;
  const tab = (name) =>
    h(
      "a",
      {
        href: link(name, { fleet: chosen }),
        "aria-current": name === (page === "run" ? "fleet" : page) && "page",
      },
      show.sentence(name),
      name === "inbox" && waiting > 0 && h("span.badge", show.number(waiting)),
    );
  return h(
    "div.bar",
    brand,
    h("nav", { "aria-label": "Pages" }, TABS.map(tab)),
    data?.simulated &&
      h("span.pill.steer", { title: "This fleet has simulated runs" }, "simulated"),
    names.length > 0 && fleetChoice(names, chosen),
    liveness(),
    h(
      "button.quiet.who",
      { key: "who", onclick: showAccount, title: "Reviewer" },
      session.reviewer,
    ),
    h(
      "button.quiet.help",
      { key: "help", onclick: showHelp, "aria-label": "Keyboard shortcuts" },
      "?",
    ),
  );
}

function fleetChoice(names, chosen) {
  const onchange = ({ target }) => {
    location.hash = link(page === "run" ? "fleet" : page, { fleet: target.value });
  };
  const option = (name) =>
    h("option", { value: name, selected: name === chosen }, show.short(name));
  return h(
    "select",
    { key: "fleet", "aria-label": "Fleet", "data-mirror": true, onchange },
    !names.includes(chosen) && h("option", { selected: true, disabled: true }, "Choose a fleet"),
    names.map(option),
  );
}

function liveness() {
  if (isLost()) return h("span.live.lost", { key: "live" }, h("span", "Not live"));
  const behind = !trouble && (!data || Date.now() - heard > POLL_MS + LATE_MS);
  if (behind) return h("span.live.reading", { key: "live" }, h("span", "Reading"));
  if (!held?.aim) return h("span.live", { key: "live" }, h("span", "Live"));
  const title = "The page is held, so that nothing moves as you press it";
  return h("button.live.held", { key: "live", onclick: showHeld, title }, "Show changes");
}

function welcome() {
  const ledger = `--ledger ${location.origin}`;
  const way = (what, how) => h("div.field", h("h2", what), h("pre", how));
  return h(
    "section.card.padded.narrow",
    h("h1", "Nothing is recorded yet"),
    h("p.lead", "Runs appear here as soon as they report."),
    way("Read agents' logs", `tallystick ${ledger} import LOGS`),
    way("Supervise a command", `tallystick ${ledger} run -- COMMAND`),
    way("Export OpenTelemetry spans", `OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}`),
  );
}

history.scrollRestoration = "manual";
addEventListener("hashchange", navigate);
addEventListener("go", ({ detail }) => {
  Object.assign(place, detail);
  draw();
  // Someone who types asks for one reading, not one for each letter.
  [asked, oldest] = [true, sent + 1];
  clearTimeout(timer);
  timer = setTimeout(reload, document.activeElement.matches("input") ? 200 : 0);
});
addEventListener("reload", reload);
addEventListener("redraw", draw);
addEventListener("resize", draw);
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  drawHeader();
  refresh();
});
navigate();
