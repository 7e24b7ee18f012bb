// The labelled texts that are nearest to the one that was classified.

import { classNames, element } from "./elements.js";

const LONGEST = 400;

export function showSimilar(root, { similar, label: answer, labels: answers }) {
  root.hidden = !similar;
  const given = new Set(answers ?? [answer]);
  const items = (similar ?? []).map(({ text, label, similarity }) => {
    const labels = [label].flat();
    const agrees = labels.length === given.size && labels.every((name) => given.has(name));
    const names = classNames(labels);
    const characters = Array.from(text);
    return element(
      "li",
      { className: agrees ? "" : "differs" },
      element("b", {}, ...(names.length ? names : ["No label"])),
      element("small", {}, ` similarity ${similarity.toFixed(2)}${agrees ? "" : " · not the model’s answer"}`),
      element("p", { dir: "auto" }, characters.slice(0, LONGEST).join("") + (characters.length > LONGEST ? "…" : "")),
    );
  });
  const nothing = element("li", { className: "none" }, "No example shares a word with this text.");
  root.querySelector("ol").replaceChildren(...(items.length ? items : [nothing]));
}
