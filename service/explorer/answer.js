// One reply, on the screen.

import { ClassList } from "./classes.js";
import { labelInWords, showDecision } from "./decision.js";
import { element, largest, notice, signed, tint } from "./elements.js";
import { HeatMap } from "./heat-map.js";
import { Matrices } from "./matrices.js";
import { showQuestions } from "./questions.js";
import { showSimilar } from "./similar.js";
import { showUnread, unreadParts } from "./unread.js";

const LOW_COVERAGE = 0.5;

export class Answer {
  #root;
  #heatMap;
  #matrices;
  #ask;
  #shown = null;
  #mode = "contribution";

  constructor(root, choose, ask) {
    [this.#root, this.#ask] = [root, ask];
    this.classes = new ClassList(this.#part("classes"), choose);
    this.#heatMap = new HeatMap(this.#part("heat"));
    this.#matrices = new Matrices(this.#part("matrices"));
  }

  #part(name) {
    return this.#root.querySelector(`.${name}`);
  }

  set mode(mode) {
    this.#mode = mode;
    if (this.#shown) this.#showHeatMap();
  }

  /** Scroll to the explanation, which a long list of classes may have pushed off the screen. */
  reveal() {
    for (const name of ["heat", "question"]) this.#part(name).scrollIntoView({ block: "nearest" });
  }

  hide() {
    this.#shown = null;
    this.#root.hidden = true;
  }

  show(model, text, reply, chosen) {
    this.#root.hidden = false;
    this.#root.classList.toggle("no-label", reply.label === null);
    showQuestions(this.#part("questions"), model, reply, this.#ask);
    const question = model.questions.find(({ name }) => name === reply.question) ?? model.questions[0];
    this.#shown = { text, reply, question, unread: unreadParts(text, reply) };
    showDecision((name) => this.#part(name), question, reply);
    const unknown = `This model knows only ${Math.round(100 * reply.coverage)}% of these tokens, so do not trust this answer. Is it the right model for this language?`;
    notice(this.#part("coverage"), reply.coverage < LOW_COVERAGE ? unknown : null);
    this.classes.show(question, reply, chosen);
    this.#showHeatMap();
    this.#showPhrases(reply);
    showUnread(this.#part("unread"), this.#shown.unread, (part) => this.#heatMap.reveal(part));
    showSimilar(this.#part("similar"), reply);
    this.#matrices.show(model.architecture, reply);
  }

  #showHeatMap() {
    const { text, reply, question, unread } = this.#shown;
    let why = reply.versus ? `Why ${reply.target}, and not ${reply.versus}?` : `Why ${reply.target}?`;
    if (reply.labels && !reply.labels.includes(reply.target)) why = `Why not ${reply.target}?`;
    const attention = this.#mode === "attention";
    const negative = !attention || reply.tokens.some((token) => token.attention < 0);
    this.#part("question").textContent = attention ? "Where the model looked" : why;
    this.#part("legend").replaceChildren(
      element("span", { className: "for" }, attention ? "weight" : "for"),
      negative ? element("span", { className: "against" }, attention ? "negative weight" : "against") : "",
      unread.length ? element("span", { className: "passed-over" }, "not read") : "",
    );
    notice(this.#part("sum"), labelInWords(question, reply));
    this.#heatMap.show(text, reply.tokens, unread, this.#mode);
  }

  #showPhrases(reply) {
    const sides = { for: reply.phrases_for, against: reply.phrases_against };
    const scale = largest(Object.values(sides).flat().map((phrase) => phrase.contribution));
    this.#part("for-title").textContent = `For ${reply.target}`;
    this.#part("against-title").textContent = reply.versus ? `For ${reply.versus}` : "Against";
    for (const [side, phrases] of Object.entries(sides)) {
      const chips = phrases.map((phrase) => {
        const parts = [element("bdi", {}, phrase.text.slice(0, 80)), " ", element("small", {}, signed(phrase.contribution))];
        const properties = { title: "Show it in the text", onclick: () => this.#heatMap.reveal(phrase) };
        return tint(element("button", properties, ...parts), (0.7 * phrase.contribution) / scale);
      });
      const nothing = element("span", { className: "none" }, "Nothing");
      this.#part(`${side}-list`).replaceChildren(...(chips.length ? chips : [nothing]));
    }
  }
}
