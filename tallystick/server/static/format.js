// Numbers and times as people read them. What was not recorded shows as a dash, never as 0.

export const UNKNOWN = "–";

const known =
  (write) =>
  (value, ...rest) =>
    value === null || value === undefined ? UNKNOWN : write(value, ...rest);

export const number = known((value, digits = 0) =>
  value.toLocaleString("en", { maximumFractionDigits: digits }),
);

export const risk = known((value) => value.toFixed(2));

export const usd = known((value) =>
  value > 0 && value < 0.005
    ? "<$0.01"
    : value.toLocaleString("en", { style: "currency", currency: "USD" }),
);

/** A total that leaves out calls with no known price says so. */
export const cost = (row) => (row.usd_incomplete && row.usd !== null ? "≥ " : "") + usd(row.usd);

export const duration = known((seconds) => {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${number(seconds / 3600, 1)} h`;
  return `${number(seconds / 86400)} days`;
});

export const since = known((time) => {
  const seconds = (Date.now() - new Date(time)) / 1000;
  return seconds < -5 ? `in ${duration(-seconds)}` : `${duration(Math.max(seconds, 0))} ago`;
});

export const clock = known((time) => new Date(time).toLocaleTimeString("en-GB"));

export const moment = known((time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" }),
);

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const words = (name) => name.replaceAll(/[_.]/g, " ");

export const sentence = (text) => text && text[0].toUpperCase() + text.slice(1);

/** A name that fits in a sentence. Both ends stay, since ids often differ only in the last. */
export function short(name, most = 60) {
  const letters = [...name];
  if (letters.length <= most) return name;
  return `${letters.slice(0, most - 17).join("")}…${letters.slice(-16).join("")}`;
}
