// What the model decided, and why: an answer, or that the text is for a person.

import { classNames, notice, percent } from "./elements.js";

const whole = (share) => `${Number((100 * share).toFixed(1))}%`;

/** `part(name)` is an element of the panel. */
export function showDecision(part, question, reply) {
  const given = (reply.labels ?? [reply.label]).filter((label) => label !== null);
  const labels = classNames(given);
  part("label").replaceChildren(...(labels.length ? labels : ["No label applies"]));
  part("score").textContent = reply.labels || !given.length ? "" : percent(reply.score);
  part("decision").classList.toggle("abstains", Boolean(reply.abstain));
  part("person").hidden = part("guess").hidden = !reply.abstain;
  notice(part("abstain"), reply.abstain && abstention(question, reply));
  notice(part("detail"), detail(question, reply));
}

function abstention({ parent, target_accuracy }, reply) {
  if (parent && reply.answers[parent].abstain) return `The text is for a person in ${parent}, and so in this too.`;
  if (reply.abstain === "unfamiliar") {
    const share = reply.familiarity < 0.005 ? "Nearly all" : `About ${Math.min(99, Math.round(100 * (1 - reply.familiarity)))}%`;
    return `This text is unlike those that the model learned from, and may belong to none of its classes. ${share} of its usual texts look more familiar to it.`;
  }
  if (!reply.needed_score) return "It is unclear which message of this thread to go by.";
  const score = parent ? `Together with ${parent}, its score is under that` : "Its score is under that";
  const needed = reply.needed_score > 0.9995 ? "nearly 100%" : percent(reply.needed_score);
  if (!target_accuracy) return `The model answers only with a score of ${needed} or more. ${score}.`;
  return (
    `The model is set to get ${whole(target_accuracy)} of its answers right, and for this one it would need a score of ${needed}. ${score}. ` +
    "It asks more of a class in which it often errs, and of a text that looks less familiar."
  );
}

function detail({ parent, labels }, { value, label, answers }) {
  if (parent) {
    const above = `${parent} is ${answers[parent].label ?? "none"}`;
    return label === null ? `Since ${above}, which has nothing under it.` : `Given that ${above}.`;
  }
  if (value === undefined) return null;
  const scale = labels.every((level) => Number.isFinite(Number(level))) ? "" : `, where ${labels[0]} is 0 and ${labels.at(-1)} is ${labels.length - 1}`;
  return `The median level. The expected one is ${value.toFixed(2)}${scale}.`;
}

/** With several labels a text, the words alone do not say why one is given: each has its own start. */
export function labelInWords(question, { target, bias, scores, labels }) {
  if (!labels) return null;
  const start = 1 / (1 + Math.exp(-bias));
  const { score } = scores.find(({ label }) => label === target);
  const needed = percent(question.label_thresholds[question.labels.indexOf(target)]);
  const outcome = labels.includes(target) ? `which is over the ${needed} that it needs` : `which is short of the ${needed} that it needs`;
  return `Before any word is read, ${target} has a score of ${percent(start)}. The words ${score < start ? "lower" : "raise"} that to ${percent(score)}, ${outcome}.`;
}
