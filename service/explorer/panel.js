// One model's answer to the text.

import { call } from "./api.js";
import { element, largest, notice, percent, signed, tint } from "./elements.js";
import { HeatMap } from "./heat-map.js";
import { matrixPictures } from "./matrices.js";

const LOW_COVERAGE = 0.5;
const MOST_BARS = 6;

export class Panel {
  root = document.querySelector("#panel").content.firstElementChild.cloneNode(true);
  #heatMap = new HeatMap(this.#part("heat"));
  #asking = new AbortController();
  #shown = null;
  #mode = "contribution";
  #contrast = {};
  #model;
  #text;
  #events;

  /** `events` has `changed()`, for when the request has, and `unauthorized()`. */
  constructor(events) {
    this.#events = events;
    this.root.hidden = true;
  }

  #part(name) {
    return this.root.querySelector(`.${name}`);
  }

  /** The body of the equivalent POST /classify. */
  get request() {
    return { model: this.#model.name, text: this.#text, ...this.#contrast };
  }

  set mode(mode) {
    this.#mode = mode;
    if (this.#shown) this.#showHeatMap();
  }

  /** With no model or no text, the panel goes away. */
  ask(model, text) {
    if (model !== this.#model || text !== this.#text) this.#contrast = {};
    [this.#model, this.#text] = [model, text];
    this.#refresh();
  }

  async #refresh() {
    // Whatever is still on its way is out of date now, and must not be shown.
    this.#asking.abort();
    const { signal } = (this.#asking = new AbortController());
    this.root.hidden = !this.#model || !this.#text.trim();
    this.#events.changed();
    if (this.root.hidden) return this.#settle(null);
    this.root.ariaBusy = "true";
    try {
      const reply = await this.#explain(signal);
      if (!signal.aborted) this.#settle({ text: this.#text, reply });
    } catch (error) {
      if (signal.aborted) return;
      if (error.code === "unauthorized") this.#events.unauthorized();
      this.#settle(null, error.message);
    }
  }

  async #explain(signal) {
    const body = { ...this.request, top_k: MOST_BARS };
    const reply = await call("explain", body, signal);
    const { arch, window } = this.#model.architecture;
    const hasMatrices = arch === "mixed-attention" && reply.tokens.length <= window;
    return hasMatrices ? call("explain", { ...body, matrices: true }, signal) : reply;
  }

  #settle(shown, problem) {
    this.#shown = shown;
    this.root.ariaBusy = "false";
    this.#part("answer").hidden = !shown;
    notice(this.#part("error"), problem);
    if (this.#model) {
      const { name, architecture, device } = this.#model;
      this.#part("model").textContent = `${name} · ${architecture.arch} · ${device}`;
    }
    if (!shown) return;
    const { reply } = shown;
    this.#part("label").textContent = reply.label;
    this.#part("score").textContent = percent(reply.score);
    const unknown = `This model knows only ${Math.round(100 * reply.coverage)}% of these tokens, so do not trust this answer. Is it the right model for this language?`;
    notice(this.#part("coverage"), reply.coverage < LOW_COVERAGE ? unknown : null);
    this.#showBars(reply);
    this.#showHeatMap();
    this.#showPhrases(reply);
    this.#showMatrices(reply);
  }

  #showBars(reply) {
    const focused = this.#part("bars").contains(document.activeElement) && document.activeElement.value;
    const bars = reply.scores.map(({ label, score }) => {
      const track = element("span", { className: "track" });
      track.style.setProperty("--share", percent(score));
      const chosen = label === reply.versus;
      const onclick = () => {
        this.#contrast = chosen || label === reply.label ? {} : { target: reply.label, versus: label };
        this.#refresh();
      };
      const title = label === reply.label ? `Why ${label}?` : `Why not ${label}?`;
      const properties = { className: "bar", value: label, ariaPressed: String(chosen), title, onclick };
      return element("button", properties, element("bdi", {}, label), track, element("span", {}, percent(score)));
    });
    const hint = element("p", { className: "hint bar-hint" }, "Choose another class to see why not that one.");
    this.#part("bars").replaceChildren(...bars, hint);
    bars.find((bar) => bar.value === focused)?.focus();
  }

  #showHeatMap() {
    const { text, reply } = this.#shown;
    const why = reply.versus ? `Why ${reply.target}, and not ${reply.versus}?` : `Why ${reply.target}?`;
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
      const chips = phrases.map(({ text, contribution }) => {
        const parts = [element("bdi", {}, text.slice(0, 80)), " ", element("small", {}, signed(contribution, 2))];
        return tint(element("span", {}, ...parts), (0.7 * contribution) / scale);
      });
      const nothing = element("span", { className: "none" }, "Nothing");
      this.#part(`${side}-list`).replaceChildren(...(chips.length ? chips : [nothing]));
    }
  }

  #showMatrices({ matrices, tokens }) {
    const { arch, window } = this.#model.architecture;
    this.#part("matrices").hidden = arch !== "mixed-attention";
    this.root.querySelector(".matrices .hint").textContent = matrices
      ? "Each row is a token, and shows the weight that it gives to every token."
      : `These are shown for texts of up to ${window} tokens.`;
    this.#part("pictures").replaceChildren(...(matrices ? matrixPictures(matrices, tokens) : []));
  }
}
