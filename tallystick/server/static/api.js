// Talks to the server. The token is kept for this tab only, and never in a cookie or a URL.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const session = {
  me: null,
  get token() {
    return sessionStorage.getItem("token") ?? "";
  },
  set token(value) {
    sessionStorage.setItem("token", value);
    this.me = null;
  },
  /** Without tokens the server cannot know who is here, so the reviewer says. */
  get reviewer() {
    return this.me?.name ?? (localStorage.getItem("reviewer") || "local");
  },
};

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const link = (page, parameters = {}) => `#/${page}${query(parameters)}`;

async function ask(target, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (session.token) headers.Authorization = `Bearer ${encodeURIComponent(session.token)}`;
  let response, text;
  try {
    response = await fetch(target, { ...options, headers });
    text = await response.text();
  } catch {
    throw new Refusal(0, "The server cannot be reached.");
  }
  if (response.headers.get("Content-Type") !== "application/json") {
    throw new Refusal(response.status, `The server answered ${response.status}.`);
  }
  const answer = JSON.parse(text, keepDigits);
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

/** A whole number past 2^53 would otherwise be shown rounded. */
function keepDigits(_, value, context) {
  const long = typeof value === "number" && /^-?\d{16,}$/.test(context?.source ?? "");
  return long && !Number.isSafeInteger(value) ? BigInt(context.source) : value;
}

export const asJson = (value) =>
  JSON.stringify(value, (_, part) => (typeof part === "bigint" ? String(part) : part));

export const get = (path, parameters = {}) => ask(path + query(parameters));

export const post = (path, value) => ask(path, { method: "POST", body: JSON.stringify(value) });

/** `argsText` is sent as typed: parsing it here would round long numbers. */
export function review(event, argsText) {
  const who = event.type === "verdict.given" ? "by" : "reviewer";
  const body = JSON.stringify({ ...event, [who]: session.reviewer });
  const args = argsText === undefined ? "" : `,"args":${argsText}`;
  return ask("v1/reviews", { method: "POST", body: `${body.slice(0, -1)}${args}}` });
}
