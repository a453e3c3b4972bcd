// The evidence bundle of a run, as a download.

import { download, query } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as parts from "./parts.js";

export function offerBundle({ fleet, run: { run }, verifier_key }) {
  const file = `${run.replace(/[^\w.-]+/g, "-").replace(/^[.-]+/, "").slice(0, 80) || "run"}.bundle.jsonl`;
  const withContent = h("input", { type: "checkbox", checked: true });
  const status = h("p", { role: "status" });
  const onclick = async ({ target }) => {
    [target.disabled, status.className] = [true, "detail"];
    status.replaceChildren("Sealing the log and writing the proofs…");
    try {
      const asked = query({ fleet, run, content: withContent.checked });
      await download(`console/bundle${asked}`, {}, file);
      status.replaceChildren(`Saved as ${file}.`);
    } catch (error) {
      status.className = "fault";
      status.replaceChildren(h("span", show.sentence(error.message)));
    }
    target.disabled = false;
  };
  parts.openDialog(
    "Evidence bundle",
    h(
      "div.opened",
      h(
        "p",
        "The entries of this run, its forks and its child runs, with the fleet's policies and ",
        "proofs that a sealed log holds them. Anyone can check it offline:",
      ),
      h("pre", `tallystick verify --bundle ${file} --key ${verifier_key}`),
      h("p.detail", "Send the key by another way than the bundle."),
      h("label", withContent, "With arguments, output and prose, which no later redaction reaches"),
      status,
    ),
    h("div.actions", h("button.primary", { onclick, autofocus: true }, "Download")),
  );
}
