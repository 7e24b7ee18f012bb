// What has been picked for one text, until it is saved.

/** For each question: a list of labels, null for no answer, or undefined while it is open. */
export class Picks {
  isTouched = false;
  #questions;

  /** `questions()` gives them as they are now. */
  constructor(text, questions, isEarlier) {
    [this.text, this.#questions] = [text, questions];
    const isDone = isEarlier && text.answers.some(Boolean);
    this.labels = text.answers.map((labels, index) => labels ?? (isDone ? null : text.proposals[index]?.labels));
    for (const [index, { parent }] of questions().entries()) {
      // A model that gives no answer under its parent's means that there is none.
      if (parent !== null && text.proposals[parent] && !this.labels[index]) this.labels[index] = null;
    }
    this.#reopenMisfits((index) => !text.answers[index]);
    this.active = isDone || !text.answers.some(Boolean) ? 0 : Math.max(0, text.answers.indexOf(null));
  }

  get current() {
    return this.labels[this.active];
  }

  get isNotOurs() {
    return this.labels[0]?.[0] === this.#questions()[0].other.label;
  }

  /** The first question that has no pick, or -1. */
  get open() {
    return this.isNotOurs ? -1 : this.labels.indexOf(undefined);
  }

  /** The classes that have been seen under the answer to this question's parent, if it has one. */
  family(index) {
    const { parent, children } = this.#questions()[index];
    const above = this.labels[parent]?.[0];
    return above === undefined ? null : (new Map(children).get(above) ?? []);
  }

  set(labels) {
    const isNew = String(labels) !== String(this.current);
    this.labels[this.active] = labels;
    this.isTouched = true;
    if (isNew) this.#reopenMisfits((index) => this.#questions()[index].parent === this.active, true);
  }

  toggle(label) {
    const kept = (this.current ?? []).filter((name) => name !== label && name !== this.#questions()[this.active].other.label);
    const labels = this.current?.includes(label) ? kept : [...kept, label];
    this.set(labels.length ? labels : undefined);
  }

  #reopenMisfits(isConcerned, evenWithNoAnswer = false) {
    for (const [index, labels] of this.labels.entries()) {
      const family = isConcerned(index) && this.family(index);
      if (family && (labels ? !family.includes(labels[0]) : evenWithNoAnswer)) this.labels[index] = undefined;
    }
  }

  /** As the server takes them. A text that is not ours has no other answers. */
  get answers() {
    const given = this.labels.map((labels, index) => (index && this.isNotOurs ? null : labels));
    return { ...given.map((labels) => (labels === null && this.text.is_elsewhere ? undefined : labels)) };
  }
}
