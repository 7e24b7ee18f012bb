// A bar for each of the likeliest classes, and a search among all of them.

import { className, element, notice, percent, search } from "./elements.js";

const USUAL_BARS = 6;
const USUAL_LEVELS = 11;
const MAX_BARS = 200;

export class ClassList {
  #root;
  #search;
  #all;
  #choose;
  #shown;

  /** `choose(label)` is called when the user asks about a class. */
  constructor(root, choose) {
    [this.#root, this.#choose] = [root, choose];
    this.#search = root.querySelector("[type=search]");
    this.#all = root.querySelector("[type=checkbox]");
    root.addEventListener("input", () => this.#draw());
    this.#search.addEventListener("keydown", (event) => event.key === "Enter" && root.querySelector(".bar")?.click());
  }

  reset() {
    this.#search.value = "";
  }

  show(question, reply, chosen) {
    this.#shown = { question, reply, chosen };
    this.#root.querySelector(".finder").hidden = reply.scores.length <= (question.kind === "ordered" ? USUAL_LEVELS : USUAL_BARS);
    this.#search.placeholder = `Find one of ${reply.scores.length.toLocaleString("en")} classes`;
    this.#draw();
  }

  #draw() {
    const { question, reply, chosen } = this.#shown;
    const given = new Set(reply.labels ?? [reply.label]);
    const query = this.#search.value.trim();
    const shown = question.kind === "ordered" ? USUAL_LEVELS : USUAL_BARS;
    const usual = ({ label }, rank) => this.#all.checked || rank < shown || given.has(label) || label === chosen;
    const found = query ? search(reply.scores, query) : reply.scores.filter(usual);
    if (question.kind === "ordered") found.sort((a, b) => question.labels.indexOf(a.label) - question.labels.indexOf(b.label));
    const list = this.#root.querySelector(".bars");
    const focused = list.contains(document.activeElement) && document.activeElement.value;
    const bars = found.slice(0, MAX_BARS).map((entry) => this.#bar(entry, given.has(entry.label)));
    list.replaceChildren(...bars);
    bars.find((bar) => bar.value === focused)?.focus();

    let hint = "Choose another class to see why not that one.";
    if (question.kind === "multi") hint = "A label is given if its score passes the tick. Choose one to see why, or why not.";
    if (found.length > MAX_BARS) hint = `These are the likeliest ${MAX_BARS}. Search for any other.`;
    notice(this.#root.querySelector(".hint"), found.length ? hint : query && "No class has that in its name.");
  }

  #bar({ label, score }, isGiven) {
    const { question, chosen } = this.#shown;
    const track = element("span", { className: question.kind === "multi" ? "track with-tick" : "track" });
    track.style.setProperty("--share", percent(score));
    if (question.kind === "multi") track.style.setProperty("--tick", percent(question.label_thresholds[question.labels.indexOf(label)]));
    const properties = {
      className: isGiven ? "bar given" : "bar",
      value: label,
      ariaPressed: String(label === chosen),
      title: isGiven ? `Why ${label}?` : `Why not ${label}?`,
      onclick: () => this.#choose(label),
    };
    return element("button", properties, className(label), track, element("span", {}, percent(score)));
  }
}
