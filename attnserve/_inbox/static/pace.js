// Keeps a double click, a double tap or an impatient key from answering a text that nobody has read.

const DOUBLE_MS = 500;
const TO_SEE_MS = 300;
const SAME_PLACE_PX = 30;

let answeredAt = -Infinity;
let lastClick = null;
let timer = null;

export const isSettling = () => timer !== null;

export function noteAnswer() {
  answeredAt = performance.now();
}

/** Another text is shown. `ready()` is called once it may be answered. */
export function settle(ready) {
  clearTimeout(timer);
  timer = setTimeout(
    () => {
      timer = null;
      ready();
    },
    Math.max(TO_SEE_MS, answeredAt + DOUBLE_MS - performance.now()),
  );
}

// The second half of a double click would hit whatever the first has brought to that place.
document.addEventListener(
  "click",
  (event) => {
    const button = event.target.closest("button");
    if (!button || !event.detail) return; // a key's click has no count
    const { clientX: x, clientY: y, timeStamp: time } = event;
    const isSecond = lastClick && time - lastClick.time < DOUBLE_MS && Math.hypot(x - lastClick.x, y - lastClick.y) < SAME_PLACE_PX;
    button.blur(); // or Enter would press it again
    if (isSecond) {
      event.stopPropagation();
      event.preventDefault();
    } else {
      lastClick = { x, y, time };
    }
  },
  { capture: true },
);
