// Small pieces that several parts of the page share.

import { classNames } from "../explorer/elements.js";

const drawn = new WeakMap();

export const $ = (id) => document.getElementById(id);
export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Only if what it shows has changed, or a poll would take a button from under the finger. */
export function redraw(root, shown, children) {
  const key = JSON.stringify(shown);
  if (drawn.get(root) === key) return;
  drawn.set(root, key);
  const focused = root.contains(document.activeElement) && document.activeElement.value;
  root.replaceChildren(...children());
  if (focused) [...root.querySelectorAll("button")].find((button) => button.value === focused)?.focus();
}

/** One question's answer. */
export function labelsInWords(question, labels) {
  if (!labels) return ["no answer"];
  if (labels[0] === question.other.label) return ["not ours"];
  return labels.length ? classNames(labels) : ["none applies"];
}

/** Of all the questions that have one. */
export function answersInWords(questions, answers) {
  const parts = answers.flatMap((labels, index) => (labels ? [" · ", ...labelsInWords(questions[index], labels)] : []));
  return parts.length ? parts.slice(1) : ["skipped"];
}
