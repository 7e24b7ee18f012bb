// The keyboard. No letter is a shortcut, so that typing a class's name always searches for it.

import { $ } from "./parts.js";
import { cancelEdit, drawVisit, leaveSearch, turnBy } from "./visit.js";

const choices = () => [...$("choices").querySelectorAll("button")];

/** The button that shows this key. */
function press(key) {
  const keys = [...$("pad").querySelectorAll("button:not([hidden]) kbd:not([hidden])")];
  keys.find((kbd) => kbd.textContent === key)?.closest("button").click();
}

function moveFocus(step) {
  const stops = [$("search"), ...choices()];
  stops[Math.max(0, stops.indexOf(document.activeElement)) + step]?.focus();
}

function escape() {
  if (!$("search").value && document.activeElement !== $("search")) return cancelEdit();
  leaveSearch();
  drawVisit();
}

function actionFor({ key, code, target }) {
  const isChoosing = target === $("search") || $("choices").contains(target);
  if (key === "Escape") return escape;
  if (isChoosing && /^Arrow(Up|Down)$/.test(key)) return () => moveFocus(key === "ArrowUp" ? -1 : 1);
  if (key === "Enter") return target.tagName !== "BUTTON" && (() => ($("search").value.trim() ? choices()[0] : !$("confirm").hidden && $("confirm"))?.click?.());
  if (target === $("search")) return null;
  if (key === "/") return () => $("search").focus();
  if (/^Arrow(Left|Right)$/.test(key)) return () => turnBy(key === "ArrowLeft" ? -1 : 1);
  // By its place, since some layouts give the digits only with Shift.
  const shortcut = code.match(/^Digit(\d)/)?.[1] ?? key.match(/^[-.\d]$/)?.[0];
  return shortcut && (() => press(shortcut));
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  const isCommand = event.ctrlKey || event.metaKey;
  const isUndo = isCommand && !event.shiftKey && event.key.toLowerCase() === "z" && !(event.target.tagName === "INPUT" && event.target.value);
  const isForTheText = !$("work").hidden && !isCommand && !event.altKey;
  const action = isUndo ? !$("last-bar").hidden && (() => $("undo").click()) : isForTheText && actionFor(event);
  if (action) {
    event.preventDefault();
    if (!event.repeat) action();
  } else if (isForTheText && /^\S$/u.test(event.key)) {
    $("search").focus({ preventScroll: true }); // which then gets the letter
  }
});
