// Keyboard shortcuts. None decides anything: it moves the focus, and Enter does the rest.

import { h } from "./dom.js";
import { openDialog } from "./parts.js";
import { dismissToast } from "./toast.js";

const HELP = [
  ["1 2 3 4", "Fleet, Inbox, Accounting, Search"],
  ["j k", "Next or previous run, entry or item"],
  ["a r e", "Go to approve, reject or edit; Enter confirms"],
  ["/", "Search, or the SQL box"],
  ["Esc", "Clear a search, leave a field, or close a dialog"],
];

export function showHelp() {
  const row = ([keys, what]) => [
    h(
      "dt",
      keys.split(" ").map((key) => h("kbd", key)),
    ),
    h("dd", what),
  ];
  openDialog("Keyboard", h("dl.facts", HELP.map(row)));
}

function move(step) {
  const stops = [...document.querySelectorAll("main [data-stop]")];
  const here = stops.includes(document.activeElement)
    ? stops.indexOf(document.activeElement)
    : stops.findIndex((stop) => stop.hasAttribute("aria-current"));
  const next = stops[Math.max(here + step, 0)];
  next?.focus();
  if (next?.dataset.stop === "follow") next.click();
}

/** Browsers differ in whether Esc empties a search box, and in whether they tell the page. */
function leave(field) {
  if (field.type === "search" && field.value) {
    field.value = "";
    field.dispatchEvent(new Event("input"));
  }
  field.blur();
}

const focus = (selector) => () => document.querySelector(selector)?.focus();
const tab = (place) => () => document.querySelectorAll("nav a")[place]?.click();
const SHORTCUTS = {
  1: tab(0),
  2: tab(1),
  3: tab(2),
  4: tab(3),
  j: () => move(1),
  k: () => move(-1),
  a: focus("[data-key=a]"),
  r: focus("[data-key=r]"),
  e: focus("[data-key=e]"),
  "/": focus("#search, #query"),
  "?": showHelp,
  Escape: dismissToast,
};

addEventListener("keydown", (event) => {
  // A key that is held down must not answer one item after another.
  if (event.repeat && event.target.matches("button") && ["Enter", " "].includes(event.key)) {
    event.preventDefault();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"))
    return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape") leave(event.target);
  } else if (SHORTCUTS[event.key]) {
    event.preventDefault();
    SHORTCUTS[event.key]();
  }
});
