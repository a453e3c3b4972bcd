// What agents wrote and ran, as a person reads it: long text, a command with its output, a diff.
//
// Each takes a string, or the `{ text, cut }` that the server sends. `more` is called when the
// person asks for the `cut` characters that the server left out. What is unfolded stays so when
// the page is drawn again.

import { h } from "./dom.js";
import * as show from "./format.js";

// A line, or as much of a very long one as fills a few rows.
const LINE = /[^\n]{1,300}\n?|\n/gu;
const ESCAPE = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\([0-B]/;
const COLOURS = [null, "red", "green", "yellow", "blue", "magenta", "cyan", null];
const FILE_HEADER = /^(diff |index |new file|deleted file|rename |similarity |\*\*\* |Binary )/;
// Folding fewer lines than this would save less room than the control takes.
const WORTH_FOLDING = 4;

const given = (value) => (typeof value === "string" ? { text: value, cut: 0 } : value);
const split = (text) => text.replaceAll("\r\n", "\n").match(LINE) ?? [];

/** Text that folds after `lines` lines. `prose` sets it in the page's own type. */
export function longText(value, { lines = 12, prose = false, more } = {}) {
  const { text, cut } = given(value);
  const kind = prose ? "div.block.plain" : "div.block";
  return h(kind, folded(split(text), lines, 0), leftOut(cut, more));
}

/** What a program printed, in its colours. The fold is in the middle, since the end matters. */
export function output(value, { lines = 10, more } = {}) {
  const { text, cut } = given(value);
  if (looksLikeDiff(text)) return diff({ text: uncoloured(text), cut }, { more });
  const half = Math.ceil(lines / 2);
  return h("div.block.output", folded(coloured(text.trimEnd()), half, half), leftOut(cut, more));
}

/** A command, with what it `printed` if it ran. An escape code in the command is spelt out. */
export function command(value, printed, { lines = 12, more } = {}) {
  const { text, cut } = given(value);
  return h(
    "div.shell",
    h("div.block.command", folded(split(text), lines, 0), leftOut(cut, more)),
    printed && given(printed).text && output(printed, { more }),
  );
}

export const looksLikeDiff = (text) =>
  /^(diff --git |--- .*\r?\n\+\+\+ |\*\*\* Begin Patch)/.test(uncoloured(text).trimStart());

/** A unified diff. The signs stay, so that it does not depend on colour. */
export function diff(value, { lines = 24, more } = {}) {
  const { text, cut } = given(value);
  const rows = text.replaceAll("\r\n", "\n").replace(/\n$/, "").split("\n");
  const kinds = rows.map((row, place, all) => {
    const opens = (at) => all[at]?.startsWith("--- ") && all[at + 1]?.startsWith("+++ ");
    if (opens(place) || opens(place - 1) || FILE_HEADER.test(row)) return "file";
    return { "+": "added", "-": "removed", "@": "hunk" }[row[0]];
  });
  const drawn = rows.map((row, place) => h("span.row", { class: kinds[place] }, `${row}\n`));
  return h("div.block.diff", folded(drawn, lines, 0), leftOut(cut, more));
}

/** Text without its colour codes, for a line of preview. */
export const uncoloured = (text) => text.replace(new RegExp(ESCAPE, "g"), "");

function folded(lines, head, tail) {
  const hidden = lines.length - head - tail;
  if (hidden < WORTH_FOLDING) return h("pre", lines);
  return [
    h("pre", lines.slice(0, head)),
    h(
      "details",
      h("summary", show.counted(hidden, "more line")),
      h("pre", lines.slice(head, head + hidden)),
    ),
    tail > 0 && h("pre", lines.slice(-tail)),
  ];
}

function leftOut(cut, more) {
  if (!cut) return null;
  const count = show.counted(cut, "more character");
  if (!more) return h("p.left-out", `${count} not shown.`);
  return h("p.left-out", h("button", { type: "button", onclick: more }, `Show ${count}`));
}

/** Lines of coloured pieces. No code is obeyed that would hide text or write over it. */
function coloured(text) {
  const parts = text.replace(/\r+\n?/g, "\n").split(ESCAPE);
  const lines = [[]];
  const style = { colour: null, bold: false };
  for (let place = 0; place < parts.length; place += 3) {
    for (const piece of split(parts[place].replaceAll("\x1b", "␛"))) {
      const classes = [style.colour, style.bold && "bold"].filter(Boolean).join(" ");
      lines.at(-1).push(classes ? h("span", { class: classes }, piece) : piece);
      if (piece.endsWith("\n") || piece.length >= 300) lines.push([]);
    }
    if (parts[place + 2] === "m") restyle(style, parts[place + 1].split(";").map(Number));
  }
  return lines.filter((line) => line.length);
}

function restyle(style, codes) {
  while (codes.length) {
    const code = codes.shift();
    if (code === 0) Object.assign(style, { colour: null, bold: false });
    else if (code === 1 || code === 22) style.bold = code === 1;
    // A colour of a larger palette, which takes two or four more numbers, is left plain.
    else if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4);
    else if ([3, 9].includes(Math.floor(code / 10))) style.colour = COLOURS[code % 10];
  }
}
