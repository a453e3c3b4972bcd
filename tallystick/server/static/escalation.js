// The card of a paused run: the checks that it fails, and its forks side by side.

import { context, field, findings } from "./case-parts.js";
import * as content from "./content.js";
import { h } from "./dom.js";
import { openEntry } from "./entry.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

export function escalation(item, _, decide, button) {
  const resume = (adopt) => decide({ type: "run.resumed", adopt }, `${item.name} is resumed.`);
  const halt = () => decide({ type: "run.halted" }, `${item.name} is halted.`);
  const adopt = (row) => {
    const go = () => resume(row.run);
    const act = row.passed ? go : () => warnOfFailure(row, go);
    return button("plain", "Resume from this fork", null, act, false, row.run);
  };
  const forks = item.forks.map((row) => fork(item.fleet, row, row.passed !== null && adopt(row)));
  return {
    title: `Resume ${item.name}?`,
    body: [
      item.failing.length > 0 ? failures(item.fleet, item.failing) : findings(item),
      forks.length > 0 && field("Its forks", h("div.forks", forks)),
      context(item),
    ],
    actions: [
      button("danger", "Halt", "r", () => parts.confirmHalt(item.run, halt)),
      button("primary", "Resume as it stands", "a", () => resume()),
    ],
  };
}

function warnOfFailure({ run, failing }, resume) {
  const suites = failing.map((check) => show.short(check.suite)).join(", ");
  parts.confirm(
    "Resume from a fork that failed?",
    `${show.short(run)} failed its checks${suites && ` (${suites})`}. The run would go on from that state, in place of its own.`,
    "Resume from it anyway",
    resume,
  );
}

const failures = (fleet, checks) =>
  checks.map(({ id, suite, output }) =>
    h(
      "div.field.failure",
      h("h3", `The check ${show.short(suite)} failed`),
      output && content.output(output, { lines: 20, more: () => openEntry(fleet, { id }) }),
    ),
  );

function fork(fleet, row, action) {
  const more = () => openEntry(fleet, { id: row.id });
  const { text, log, ...others } = row.said;
  const facts = [parts.forkOrigin(row), show.counted(row.tool_calls, "action"), show.cost(row)];
  const detail = (name, value) => h("small", `${show.sentence(name)} `, h("code", value));
  return h(
    "article.fork",
    { key: row.run },
    h("div.between", parts.runLink(fleet, row.run), parts.forkPill(row.passed)),
    h("small", facts.join(" · ")),
    text && content.longText(text, { prose: true, lines: Infinity, more }),
    failures(fleet, row.failing),
    log && content.output(log, { more }),
    Object.entries(others).map(([name, value]) => detail(name, value.text)),
    row.result && detail("result", row.result),
    action,
  );
}
