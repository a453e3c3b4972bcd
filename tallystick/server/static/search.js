// Which runs ran a command, printed a text or wrote a file.

import { get, link } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const RUNS = 20;
const MOST_RUNS = 1000;
const EACH = 5;
const KEPT_MS = 120_000;
// A search can take long, so it runs when it is asked for, and not at each refresh.
const last = { asked: null, found: null, fault: null, at: 0 };

// Back from a run finds the list as it was, but a later visit searches again.
addEventListener("hashchange", () => Date.now() - last.at > KEPT_MS && (last.asked = null));

export async function load(place) {
  const frame = await get("console/search", { fleet: place.fleet });
  const { text, path, since, runs = RUNS } = place;
  const fleet = place.all ? null : frame.fleet;
  const terms = text || path ? { text, path, since, runs, each: EACH, fleet } : null;
  const asked = JSON.stringify(terms);
  if (asked !== last.asked) {
    Object.assign(last, { asked, found: null, fault: null, at: Date.now() });
    if (terms) run(terms, asked);
  }
  return frame;
}

async function run(terms, asked) {
  const outcome = await get("v1/search", terms).then(
    (found) => ({ found }),
    (error) => ({ fault: show.sentence(error.message) }),
  );
  if (asked === last.asked) parts.change(last, outcome);
}

export const render = (data, place) => [
  h("div.title", h("h1", "Search")),
  form(data, place),
  h("div.stack", { key: "found" }, (place.text || place.path) && results(place)),
];

function form({ fleets }, place) {
  const onsubmit = (event) => {
    event.preventDefault();
    const { text, path, since, all } = Object.fromEntries(new FormData(event.target));
    last.asked = null;
    parts.go({ text, path, since, all, runs: null });
  };
  const field = (label, name, placeholder, more) =>
    h(
      "label",
      { class: name },
      label,
      h("input", { name, placeholder, value: place[name], maxlength: 2000, ...more }),
    );
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  // The form is made anew for each address, so that its boxes say what the list below is for.
  const key = JSON.stringify([place.text, place.path, place.since, place.all]);
  return h(
    "form.card.padded.finder",
    { key, role: "search", onsubmit },
    field("Text", "text", "git push --force", { ...plain, id: "search", "data-landing": true }),
    field("File written", "path", "src/*.py", plain),
    field("Since", "since", "7d", plain),
    h("button.primary", "Search"),
    fleets.length > 1 &&
      h(
        "label.every",
        h("input", { type: "checkbox", name: "all", value: "1", checked: Boolean(place.all) }),
        "In every fleet",
      ),
  );
}

function results(place) {
  const { found, fault } = last;
  if (fault) return h("p.fault", { role: "alert" }, fault);
  if (!found) return h("p.loading", "Searching…");
  const runs = [...Map.groupBy(found.matches, (match) => `${match.fleet}\n${match.run}`).values()];
  const total = `${show.number(found.entries)} ${found.entries === 1 ? "match" : "matches"}`;
  const part = runs.length < found.runs ? `; the newest ${runs.length} are listed` : "";
  const asOf = `Searched at ${show.clock(last.at)}.`;
  const more = () => parts.go({ runs: Math.min(runs.length * 5, MOST_RUNS) });
  return [
    found.entries
      ? h("p", { role: "status" }, `${total} in ${show.counted(found.runs, "run")}${part}. ${asOf}`)
      : parts.empty("Nothing matches", "The text is taken literally, as one phrase."),
    found.damaged.length > 0 &&
      parts.notice(`Damaged fleets are not searched: ${found.damaged.join(", ")}.`),
    found.erased && parts.notice("Content that was redacted is not searched."),
    runs.map((matches) => runCard(matches, place)),
    part && runs.length < MOST_RUNS && h("div", h("button", { onclick: more }, "List more runs")),
  ];
}

function runCard(matches, place) {
  const [{ fleet, run, agent, in_run: total }] = matches;
  const about = [place.all && `fleet ${fleet}`, agent];
  if (total > matches.length) about.push(`${matches.length} of ${show.number(total)} matches`);
  const row = ({ seq, type, tool, failed, occurred_at: time, excerpt }) =>
    h(
      "li",
      h(
        "a",
        { href: link("run", { fleet, run, seq }), "data-stop": true },
        h(
          "small",
          `${show.moment(time)} · ${tool ?? show.words(type)}`,
          type === "action.proposed" && " · proposed",
          failed && " · failed",
        ),
        h("code", marked(excerpt, place.text)),
      ),
    );
  return h(
    "section.card.matches",
    { key: `${fleet}\n${run}` },
    h(
      "header",
      h("h2", parts.runLink(fleet, run)),
      h("div.aside", about.filter(Boolean).join(" · ")),
    ),
    h("ul", matches.map(row)),
  );
}

function marked(excerpt, text) {
  const found = text && excerpt.match(new RegExp(text.replace(/[^\w\s]/gu, literal), "iu"));
  if (!found) return excerpt;
  const end = found.index + found[0].length;
  return [excerpt.slice(0, found.index), h("mark", found[0]), excerpt.slice(end)];
}

const literal = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
