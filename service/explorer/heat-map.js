// The text with its tokens coloured. It is one tab stop; the arrow keys move inside it.
//
// A browser takes seconds to lay out 50,000 spans. So a long text is cut into blocks, which are
// laid out and given their spans only when they come into view.

import { isAnEdit, moved } from "./edits.js";
import { element, hideTooltip, largest, showTooltip, signed, significant, tint } from "./elements.js";

const BLOCK_TOKENS = 200;
const FRAMES_TO_SETTLE = 3;
const SENTENCE_END = /^[.!?。！？]$/;

export class HeatMap {
  #root;
  #observer;
  #characters = [];
  #tokens = [];
  #unread = [];
  #blocks = [];
  #spans = new Map(); // of the tokens that have one, by index
  #marked = [];
  #current = 0;
  #slice;
  #share;

  constructor(root) {
    this.#root = root;
    const index = (event) => Number(event.target.dataset.index);
    root.addEventListener("pointerover", (event) => this.#describe(index(event)));
    root.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && hideTooltip());
    root.addEventListener("click", (event) => this.#moveTo(index(event)));
    root.addEventListener("focus", () => root.matches(":focus-visible") && this.#moveTo(this.#current));
    root.addEventListener("blur", () => this.#leave());
    root.addEventListener("keydown", (event) => this.#press(event));
    this.#observer = new IntersectionObserver(
      (entries) => {
        const near = new Set(entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target));
        for (const block of this.#blocks) if (near.has(block.node)) this.#colour(block);
      },
      { root, rootMargin: "200px" },
    );
  }

  /** If the text is the same or was only edited, what was in view stays there. */
  show(text, tokens, unread, mode) {
    // Offsets count code points, but a JavaScript string is indexed in UTF-16 units.
    const characters = Array.from(text);
    const [before, place] = [this.#characters, this.#place()];
    const scale = largest(tokens.map((token) => token[mode]));
    this.#slice = (start, end) => characters.slice(start, end).join("");
    this.#share = (token) => token[mode] / scale;
    [this.#characters, this.#tokens, this.#unread] = [characters, tokens, unread];
    [this.#spans, this.#current] = [new Map(), 0];
    this.#blocks = blocksOf(tokens, characters);
    this.#observer.disconnect();
    if (this.#blocks.length === 1) {
      this.#blocks[0].node = this.#root;
    } else {
      for (const block of this.#blocks) {
        block.node = element("div", {}, this.#slice(block.start, block.end));
        this.#observer.observe(block.node);
      }
      this.#root.replaceChildren(...this.#blocks.map((block) => block.node));
    }
    this.#colour(this.#blocks[0]);
    if (place && isAnEdit(before, characters)) this.#goTo(moved(place.offset, before, characters), place.top);
    else this.#root.scrollTop = 0;
    hideTooltip();
  }

  /** The first token in view, unless nothing is scrolled: its offset, and its distance from the top. */
  #place() {
    if (!this.#root.scrollTop) return null;
    const edge = this.#root.getBoundingClientRect().top;
    const block = this.#blocks.find(({ node }) => node.getBoundingClientRect().bottom > edge);
    if (!block) return null;
    let index = block.first;
    this.#layOut(index);
    const top = () => this.#spans.get(index).getBoundingClientRect().top - edge;
    while (index + 1 < block.next && top() < 0) index++;
    return { offset: this.#tokens[index].start, top: top() };
  }

  #goTo(offset, top) {
    const span = this.#layOut(Math.max(0, this.#tokens.findLastIndex((token) => token.start <= offset)));
    // Again in the next frames, in which a browser may give the blocks above it their real heights.
    const scroll = (frames) => {
      if (!span.isConnected) return;
      this.#root.scrollTop += span.getBoundingClientRect().top - this.#root.getBoundingClientRect().top - top;
      if (frames) requestAnimationFrame(() => scroll(frames - 1));
    };
    scroll(FRAMES_TO_SETTLE);
  }

  /** Returns a token's span, which can then be measured and scrolled to. */
  #layOut(index) {
    const at = this.#blocks.findLastIndex(({ first }) => first <= index);
    for (const block of this.#blocks.slice(Math.max(0, at - 1), at + 2)) {
      this.#colour(block);
      block.node.classList.add("laid-out");
    }
    return this.#spans.get(index);
  }

  #unreadPart({ start }) {
    return this.#unread.find((part) => part.start <= start && start < part.end);
  }

  /** Scroll to the tokens between these offsets, and outline them. */
  reveal({ start, end }) {
    const first = this.#tokens.findIndex((token) => token.start >= start);
    const last = this.#tokens.findLastIndex((token) => token.end <= end);
    if (0 <= first && first <= last) this.#mark(first, Math.min(last, first + BLOCK_TOKENS), "center");
  }

  #colour(block) {
    if (this.#spans.has(block.first)) return;
    const content = new DocumentFragment();
    let end = block.start;
    for (let index = block.first; index < block.next; index++) {
      const token = this.#tokens[index];
      const span = tint(element("span", {}, this.#slice(token.start, token.end)), this.#share(token));
      if (this.#unreadPart(token)) span.className = "passed-over";
      span.dataset.index = index;
      this.#spans.set(index, span);
      content.append(this.#slice(end, token.start), span);
      end = token.end;
    }
    content.append(this.#slice(end, block.end));
    block.node.replaceChildren(content);
  }

  #press(event) {
    const forward = this.#root.matches(":dir(rtl)") ? -1 : 1;
    const places = {
      ArrowRight: this.#current + forward,
      ArrowLeft: this.#current - forward,
      Home: 0,
      End: this.#tokens.length - 1,
    };
    if (event.key === "Escape") this.#leave();
    if (!(event.key in places)) return;
    event.preventDefault();
    this.#moveTo(places[event.key]);
  }

  #moveTo(index) {
    if (!this.#tokens[index]) return;
    this.#mark(index, index, "nearest");
    this.#describe(index);
  }

  #mark(first, last, where) {
    this.#leave();
    this.#current = first;
    for (const index of [first, last]) this.#layOut(index);
    this.#marked = Array.from({ length: last - first + 1 }, (_, n) => this.#spans.get(first + n));
    for (const span of this.#marked) span.classList.add("current");
    this.#marked[0].scrollIntoView({ block: where });
  }

  #leave() {
    for (const span of this.#marked.splice(0)) span.classList.remove("current");
    hideTooltip();
  }

  #describe(index) {
    const token = this.#tokens[index];
    if (!token) return hideTooltip();
    const part = this.#unreadPart(token);
    const values = part ? `Not read. ${part.reason}.` : `contribution ${signed(token.contribution)} · attention ${significant(100 * token.attention)}%`;
    showTooltip(`${token.text.slice(0, 60)}\n${values}`, this.#spans.get(index).getBoundingClientRect());
  }
}

/** Each block starts a line, so it ends with a line or a sentence if one ends soon enough. */
function blocksOf(tokens, characters) {
  const blocks = [{ first: 0, start: 0 }];
  for (const [index, { start }] of tokens.entries()) {
    const size = index - blocks.at(-1).first;
    if (size < BLOCK_TOKENS) continue;
    if (size === 2 * BLOCK_TOKENS || characters[start - 1] === "\n" || SENTENCE_END.test(tokens[index - 1].text)) {
      blocks.push({ first: index, start });
    }
  }
  return blocks.map((block, n) => ({
    ...block,
    next: blocks[n + 1]?.first ?? tokens.length,
    end: blocks[n + 1]?.start ?? characters.length,
  }));
}
