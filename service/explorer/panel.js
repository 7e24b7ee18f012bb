// Asks one model about the text, and says what it is waiting for.

import { Answer } from "./answer.js";
import { call } from "./api.js";
import { isAnEdit } from "./edits.js";
import { notice } from "./elements.js";

const MAX_SCORES = 10_000;
const SIMILAR = 3;
// From here on, the last answer would pass for this text's.
const STALE_AFTER_MS = 1000;
const PASSING_FAULTS = ["unreachable", "unauthorized", "unknown_model", "not_ready", "queue_full", "internal_error", "deadline_passed"];

export class Panel {
  root = document.querySelector("#panel").content.firstElementChild.cloneNode(true);
  answer = new Answer(this.root.querySelector(".answer"), (label) => this.#choose(label), (name) => this.#turnTo(name));
  #asking = new AbortController();
  #chosen = null; // the class that the user has asked about, which stays while the text is edited
  #question = null; // the one that the user has asked about, which stays from text to text
  #contrast = {};
  #fault = null;
  #model;
  #text = "";
  #answered = null; // the model and the text whose answer is shown
  #events;

  /** `events` has `changed()`, for when the request has, and `unauthorized()`. */
  constructor(events) {
    this.#events = events;
    this.root.hidden = true;
  }

  /** The body of the equivalent POST /classify. */
  get request() {
    const further = { ...(this.#question && { question: this.#question }), ...(this.#model.examples && { similar: SIMILAR }) };
    return { model: this.#model.name, text: this.#text, ...further, ...this.#contrast };
  }

  get #asked() {
    return this.#model?.questions.find(({ name }) => name === this.#question) ?? this.#model?.questions[0];
  }

  /** With no model or no text, the panel goes away. A fault that may have passed is tried again. */
  ask(model, text) {
    const sameModel = model?.name === this.#model?.name && model?.version === this.#model?.version && model?.examples === this.#model?.examples;
    if (sameModel && text === this.#text && !PASSING_FAULTS.includes(this.#fault)) return;
    const isAnother = !isAnEdit(this.#text, text);
    if (!sameModel || isAnother) this.answer.classes.reset();
    if (isAnother) this.#chosen = null;
    [this.#model, this.#text] = [model, text];
    if (this.#asked?.name !== this.#question) this.#question = null;
    if (!this.#asked?.labels.includes(this.#chosen)) this.#chosen = null;
    this.#refresh();
  }

  #turnTo(question) {
    [this.#question, this.#chosen] = [question, null];
    this.answer.classes.reset();
    this.#refresh();
  }

  async #choose(label) {
    const isTheAnswer = this.#asked.kind !== "multi" && this.root.querySelector(".given")?.value === label;
    this.#chosen = label === this.#chosen || isTheAnswer ? null : label;
    await this.#refresh();
    this.answer.reveal();
  }

  async #refresh() {
    // Whatever is still on its way is out of date now, and must not be shown.
    this.#asking.abort();
    const { signal } = (this.#asking = new AbortController());
    this.#fault = null;
    this.#contrast = this.#chosen === null ? {} : { [this.#asked.kind === "multi" ? "target" : "versus"]: this.#chosen };
    this.root.hidden = !this.#model || !this.#text.trim();
    this.#events.changed();
    if (this.root.hidden) return this.#say(null, null);
    const { name, architecture, device } = this.#model;
    this.root.querySelector(".model").textContent = `${name} · ${architecture.arch} · ${device}`;
    this.root.ariaBusy = "true";
    // After a mere edit the last answer stays, dimmed, so that its reader keeps their place.
    const mayStay = this.#answered?.name === name && isAnEdit(this.#answered.text, this.#text);
    const waiting = setTimeout(() => signal.aborted || this.#say(`Waiting for ${name} to answer…`, null, !mayStay), STALE_AFTER_MS);
    try {
      const reply = await this.#explain(signal);
      if (signal.aborted) return;
      this.#say(null, null, false);
      this.#answered = { name, text: this.#text };
      this.answer.show(this.#model, this.#text, reply, this.#chosen);
      this.#events.changed();
    } catch (error) {
      if (signal.aborted) return;
      this.#fault = error.code;
      if (error.code === "unauthorized") this.#events.unauthorized();
      this.#say(null, error.message);
    } finally {
      clearTimeout(waiting);
      if (!signal.aborted) this.root.ariaBusy = "false";
    }
  }

  async #explain(signal) {
    const explain = (more) => call("explain", { ...this.request, top_k: MAX_SCORES, record: false, ...more }, signal);
    let reply = await explain();
    if (reply.versus === reply.label && !signal.aborted) {
      this.#contrast = {}; // the class that was asked about has become the answer
      reply = await explain();
    }
    const { arch, window } = this.#model.architecture;
    if (arch !== "mixed-attention" || reply.tokens.length > window) return reply;
    return explain({ matrices: true });
  }

  #say(status, problem, inPlaceOfTheAnswer = true) {
    notice(this.root.querySelector(".waiting"), status);
    notice(this.root.querySelector(".error"), problem);
    if (inPlaceOfTheAnswer) this.answer.hide();
  }
}
