// Review time: how long each item was open in a visible tab, with someone there.

const IDLE_MS = 180_000;
const spent = new Map();
let [current, counted, active] = [null, performance.now(), performance.now()];
let visible = !document.hidden;

function settle() {
  const now = performance.now();
  const attended = Math.min(now, active + IDLE_MS) - counted;
  if (current && visible && attended > 0) spent.set(current, (spent.get(current) ?? 0) + attended);
  counted = now;
}

export function watch(key) {
  settle();
  current = key;
}

export function seconds(key) {
  settle();
  return (spent.get(key) ?? 0) / 1000;
}

for (const sign of ["pointermove", "pointerdown", "keydown", "scroll", "visibilitychange"]) {
  const notice = () => {
    settle();
    [active, visible] = [performance.now(), !document.hidden];
  };
  addEventListener(sign, notice, { capture: true, passive: true });
}
