// Who is here: signing in and out, and the name that reviews are recorded under.

import { session, whose } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

let fault = null;

export const mayRead = ({ role }) => ["reviewer", "admin"].includes(role);

function form(label, attributes, verb, act) {
  const onsubmit = (event) => {
    event.preventDefault();
    act(event.target.elements.answer.value.trim());
  };
  const field = h("input", { name: "answer", required: true, ...attributes });
  return h("form.stack", { onsubmit }, h("label.stack", label, field), h("button.primary", verb));
}

async function tryToken(token) {
  try {
    const me = await whose(token);
    if (mayRead(me)) return session.restart(token);
    fault = `That token has the role ${me.role}. The console needs a reviewer's or an admin's.`;
  } catch (error) {
    fault = error.status === 401 ? "The server does not know that token." : error.message;
  }
  parts.redraw();
}

export function signIn() {
  const why = fault ?? (session.token && "Your token does not open the console any more.");
  return h(
    "section.card.padded.stack.narrow",
    h("h1", "Sign in"),
    h("p", "Paste a reviewer's or admin's token, from ", h("code", "tallystick token create"), "."),
    form("Token", { type: "password", autocomplete: "off" }, "Sign in", tryToken),
    why && h("p.fault", { role: "alert" }, why),
  );
}

export function signOut() {
  history.replaceState(null, "", "#/");
  session.restart();
}

export function showAccount() {
  const { name, role, fleets } = session.me;
  if (name === null) {
    const remember = (reviewer) => {
      localStorage.setItem("reviewer", reviewer);
      parts.closeDialog();
      parts.reload();
    };
    const label =
      "This server has no tokens, so reviews are recorded under the name that you give.";
    return parts.openDialog(
      "Your name",
      form(label, { value: session.reviewer, autofocus: true }, "Save", remember),
    );
  }
  parts.openDialog(
    show.short(name),
    h("p", `Role: ${role}. Fleets: ${fleets?.join(", ") ?? "all"}.`),
    h("div.actions", h("button", { onclick: signOut }, "Sign out")),
  );
}
