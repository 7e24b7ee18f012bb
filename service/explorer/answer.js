// One reply, on the screen.

import { ClassList } from "./classes.js";
import { className, element, largest, notice, percent, signed, tint } from "./elements.js";
import { HeatMap } from "./heat-map.js";
import { Matrices } from "./matrices.js";
import { showQuestions } from "./questions.js";
import { showSimilar } from "./similar.js";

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
    this.#shown = { text, reply };
    this.#root.hidden = false;
    this.#root.classList.toggle("no-label", reply.label === null);
    showQuestions(this.#part("questions"), model, reply, this.#ask);
    const question = model.questions.find(({ name }) => name === reply.question) ?? model.questions[0];
    const given = (reply.labels ?? [reply.label]).filter((label) => label !== null);
    const labels = given.flatMap((label) => [", ", className(label)]).slice(1);
    this.#part("label").replaceChildren(...(labels.length ? labels : ["No label applies"]));
    this.#part("score").textContent = reply.labels || !given.length ? "" : percent(reply.score);
    notice(this.#part("detail"), detail(question, reply));
    notice(this.#part("abstain"), abstention(reply, question.parent));
    const unknown = `This model knows only ${Math.round(100 * reply.coverage)}% of these tokens, so do not trust this answer. Is it the right model for this language?`;
    notice(this.#part("coverage"), reply.coverage < LOW_COVERAGE ? unknown : null);
    this.classes.show(question, reply, chosen);
    this.#showHeatMap();
    this.#showPhrases(reply);
    showSimilar(this.#part("similar"), reply);
    this.#matrices.show(model.architecture, reply);
  }

  #showHeatMap() {
    const { text, reply } = this.#shown;
    let why = reply.versus ? `Why ${reply.target}, and not ${reply.versus}?` : `Why ${reply.target}?`;
    if (reply.labels && !reply.labels.includes(reply.target)) why = `Why not ${reply.target}?`;
    const attention = this.#mode === "attention";
    const negative = !attention || reply.tokens.some((token) => token.attention < 0);
    this.#part("question").textContent = attention ? "Where the model looked" : why;
    this.#part("legend").replaceChildren(
      element("span", { className: "for" }, attention ? "weight" : "for"),
      negative ? element("span", { className: "against" }, attention ? "negative weight" : "against") : "",
    );
    this.#heatMap.show(text, reply.tokens, this.#mode);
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

function detail({ parent, labels }, { value, label, answers }) {
  if (parent) {
    const above = `${parent} is ${answers[parent].label ?? "none"}`;
    return label === null ? `Since ${above}, which has nothing under it.` : `Given that ${above}.`;
  }
  if (value === undefined) return null;
  const scale = labels.every((level) => Number.isFinite(Number(level))) ? "" : `, where ${labels[0]} is 0 and ${labels.at(-1)} is ${labels.length - 1}`;
  return `The median level. The expected one is ${value.toFixed(2)}${scale}.`;
}

function abstention({ abstain, familiarity, answers }, parent) {
  if (!abstain) return null;
  if (parent && answers[parent].abstain) return `The model abstains on ${parent}, and so on this too. Give this text to a person.`;
  const reason =
    abstain === "unfamiliar"
      ? `this text is unlike those that it learned from (familiarity ${familiarity.toFixed(2)})`
      : "it is too unsure for its target accuracy";
  return `The model abstains: ${reason}. Give this text to a person.`;
}
