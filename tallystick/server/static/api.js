// Talks to the server. The token is kept for this tab only, and never in a cookie or a URL.

const READ_MS = 120_000;
const DOWNLOAD_MS = 3_600_000;
const ACT_MS = 8000;

/** `status` is 0 if the server gave no answer. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const session = {
  me: null,
  /** The data of the page on screen. An act says which entries that had taken in. */
  shown: null,
  get token() {
    return sessionStorage.getItem("token") ?? "";
  },
  /** Drops what this tab has kept, such as drafts and queries, but for the token. */
  forget() {
    const { token } = this;
    sessionStorage.clear();
    if (token) sessionStorage.setItem("token", token);
  },
  /** Loads the console anew, so that nothing of one sign-in is left for the next. */
  restart(token) {
    sessionStorage.clear();
    if (token) sessionStorage.setItem("token", token);
    location.reload();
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

/** The reply, with its body read whole. It gives up after `patience` milliseconds. */
async function request(target, { token = session.token, patience = READ_MS, ...options }) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${encodeURIComponent(token)}`;
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), patience);
  try {
    const response = await fetch(target, { ...options, headers, signal: limit.signal });
    return { response, body: await response.blob() };
  } catch {
    const how = limit.signal.aborted ? "does not answer" : "cannot be reached";
    throw new Refusal(0, `The server ${how}.`);
  } finally {
    clearTimeout(timer);
  }
}

async function decode({ response, body }) {
  if (response.headers.get("Content-Type") !== "application/json") {
    throw new Refusal(response.status, `The server answered ${response.status}.`);
  }
  const answer = parseJson(await body.text());
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

const ask = (target, options = {}) => request(target, options).then(decode);

/** A whole number past 2^53 would otherwise be shown rounded. */
function keepDigits(_, value, context) {
  const long = typeof value === "number" && /^-?\d{16,}$/.test(context?.source ?? "");
  return long && !Number.isSafeInteger(value) ? BigInt(context.source) : value;
}

export const parseJson = (text) => JSON.parse(text, keepDigits);

export const asJson = (value) =>
  JSON.stringify(value, (_, part) => (typeof part === "bigint" ? String(part) : part));

export const get = (path, parameters = {}) => ask(path + query(parameters));

export const post = (path, value) => ask(path, { method: "POST", body: JSON.stringify(value) });

/** Posts `value`, and saves the reply as a file. */
export async function download(path, value, filename) {
  const options = { method: "POST", body: JSON.stringify(value), patience: DOWNLOAD_MS };
  const reply = await request(path, options);
  if (!reply.response.ok) await decode(reply);
  const href = URL.createObjectURL(reply.body);
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const whose = (token) => ask("v1/me", { token, patience: ACT_MS });

export const review = (body) => ask("v1/reviews", { method: "POST", body, patience: ACT_MS });
