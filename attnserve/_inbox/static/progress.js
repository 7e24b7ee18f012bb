// How far the work has come: the counts, the last answer, the estimate and the commands to run next.

import { element } from "../explorer/elements.js";
import { $, answersInWords, counted, number, redraw } from "./parts.js";
import { state } from "./store.js";

const whole = (share) => `${Math.round(100 * share)}%`;

export function drawProgress() {
  const { labelled, skipped, other_tabs, questions, steps } = state;
  const counts = [`${number(labelled)} labelled`, skipped && `${number(skipped)} skipped`, other_tabs && counted(other_tabs, "other tab")];
  redraw($("count"), counts, () => [counts.filter(Boolean).join(" · ")]);
  for (const button of document.querySelectorAll(".see-skipped")) {
    button.hidden = !skipped;
    button.textContent = `Go through ${counted(skipped, "skipped text")}`;
  }
  const estimates = questions.map(estimateInWords);
  redraw($("estimates"), estimates, () => estimates.map((words) => element("h3", {}, words)));
  $("estimate-hint").textContent = questions.some(({ estimate }) => estimate)
    ? "That is how often a quick model, learned from these answers, is right on the texts that were drawn at random, here or in a --labelled file. A trained one is usually better. Stop when it is good enough, or no longer rises."
    : "An estimate appears after about 50 answers.";
  const offered = labelled ? steps : [];
  redraw($("steps"), offered, () =>
    offered.flatMap(({ reason, command }, index) => [
      element("h3", {}, (index ? "Or " : "When you are done, ") + reason[0].toLowerCase() + reason.slice(1)),
      element("pre", { tabIndex: 0 }, command),
    ]),
  );
  drawLast(state);
}

function estimateInWords({ name, estimate }) {
  const title = (estimate?.by_model ? "Agreement with the LLM’s labels" : "Estimated accuracy") + (name ? ` for ${name}` : "");
  if (!estimate) return `${title}: not yet`;
  return `${title}: ${whole(estimate.accuracy)}, and likely between ${estimate.interval.map(whole).join(" and ")}`;
}

function drawLast({ last, questions }) {
  $("change-last").hidden = !last || "change" in last;
  redraw($("last"), last, () => {
    if (!last) return [];
    if ("change" in last) return [element("b", {}, last.change)];
    return [element("b", {}, ...answersInWords(questions, last.answers)), element("bdi", { className: "hint" }, last.text)];
  });
}
