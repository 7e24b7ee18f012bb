// The box for the text. A browser lays out all of a textarea at once, which for 100,000 Chinese
// characters takes most of a second. So of a long text, the box holds one part at a time.

// In UTF-8, whose size follows the cost of layout better than the count of characters does.
const MAX_BYTES = 30_000;
const PART = 5000; // UTF-16 units

const isLong = (text) => new TextEncoder().encode(text).length > MAX_BYTES;

export class TextBox {
  #box;
  #parts;
  #changed;
  #before = "";
  #after = "";
  #undone = null; // what Ctrl+Z brings back, after an edit that the browser has not recorded

  constructor(box, parts, changed) {
    [this.#box, this.#parts, this.#changed] = [box, parts, changed];
    box.addEventListener("beforeinput", (event) => this.#edit(event));
    box.addEventListener("input", () => (isLong(box.value) ? this.#replace(this.text) : changed()));
    // An input method's edits cannot be cancelled, so the text that it replaces goes beforehand.
    box.addEventListener("compositionstart", () => this.#allPartsSelected && this.#replace(""));
    box.addEventListener("keydown", (event) => this.#undo(event));
    for (const type of ["copy", "cut"]) box.addEventListener(type, (event) => this.#copy(event));
    const [earlier, later] = parts.querySelectorAll("button");
    earlier.addEventListener("click", () => this.#show(this.text, this.#before.length - 1));
    later.addEventListener("click", () => this.#show(this.text, this.text.length - this.#after.length + 2));
  }

  get text() {
    return this.#before + this.#box.value + this.#after;
  }

  set text(text) {
    this.#show(text, text.length);
  }

  /** In place of what the user typed, which Ctrl+Z brings back. */
  overwrite(text) {
    this.#box.focus();
    this.#box.select();
    if (!this.#parts.hidden || !document.execCommand("insertText", false, text)) this.#replace(text);
  }

  get #allPartsSelected() {
    return !this.#parts.hidden && this.#box.selectionEnd - this.#box.selectionStart === this.#box.value.length;
  }

  #show(text, caret) {
    const long = isLong(text);
    // Never between the halves of a character.
    const edge = (place) => Math.min(text.length, place + (text.codePointAt(place - 1) > 0xffff));
    const part = Math.floor(Math.max(0, caret - 1) / PART);
    const [start, end] = long ? [edge(part * PART), edge((part + 1) * PART)] : [0, text.length];
    [this.#before, this.#box.value, this.#after] = [text.slice(0, start), text.slice(start, end), text.slice(end)];
    this.#box.setSelectionRange(caret - start, caret - start);
    this.#parts.hidden = !long;
    const count = Math.ceil(text.length / PART);
    this.#parts.querySelector("span").textContent = `Part ${part + 1} of ${count}. The whole text is classified.`;
    const [earlier, later] = this.#parts.querySelectorAll("button");
    [earlier.disabled, later.disabled] = [!this.#before, !this.#after];
  }

  #replace(text, caret = text.length) {
    this.#undone = this.text;
    this.#show(text, caret);
    this.#changed();
  }

  #edit(event) {
    const { value, selectionStart, selectionEnd } = this.#box;
    const added = (event.data ?? "").replace(/\r\n?/g, "\n");
    const start = value.slice(0, selectionStart) + added;
    this.#undone = null;
    if (!event.cancelable || event.inputType.startsWith("history")) return;
    if (this.#allPartsSelected && value) {
      event.preventDefault();
      this.#replace(added);
    } else if (added && isLong(start + value.slice(selectionEnd))) {
      event.preventDefault();
      this.#replace(this.#before + start + value.slice(selectionEnd) + this.#after, this.#before.length + start.length);
    }
  }

  #undo(event) {
    if (this.#undone === null || event.key.toLowerCase() !== "z" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    this.#replace(this.#undone);
  }

  #copy(event) {
    if (!this.#allPartsSelected) return;
    event.preventDefault();
    event.clipboardData.setData("text/plain", this.text);
    if (event.type === "cut") this.#replace("");
  }
}
