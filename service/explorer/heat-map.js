// The text with its tokens coloured. It is one tab stop; the arrow keys move inside it.

import { element, hideTooltip, largest, percent, showTooltip, signed, tint } from "./elements.js";

export class HeatMap {
  #root;
  #tokens = [];
  #spans = [];
  #current = 0;

  constructor(root) {
    this.#root = root;
    root.addEventListener("pointerover", (event) => this.#describe(this.#spans.indexOf(event.target)));
    root.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && hideTooltip());
    root.addEventListener("pointerdown", (event) => this.#moveTo(this.#spans.indexOf(event.target)));
    root.addEventListener("focus", () => root.matches(":focus-visible") && this.#moveTo(this.#current));
    root.addEventListener("blur", () => this.#leave());
    root.addEventListener("keydown", (event) => this.#press(event));
  }

  show(text, tokens, mode) {
    // Offsets count code points, but a JavaScript string is indexed in UTF-16 units.
    const characters = Array.from(text);
    const scale = largest(tokens.map((token) => token[mode]));
    const content = new DocumentFragment();
    let end = 0;
    this.#spans = tokens.map((token) => {
      const own = characters.slice(token.start, token.end).join("");
      const span = tint(element("span", {}, own), token[mode] / scale);
      content.append(characters.slice(end, token.start).join(""), span);
      end = token.end;
      return span;
    });
    content.append(characters.slice(end).join(""));
    this.#root.replaceChildren(content);
    this.#tokens = tokens;
    this.#current = 0;
    hideTooltip();
  }

  #press(event) {
    const forward = this.#root.matches(":dir(rtl)") ? -1 : 1;
    const places = {
      ArrowRight: this.#current + forward,
      ArrowLeft: this.#current - forward,
      Home: 0,
      End: this.#spans.length - 1,
    };
    if (event.key === "Escape") this.#leave();
    if (!(event.key in places)) return;
    event.preventDefault();
    this.#moveTo(places[event.key]);
  }

  #moveTo(index) {
    if (!this.#spans[index]) return;
    this.#leave();
    this.#current = index;
    this.#spans[index].classList.add("current");
    this.#spans[index].scrollIntoView({ block: "nearest" });
    this.#describe(index);
  }

  #leave() {
    this.#spans[this.#current]?.classList.remove("current");
    hideTooltip();
  }

  #describe(index) {
    const token = this.#tokens[index];
    if (!token) return hideTooltip();
    const values = `contribution ${signed(token.contribution)} · attention ${percent(token.attention)}`;
    showTooltip(`${token.text.slice(0, 60)}\n${values}`, this.#spans[index].getBoundingClientRect());
  }
}
