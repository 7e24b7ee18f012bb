// Mixed attention's matrices, one at a time and all on one scale, with the tokens on both axes.

import { element, hideTooltip, largest, showTooltip, signed } from "./elements.js";

export class Matrices {
  #root;
  #canvas;
  #choice;
  #matrices;
  #tokens;
  #scale;

  constructor(root) {
    this.#root = root;
    [this.#canvas, this.#choice] = ["canvas", "select"].map((tag) => root.querySelector(tag));
    this.#choice.addEventListener("change", () => this.#draw());
    for (const type of ["pointermove", "click"]) this.#canvas.addEventListener(type, (event) => this.#describe(event));
    this.#canvas.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && hideTooltip());
  }

  show({ arch, window }, { matrices, tokens }) {
    [this.#matrices, this.#tokens] = [matrices, tokens];
    this.#root.hidden = arch !== "mixed-attention";
    this.#root.querySelector("figure").hidden = !matrices;
    this.#root.querySelector(".hint").textContent = matrices
      ? "The weight that each row’s token gives to each column’s. Tap or point for a value."
      : `These are shown for texts of up to ${window} tokens.`;
    if (!matrices) return;
    this.#scale = largest(Object.values(matrices).flat(2));
    this.#root.style.setProperty("--tokens", tokens.length);
    this.#root.querySelector(".least").textContent = signed(-this.#scale);
    this.#root.querySelector(".most").textContent = signed(this.#scale);
    for (const axis of this.#root.querySelectorAll(".axis")) {
      axis.replaceChildren(...tokens.map((token) => element("bdi", {}, token.text.slice(0, 30))));
    }
    this.#draw();
  }

  #weight(row, column) {
    return this.#matrices[this.#choice.value][row][column];
  }

  #draw() {
    const size = (this.#canvas.width = this.#canvas.height = this.#tokens.length);
    const context = this.#canvas.getContext("2d");
    const style = getComputedStyle(document.documentElement);
    const [positive, negative] = ["--for", "--against"].map((name) => style.getPropertyValue(name));
    for (let row = 0; row < size; row++) {
      for (let column = 0; column < size; column++) {
        const weight = this.#weight(row, column);
        context.fillStyle = `rgb(${weight < 0 ? negative : positive} / ${Math.abs(weight) / this.#scale})`;
        context.fillRect(column, row, 1, 1);
      }
    }
  }

  #describe(event) {
    const size = this.#tokens.length;
    const cell = (offset) => Math.max(0, Math.min(size - 1, Math.floor((offset / this.#canvas.clientWidth) * size)));
    const [row, column] = [cell(event.offsetY), cell(event.offsetX)];
    const place = { left: event.clientX, top: event.clientY - 8, bottom: event.clientY + 16 };
    showTooltip(`${this.#tokens[row].text} → ${this.#tokens[column].text}\n${signed(this.#weight(row, column))}`, place);
  }
}
