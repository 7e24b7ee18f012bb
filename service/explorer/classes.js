// A bar for each of the likeliest classes, and a search among all of them.

import { className, element, notice, percent, search } from "./elements.js";

const USUAL_BARS = 6;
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

  show(model, reply, chosen) {
    this.#shown = { model, reply, chosen };
    this.#root.querySelector(".finder").hidden = model.labels.length <= USUAL_BARS;
    this.#search.placeholder = `Find one of ${model.labels.length.toLocaleString("en")} classes`;
    this.#draw();
  }

  #draw() {
    const { model, reply, chosen } = this.#shown;
    const given = new Set(reply.labels ?? [reply.label]);
    const query = this.#search.value.trim();
    const usual = ({ label }, rank) => this.#all.checked || rank < USUAL_BARS || given.has(label) || label === chosen;
    const found = query ? search(reply.scores, query) : reply.scores.filter(usual);
    const list = this.#root.querySelector(".bars");
    const focused = list.contains(document.activeElement) && document.activeElement.value;
    const bars = found.slice(0, MAX_BARS).map((entry) => this.#bar(entry, given.has(entry.label)));
    list.replaceChildren(...bars);
    bars.find((bar) => bar.value === focused)?.focus();

    let hint = "Choose another class to see why not that one.";
    if (model.multi_label) hint = "A label is given if its score passes the tick. Choose one to see why, or why not.";
    if (found.length > MAX_BARS) hint = `These are the likeliest ${MAX_BARS}. Search for any other.`;
    notice(this.#root.querySelector(".hint"), found.length ? hint : "No class has that in its name.");
  }

  #bar({ label, score }, isGiven) {
    const { model, chosen } = this.#shown;
    const track = element("span", { className: model.multi_label ? "track with-tick" : "track" });
    track.style.setProperty("--share", percent(score));
    if (model.multi_label) track.style.setProperty("--tick", percent(model.label_thresholds[model.labels.indexOf(label)]));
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
