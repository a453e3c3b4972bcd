// A run's risk on its bands, above lanes of what it did and what was done to it.
//
// No mark is drawn over another, so a click opens the entry whose mark is under the pointer. Where
// there is no room for all, the gravest stays and says how many it stands for.

import { h } from "./dom.js";
import * as show from "./format.js";

const [LEFT, RIGHT, TOP, PLOT, LANE] = [64, 14, 20, 132, 26];
const LANES = [
  ["Actions", ["action"]],
  ["Checks", ["check", "checkpoint", "good"]],
  ["Steering", ["steering", "request"]],
];
/** For each look, the gravest first: its words, its outline, and how far it takes clicks. */
const LOOKS = {
  "failed check": ["Failed check", "m0-7l7 12h-14z", 7],
  good: ["Last good checkpoint", "m-1 9v-19h9l-3 4l3 4h-7v11z", 8],
  "failed action": ["Failed action", "m-1.5-9h3v18h-3z", 3],
  request: ["Approval asked", "m-4.5-4.5h9v9h-9z", 6],
  steering: ["Throttle, pause, fork or halt", "m0-6l6 6l-6 6l-6-6z", 6.5],
  check: ["Passed check", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", 4.5],
  checkpoint: ["Checkpoint", "m-.75-9h1.5v18h-1.5z", 1.5],
  action: ["Action", "m-1-5h2v10h-2z", 1.5],
};
const MOST_REACH = 10;

const lookOf = (mark) => (mark.failed ? `failed ${mark.kind}` : mark.kind);
const gravity = (mark) => Object.keys(LOOKS).indexOf(lookOf(mark));

/** `axis` is "time" or "place". `open` is given the `seq` of the entry behind a mark. */
export function chart({ ends, scores, changes, marks, good, trouble }, bands, axis, width, open) {
  const [first, last] = ends.map((end) => end[axis]);
  const across = (share) => LEFT + 8 + share * (width - LEFT - RIGHT - 16);
  const x = (mark) => across((mark[axis] - first) / (last - first || 1));
  const y = (risk) => TOP + PLOT * (1 - risk);
  const others = marks.filter((mark) => mark.seq !== good?.seq);
  const all = good ? [...others, { ...good, kind: "good", count: 1 }] : others;
  const lanes = LANES.filter(([, kinds]) => all.some((mark) => kinds.includes(mark.kind)));
  const bottom = TOP + PLOT + 8 + lanes.length * LANE;

  const zone = (band, from, to) => [
    h("rect.zone", {
      class: band,
      x: LEFT,
      width: width - LEFT - RIGHT,
      y: y(to),
      height: y(from) - y(to),
    }),
    h("text", { x: LEFT - 8, y: y(from) + 4, "text-anchor": "end" }, show.risk(from)),
    h("text.zone-name", { class: band, x: LEFT + 8, y: y(to) + 15 }, band),
  ];
  const lane = ([name, kinds], place) => {
    const middle = TOP + PLOT + 8 + (place + 0.5) * LANE;
    const own = all.filter((mark) => kinds.includes(mark.kind));
    return h(
      "g",
      h("line.rule", { x1: LEFT, x2: width - RIGHT, y1: middle, y2: middle }),
      h("text", { x: LEFT - 8, y: middle + 4, "text-anchor": "end" }, name),
      spaced(own, x).map((mark) => laneMark(mark, middle, open)),
    );
  };
  const label = (share) => {
    const value = first + share * (last - first);
    return axis === "time" ? timeLabel(value, first, last) : stepLabel([...ends, ...all], value);
  };
  const tick = (share, place) => {
    const anchor = { 0: "start", 1: "end" }[share] ?? "middle";
    const repeats = place > 0 && label(share) === label(shares[place - 1]);
    const at = { x: across(share), y: bottom + 18, "text-anchor": anchor };
    return !repeats && h("text", at, label(share));
  };
  const onset = (at) => [
    h("line.onset", { x1: at, x2: at, y1: 4, y2: bottom }),
    h(
      "text.onset-name",
      at < width / 2 ? { x: at + 6, y: 13 } : { x: at - 6, y: 13, "text-anchor": "end" },
      "the trouble began",
    ),
  ];
  const shares = last === first ? [0] : width < 640 ? [0, 1] : [0, 0.25, 0.5, 0.75, 1];
  const steps = scores.map((mark, place) =>
    place ? `H${x(mark)}V${y(mark.risk)}` : `M${x(mark)},${y(mark.risk)}`,
  );
  const rings = [];
  for (const change of changes.toSorted((one, other) => other.risk - one.risk)) {
    const ring = { ...change, cx: x(change), cy: y(change.risk) };
    if (rings.every(({ cx, cy }) => Math.hypot(cx - ring.cx, cy - ring.cy) >= 13)) rings.push(ring);
  }
  return h(
    "svg.chart",
    { viewBox: `0 0 ${width} ${bottom + 22}`, role: "group", "aria-label": "Risk over the run" },
    zone("low", 0, bands.medium_up),
    zone("medium", bands.medium_up, bands.high_up),
    zone("high", bands.high_up, 1),
    trouble && onset(x(trouble)),
    lanes.map(lane),
    shares.map(tick),
    scores.length > 0 && h("path.course", { d: `${steps.join("")}H${across(1)}` }),
    rings.toSorted((one, other) => one.seq - other.seq).map((ring) => bandChange(ring, open)),
  );
}

/** A lane's marks that have room, from left to right, each with the span that takes its clicks. */
function spaced(marks, x) {
  const kept = [];
  for (const mark of marks.toSorted((one, other) => gravity(one) - gravity(other))) {
    const [at, reach] = [x(mark), LOOKS[lookOf(mark)][2]];
    const inTheWay = kept.find((other) => Math.abs(other.at - at) < other.reach + reach);
    if (!inTheWay) kept.push({ ...mark, at, reach });
    else if (lookOf(inTheWay) === lookOf(mark)) inTheWay.count += mark.count;
  }
  kept.sort((one, other) => one.at - other.at);
  const between = (one, other) => (one.at + one.reach + other.at - other.reach) / 2;
  return kept.map((mark, place) => {
    const [before, after] = [kept[place - 1], kept[place + 1]];
    const from = Math.max(mark.at - MOST_REACH, before ? between(before, mark) : -Infinity);
    const to = Math.min(mark.at + MOST_REACH, after ? between(mark, after) : Infinity);
    return { ...mark, from, to };
  });
}

function laneMark(mark, y, open) {
  const [words, outline] = LOOKS[lookOf(mark)];
  const notes = [
    `${words} at step ${show.number(mark.step)}`,
    mark.hollow && (mark.kind === "check" ? "on suspect work" : "not enforced"),
    mark.count > 1 && `and ${show.number(mark.count - 1)} more close by`,
  ];
  return h(
    "g.mark",
    {
      key: mark.seq,
      class: `${mark.failed ? "failed" : mark.kind}${mark.hollow ? " hollow" : ""}`,
      onclick: () => open(mark.seq),
    },
    h("title", notes.filter(Boolean).join(", ")),
    h("rect", { x: mark.from, width: mark.to - mark.from, y: y - LANE / 2, height: LANE }),
    h("path", { d: `M${mark.at},${y}${outline}` }),
  );
}

function bandChange({ seq, band, risk, step, cx, cy }, open) {
  const onclick = () => open(seq);
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    onclick();
  };
  return h(
    "circle.alarm",
    { key: seq, class: band, cx, cy, r: 5, tabindex: 0, role: "button", onclick, onkeydown },
    h("title", `To the ${band} band at step ${show.number(step)}, at risk ${show.risk(risk)}`),
  );
}

function timeLabel(time, first, last) {
  if (new Date(first).toDateString() === new Date(last).toDateString()) return show.clock(time);
  const parts = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" };
  return new Date(time).toLocaleString("en-GB", parts);
}

function stepLabel(marks, place) {
  const distance = (mark) => Math.abs(mark.place - place);
  const nearest = marks.reduce((best, mark) => (distance(mark) < distance(best) ? mark : best));
  return `step ${show.number(nearest.step)}`;
}
