// Four measures beside the period before, over time and by group. The server words them.

import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const SHOWN_GROUPS = 50;
const percent = (share) => `${100 * share}%`;
const heading = ({ label }) => ({ name: label, numeric: true });
const joined = (...texts) => texts.filter(Boolean).join(", ");

const change = ({ size, verdict, tone }, lead = "") =>
  verdict && h("div.change", { class: tone }, lead + joined(size, verdict));

function step({ title, previous, value, low, high, open }) {
  const reach = { bottom: percent(low), top: percent(1 - high) };
  return h(
    "div",
    { title, class: previous && "previous" },
    low !== null && h("i.reach", { class: open && "open", style: reach }),
    value !== null && h("i.mark", { style: { top: percent(1 - value) } }),
  );
}

function plot({ label, kind, top, marks }, { first, last }) {
  if (top === null) return h("figure", h("small", "Nothing to plot"));
  const name = `${label} over time. The table below has the figures.`;
  return h(
    "figure",
    h("div.ends", top),
    h("div.plot", { class: kind, role: "img", "aria-label": name }, marks.map(step)),
    h("div.ends", h("span", first), h("span", last)),
  );
}

/** For those who cannot hover over a plot, or see it. */
function figures({ plots, times }) {
  const headings = [{ name: "From" }, ...plots.map(heading)];
  const row = (time, place) => [
    h("span.whole", time),
    ...plots.map(({ marks }) => marks[place].text),
  ];
  return h("details", h("summary", "The plots as a table"), parts.table(headings, times.map(row)));
}

export function overview({ measures, period, previous, about_noise: noise }, drawn) {
  const measure = ({ label, now, before, change: difference }, place) =>
    h(
      "div.measure",
      h("h3", label),
      h("p", h("strong", now.figure), " ", h("span.detail", now.interval)),
      before && h("div.detail", `before: ${joined(before.figure, before.interval)}`),
      change(difference),
      drawn && plot(drawn.plots[place], drawn),
    );
  return parts.card(
    period ? "This period" : "All time",
    show.sentence(joined(period, previous && `beside ${previous}`)),
    h("div.measures", measures.map(measure)),
    drawn && h("footer", h("small", drawn.legend, previous && ` ${noise}`), figures(drawn)),
  );
}

export function groups({ tables, measures, group_notes: notes }) {
  const cell = ({ label, now, before, change: difference, against }) => [
    h("div.detail.label", label),
    h("strong", now.figure),
    h("div.detail", now.interval),
    before && h("div.detail", `before: ${before.figure}`),
    change(difference),
    change(against, "vs baseline: "),
  ];
  const card = ({ title, rows }, place) => {
    const row = ({ name, baseline, measures }) => [
      [h("strong", name), baseline && rows.length > 1 && h("div.detail", "baseline")],
      ...measures.map(cell),
    ];
    const headings = measures.map(heading);
    const shown = rows.slice(0, SHOWN_GROUPS).map(row);
    const more = rows.length - SHOWN_GROUPS;
    const said = [
      ...(more > 0 ? [`\`tallystick report\` has ${show.number(more)} more in its page.`] : []),
      ...(place === tables.length - 1 ? notes : []),
    ];
    return parts.card(
      title,
      null,
      h("div.groups", parts.table([{ name: "Group" }, ...headings], shown)),
      said.length > 0 && h("footer", h("small", parts.prose(said.join(" ")))),
    );
  };
  return tables.map(card);
}
