// An example takes the place of the user's own text only for a while.

import { EXAMPLES } from "./examples.js";
import { keep, recall } from "./kept.js";

const box = document.getElementById("text");
const button = document.getElementById("restore");
const replaced = JSON.parse(recall("replaced") || "[]");

export const isExample = (text) => [...EXAMPLES.values()].some((texts) => Object.values(texts).includes(text));

function show(text) {
  box.value = text;
  keep("replaced", JSON.stringify(replaced));
  button.hidden = !replaced.length;
  box.dispatchEvent(new Event("input"));
}

const isOwn = (text) => Boolean(text.trim()) && !isExample(text);

export function useExample(example) {
  if (isOwn(box.value)) replaced.push(box.value);
  show(example);
}

button.hidden = !replaced.length;
button.addEventListener("click", () => {
  if (isOwn(box.value)) replaced.unshift(box.value);
  show(replaced.pop());
});
document.addEventListener("keydown", (event) => {
  const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key.toLowerCase() === "z";
  if (!isUndo || !replaced.length || !isExample(box.value) || event.target.tagName === "INPUT") return;
  event.preventDefault();
  button.click();
});
