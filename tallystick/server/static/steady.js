// Keeps a control from becoming another one under a pointer, a finger or the focus.
//
// A control that records something has `data-act`, and a row that can move has `data-steady`. Each
// value names its element across drawings.

const SETTLE_MS = 600;
const ATTENTION_MS = 4000;
const MARKED = "main :is([data-act], [data-steady])";
const withoutPointer = matchMedia("(hover: none)");
const settling = new Map();
let [pointer, pressed, keyedAt] = [null, false, -Infinity];

const nameOf = (element) => element.dataset.act ?? element.dataset.steady;
const named = (name) => [...document.querySelectorAll(MARKED)].find((e) => nameOf(e) === name);
const lately = (time) => performance.now() - time < ATTENTION_MS;
const overlap = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const together = (a, b) => b && Math.abs(a.top - b.top) < 2 && Math.abs(a.left - b.left) < 2;

function controlsInView() {
  const view = new DOMRect(0, 0, innerWidth, innerHeight);
  const boxes = [...document.querySelectorAll("[data-act]")].map((control) => [
    control.dataset.act,
    control.getBoundingClientRect(),
  ]);
  return new Map(boxes.filter(([, box]) => overlap(box, view)));
}

/** The controls that stand where another one stood `before`. */
function usurpers(before) {
  const after = controlsInView();
  const vacated = [...before].filter(([name, box]) => !together(box, after.get(name)));
  const usurps = (name) =>
    vacated.some(([other, box]) => other !== name && overlap(box, after.get(name)));
  return [...after.keys()].filter(usurps);
}

/** The control that the pointer or the keyboard rests on, or the row that it has just come to. */
function targets() {
  const pointed = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(MARKED);
  const focused = document.querySelector(":focus-visible")?.closest(MARKED);
  return [
    pointed && (lately(pointer.at) || (pointed.dataset.act && pointer.hovers)) && pointed,
    focused && (lately(keyedAt) || focused.dataset.act) && focused,
  ].filter(Boolean);
}

/** It changes when the person turns to something else. */
export const aim = () => JSON.stringify([targets().map(nameOf), Math.round(scrollY / innerHeight)]);

export const isPressed = () => pressed && lately(pointer.at);

/** Draws, and says whether that moved or took away what the person is about to press. */
export function disturbs(draw) {
  const aimed = targets().map((target) => [nameOf(target), target.getBoundingClientRect()]);
  const before = controlsInView();
  draw();
  // A finger gives no warning, so on a touch screen any control in view may be its target.
  if (withoutPointer.matches && usurpers(before).length) return true;
  return aimed.some(([name, box]) => !together(box, named(name)?.getBoundingClientRect()));
}

/** Changes the page. The focus follows its row, and a control in another's place waits a moment. */
export function steadily(change) {
  const before = controlsInView();
  const focused = document.activeElement;
  const [control, row] = [focused?.dataset.act, focused?.closest("[data-steady]")?.dataset.steady];
  change();
  if (document.activeElement === document.body && focused !== document.body) {
    const home = row && named(row);
    const heir = (control && named(control)) || home?.querySelector("[data-stop]") || home;
    heir?.focus({ preventScroll: true });
  }
  for (const name of usurpers(before)) {
    clearTimeout(settling.get(name));
    const settle = () => {
      settling.delete(name);
      named(name)?.removeAttribute("aria-disabled");
    };
    settling.set(name, setTimeout(settle, SETTLE_MS));
  }
  for (const name of settling.keys()) named(name)?.setAttribute("aria-disabled", "true");
}

function track(event) {
  const hovers = event.pointerType !== "touch";
  pointer = { x: event.clientX, y: event.clientY, at: performance.now(), hovers };
  pressed = event.buttons > 0;
}

function ignoreTooEarly(event) {
  // A press of a key has no `detail`, and goes to the control that the person moved to.
  if (event.detail > 0 && event.target.closest("[data-act][aria-disabled]")) {
    event.stopPropagation();
  }
}

for (const sign of ["pointermove", "pointerdown", "pointerup", "pointercancel"]) {
  addEventListener(sign, track, { capture: true, passive: true });
}
document.documentElement.addEventListener("mouseleave", () => ([pointer, pressed] = [null, false]));
addEventListener("blur", () => (pressed = false));
addEventListener("keydown", () => (keyedAt = performance.now()), { capture: true });
addEventListener("click", ignoreTooEarly, { capture: true });
