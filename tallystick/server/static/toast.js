// Messages over the page: the last outcome, which a tap dismisses, and acts that have none yet.

import { h, update } from "./dom.js";
import { steadily } from "./steady.js";

const box = document.getElementById("toast");
let [message, pinned, timer] = [null, () => [], null];

const draw = () => steadily(() => update(box, pinned(), message?.()));

export function toast(text, failed = false) {
  const look = { key: "toast", class: failed && "failed", "data-act": "toast" };
  message = () => h("p", { ...look, onclick: dismissToast }, text);
  clearTimeout(timer);
  timer = setTimeout(dismissToast, failed ? 12000 : 4000);
  draw();
}

export function dismissToast() {
  message = null;
  draw();
}

/** Keeps what `render` returns in view. */
export function pin(render) {
  pinned = render;
  draw();
}
