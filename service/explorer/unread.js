// The parts of a text that the model passed over, and why.

import { element } from "./elements.js";

const LONGEST = 160;
const MOST_LISTED = 8;

/** Each of the reply's `unread`, with its `reason`. */
export function unreadParts(text, { unread = [], tokens }) {
  const characters = unread.length ? Array.from(text) : [];
  const isRead = ({ start }) => !unread.some((part) => part.start <= start && start < part.end);
  const firstRead = unread.length ? (tokens.find(isRead)?.start ?? 0) : 0;
  return unread.map(({ start, end }) => {
    const words = characters.slice(start, Math.min(end, start + LONGEST)).join("").trim() + (end - start > LONGEST ? "…" : "");
    if (!/[\p{L}\p{N}…]/u.test(words)) return { start, end, reason: "Only a mark of quoting" };
    const reason =
      start < firstRead
        ? "A greeting, a note or a header that says too little, so the message below it was read"
        : "Taken for an earlier, quoted message or its header. What stands above it says enough";
    return { start, end, words, reason };
  });
}

/** `reveal(part)` is called to see one in the text. */
export function showUnread(root, parts, reveal) {
  const listed = parts.filter(({ words }) => words);
  const items = listed.slice(0, MOST_LISTED).map((part) => {
    const button = element("button", { title: "Show it in the text", onclick: () => reveal(part) }, element("bdi", {}, part.words));
    return element("li", {}, element("small", {}, `${part.reason}.`), button);
  });
  if (listed.length > MOST_LISTED) items.push(element("li", { className: "none" }, "The others are struck out in the text."));
  root.hidden = !items.length;
  root.querySelector("ol").replaceChildren(...items);
}
