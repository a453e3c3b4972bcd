// A run's risk on its bands, above lanes of what it did and what was done to it.

import { h } from "./dom.js";
import * as show from "./format.js";

const [LEFT, RIGHT, TOP, PLOT, LANE] = [64, 14, 8, 190, 26];
const LANES = [
  ["Actions", ["action"]],
  ["Checks", ["check", "checkpoint"]],
  ["Steering", ["steering", "request"]],
];

/** `axis` is "time" or "place". `open` is given the id of the event behind a mark. */
export function chart({ course, bands }, axis, width, open) {
  const [first, last] = [course[0][axis], course.at(-1)[axis]];
  const across = (share) => LEFT + 6 + share * (width - LEFT - RIGHT - 12);
  const x = (mark) => across((mark[axis] - first) / (last - first || 1));
  const y = (risk) => TOP + PLOT * (1 - risk);
  const height = TOP + PLOT + 8 + LANES.length * LANE + 22;
  const inLanes = (...lanes) => course.filter((mark) => lanes.includes(mark.lane));

  const zone = (band, from, to) => [
    h("rect.zone", {
      class: band,
      x: LEFT,
      width: width - LEFT - RIGHT,
      y: y(to),
      height: y(from) - y(to),
    }),
    h("text", { x: LEFT - 8, y: y(from) + 4, "text-anchor": "end" }, show.risk(from)),
    h("text.zone-name", { class: band, x: LEFT + 8, y: y(to) + 17 }, band),
  ];
  const lane = ([name, kinds], place) => {
    const middle = TOP + PLOT + 8 + (place + 0.5) * LANE;
    return h(
      "g",
      h("line.rule", { x1: LEFT, x2: width - RIGHT, y1: middle, y2: middle }),
      h("text", { x: LEFT - 8, y: middle + 4, "text-anchor": "end" }, name),
      inLanes(...kinds).map((mark) => laneMark(mark, x(mark), middle, open)),
    );
  };
  const shares = last === first ? [0] : width < 520 ? [0, 0.5, 1] : [0, 0.25, 0.5, 0.75, 1];
  const tick = (share) => {
    const value = first + share * (last - first);
    const anchor = { 0: "start", 1: "end" }[share] ?? "middle";
    const label = axis === "time" ? timeLabel(value, last - first) : `event ${Math.round(value)}`;
    return h("text", { x: across(share), y: height - 4, "text-anchor": anchor }, label);
  };
  const scores = inLanes("risk");
  const steps = scores.map((mark, place) =>
    place ? `H${x(mark)}V${y(mark.risk)}` : `M${x(mark)},${y(mark.risk)}`,
  );
  return h(
    "svg.chart",
    { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Risk over the run" },
    zone("low", 0, bands.medium_up),
    zone("medium", bands.medium_up, bands.high_up),
    zone("high", bands.high_up, 1),
    LANES.map(lane),
    shares.map(tick),
    scores.length > 0 && h("path.course", { d: `${steps.join("")}H${across(1)}` }),
    scores.map((mark) => dot("circle.score", mark, x(mark), y(mark.risk), 3, open)),
    inLanes("band").map((mark) => dot("circle.alarm", mark, x(mark), y(mark.risk), 6, open)),
  );
}

function timeLabel(time, span) {
  if (span < 86_400_000) return show.clock(time);
  return new Date(time).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
}

function dot(kind, mark, cx, cy, r, open) {
  const label = `Risk ${show.risk(mark.risk)}: ${mark.reason}`;
  const onclick = () => open(mark.id);
  const byKeyboard = mark.lane === "band" && {
    class: mark.to_band,
    tabindex: 0,
    role: "button",
    onkeydown: (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      onclick();
    },
  };
  return h(kind, { cx, cy, r, onclick, ...byKeyboard }, h("title", label));
}

function laneMark(mark, x, y, open) {
  const shapes = {
    action: mark.good ? "m-1-5h2v10h-2z" : "m-1.5-9h3v18h-3z",
    check: mark.good ? "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0" : "m0-7l7 12h-14z",
    checkpoint: "m-.75-9h1.5v18h-1.5z",
    steering: "m0-6l6 6l-6 6l-6-6z",
    request: "m-4.5-4.5h9v9h-9z",
  };
  const label = `${mark.lane}: ${mark.name}${mark.good ? "" : " (failed)"}`;
  return h(
    "path.mark",
    {
      class: mark.good ? mark.lane : "failed",
      d: `M${x},${y}${shapes[mark.lane]}`,
      onclick: () => open(mark.id),
    },
    h("title", `${label} at ${show.clock(mark.time)}`),
  );
}
