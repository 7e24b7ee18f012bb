// A question's classes as buttons, and the search among them.

import { className, element, isNamed } from "../explorer/elements.js";
import { matches } from "./matching.js";
import { $, number, redraw } from "./parts.js";

export const KEYS = 9;

/** Whether each class is a digit, such as a number of stars, and so is its own key. */
export const hasOwnKeys = ({ classes }) => classes.length > 0 && classes.every(({ label }) => /^\d$/.test(label));

/**
 * `family` are the classes under the parent question's answer, if it has one.
 * `choose(label)` is called with the one that is pressed.
 */
export function drawChoices({ question, picked, likeliest, family, offersOther }, choose) {
  const query = $("search").value.trim();
  const unlisted = picked.filter((label) => label !== question.other.label && !question.classes.some((x) => x.label === label));
  const all = [...question.classes, ...unlisted.map((label) => ({ label }))].map(({ label, description = "" }) => ({ label, description }));
  const button = ({ label, description }, key, name = className(label)) =>
    element(
      "button",
      { value: label, className: label === likeliest[0] ? "likely" : "", ariaPressed: String(picked.includes(label)), onclick: () => choose(label) },
      element("span", {}, key ? element("kbd", {}, key) : "", name),
      description ? element("small", { dir: "auto" }, description) : "",
    );

  $("search").placeholder = question.can_add ? "Type to find or add a class ( / )" : "Type to find a level";
  redraw($("choices"), [query, all, picked, likeliest, family, offersOther], () => {
    if (query) return found(question, offersOther ? [...all, { label: question.other.label, description: "Not ours" }] : all, query, button);
    if (!all.length) return [hint("There is no class yet. Type the name of the first.")];
    const [first, rest] = arranged(question, all, likeliest, family);
    const buttons = [...first, ...rest].map((entry, at) => button(entry, hasOwnKeys(question) ? entry.label : at < KEYS && String(at + 1)));
    if (rest.length) buttons.splice(first.length, 0, hint(family ? "So far, only under other answers:" : `The other ${number(rest.length)}:`));
    return buttons;
  });
}

/** Up to nine classes keep their places and keys. Of more, the likeliest get the keys. */
function arranged(question, all, likeliest, family) {
  if (!family && (all.length <= KEYS || question.kind === "ordered" || hasOwnKeys(question))) return [all, []];
  const names = family ?? [...new Set([...likeliest, ...all.map(({ label }) => label)])];
  const first = names.flatMap((name) => all.filter(({ label }) => label === name)).slice(0, family ? undefined : KEYS);
  return [first, all.filter((entry) => !first.includes(entry))];
}

/** A new class comes last, so that Enter takes a near name in its place. */
function found(question, all, query, button) {
  const buttons = matches(all, query).map((entry, at) => button(entry, !at && "Enter"));
  if (question.can_add && !all.some(({ label }) => isNamed(label, query))) {
    buttons.push(button({ label: query }, !buttons.length && "Enter", `Add the class “${query}”`));
  }
  return buttons.length ? buttons : [hint("No level has that name.")];
}

const hint = (text) => element("p", { className: "hint" }, text);
