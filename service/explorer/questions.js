// A model's answer to each of its questions. The one that is pressed is explained below them.

import { classNames, element, percent } from "./elements.js";

/** `choose(name)` is called when the user asks about another question. */
export function showQuestions(root, model, reply, choose) {
  const focused = root.contains(document.activeElement) && document.activeElement.value;
  root.hidden = !reply.answers;
  const buttons = (reply.answers ? model.questions : []).map(({ name }) => {
    const answer = reply.answers[name];
    const given = (answer.labels ?? [answer.label]).filter((label) => label !== null);
    const labels = classNames(given);
    const score = answer.labels || !given.length ? "" : percent(answer.score);
    const named = labels.length ? labels : ["None"];
    const properties = { value: name, ariaPressed: String(name === reply.question), onclick: () => choose(name) };
    return element(
      "button",
      properties,
      element("small", {}, element("bdi", {}, name)),
      element("b", {}, ...(answer.abstain ? ["For a person"] : named)),
      element("small", {}, ...(answer.abstain ? ["perhaps ", ...named] : [score || "\u00a0"])),
    );
  });
  root.replaceChildren(...buttons);
  buttons.find((button) => button.value === focused)?.focus();
}
