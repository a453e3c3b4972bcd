// The cards of a request: to approve, edit or reject it, and to take an approval back.

import { asJson, parseJson } from "./api.js";
import { argumentsOf, call, context, fact, field, findings } from "./case-parts.js";
import * as content from "./content.js";
import { h, legible } from "./dom.js";
import * as drafts from "./drafts.js";
import { content as drawParts, openEntry } from "./entry.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

const DELIVER_TOOL = "tallystick.deliver";
const FATES = {
  unused: "The agent has not used it yet. Taking it back rejects the call for good.",
  used: "The agent has used it, so it is too late to take it back.",
  "taken back": "It was taken back before the agent used it. The call is rejected.",
  lapsed: "It lapsed unused.",
  withdrawn: "It was withdrawn unused.",
};

export function approval(item, state, decide, button) {
  const { content: told, data, redacted } = item.request;
  const [tool, args] = [show.short(item.tool), argumentsOf(item)];
  const asked = legible(args.json ? args.text : JSON.stringify(args.text));
  const { edit } = drafts.read(item.key);
  const answer = (decision, done, text) =>
    decide({ type: "review.decided", action: item.action, decision }, done, text);
  const approve = () => answer("approve", `Approved ${tool}.`);
  const setEdit = (text) => {
    drafts.write(item.key, { edit: text });
    parts.change(state, { fault: null });
    document.getElementById("edited")?.focus();
  };
  const approveEdit = () => {
    const text = document.getElementById("edited").value;
    if (text === asked) return approve();
    const { fault } = compare(asked, text);
    if (fault) return parts.change(state, { fault });
    answer("edit", `Approved your edit of ${tool}.`, text);
  };
  const editing = edit !== undefined;
  const fixed = args.cut > 0 || redacted || item.tool === DELIVER_TOOL;
  return {
    title: `Approve ${tool}?`,
    body: [
      findings(item),
      editing ? editor(asked, edit, state.fault, setEdit) : call(item),
      item.cwd && parts.textBlock("Runs in", { text: item.cwd }),
      item.root && parts.textBlock("The run's tree", { text: item.root }),
      data.estimate_nano_usd !== undefined &&
        field("Estimated cost", h("p", show.usd(Number(data.estimate_nano_usd) / 1e9))),
      data.paths && field("Files that it will write", h("pre", data.paths.join("\n"))),
      told.reason && parts.textBlock("The agent's reason", told.reason, "p"),
      evidence(item),
      told.undo && parts.textBlock("How to undo it", told.undo, "p"),
      context(item),
    ],
    actions: editing
      ? [
          button("plain", "Cancel", null, () => setEdit(undefined)),
          button("primary", "Approve edit", "a", approveEdit),
        ]
      : [
          button("danger", "Reject", "r", () => answer("reject", `Rejected ${tool}.`)),
          button("plain", "Edit", "e", () => setEdit(asked), fixed),
          button("primary", "Approve", "a", approve),
        ],
  };
}

function evidence({ fleet, request }) {
  const more = () => openEntry(fleet, { id: request.id });
  return (
    request.evidence.length > 0 &&
    field("Its evidence", drawParts({ parts: request.evidence }, { lines: 40, more }))
  );
}

function editor(asked, edit, fault, setEdit) {
  const oninput = ({ target }) => setEdit(target.value);
  const { changes = [] } = compare(asked, edit);
  return h(
    "div.field",
    { key: "editor" },
    h("h3", h("label", { for: "edited" }, "Arguments, as JSON")),
    h("textarea", { id: "edited", rows: 8, spellcheck: "false", oninput }, edit),
    h(
      "ul.changes",
      changes.map((change) => h("li", change)),
    ),
    fault && h("p.fault", { role: "alert" }, fault),
  );
}

function kindOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "a list";
  const kinds = { object: "an object", string: "text", boolean: "true or false" };
  return kinds[typeof value] ?? "a number";
}

/** Why an edit cannot be sent, or else what it changes. The server checks it again. */
function compare(askedText, editText) {
  let edit;
  try {
    edit = parseJson(editText);
  } catch (error) {
    return { fault: `This is not JSON: ${error.message}` };
  }
  const asked = parseJson(askedText) ?? {};
  if (kindOf(edit) !== kindOf(asked)) {
    return { fault: `The arguments must be ${kindOf(asked)}, and this is ${kindOf(edit)}.` };
  }
  if (kindOf(asked) !== "an object") return {};
  const [before, after] = [asked, edit].map((args) => new Map(Object.entries(args)));
  const brief = (value) => show.short(typeof value === "bigint" ? String(value) : asJson(value));
  const change = (name) => {
    const [old, fresh] = [before.get(name), after.get(name)];
    if (!after.has(name)) return `${name} is left out, and the tool may need it`;
    if (!before.has(name)) return `${name} is new, and the tool may not take it`;
    const kinds = kindOf(old) !== kindOf(fresh) ? ` (${kindOf(old)} becomes ${kindOf(fresh)})` : "";
    return asJson(old) !== asJson(fresh) && `${name}: ${brief(old)} → ${brief(fresh)}${kinds}`;
  };
  return { changes: [...new Set([...before.keys(), ...after.keys()])].map(change).filter(Boolean) };
}

export function approved(item, _, decide, button) {
  const tool = show.short(item.tool);
  const takeBack = () =>
    decide(
      { type: "review.decided", action: item.action, decision: "reject", replaces: item.seq },
      `Took back the approval of ${tool}.`,
    );
  const { args, note } = item.content;
  const unused = item.status === "unused";
  return {
    title: `${tool} was approved${item.decision === "edit" ? ", with an edit" : ""}`,
    body: [
      parts.notice(FATES[item.status]),
      args && field("Approved arguments", content.longText(args, { lines: Infinity })),
      item.decision === "edit"
        ? h("details", h("summary", "What it asked for"), call(item))
        : call(item),
      h(
        "dl.facts",
        fact("Run", parts.runLink(item.fleet, item.run)),
        fact("Approved", `${show.since(item.occurred_at)}, by ${show.short(item.reviewer)}`),
        unused && fact("Lapses", show.since(item.expires_at)),
        note && fact("Note", content.longText(note, { prose: true })),
      ),
    ],
    actions: unused && button("danger", "Take back", "r", takeBack),
  };
}
