// The parts of a text that the model passed over, and why.

import { element } from "./elements.js";

const LONGEST = 160;

/** Each of the reply's `unread`, with its `reason`. */
export function unreadParts({ unread = [], tokens }) {
  const isRead = ({ start }) => !unread.some((part) => part.start <= start && start < part.end);
  const firstRead = unread.length ? (tokens.find(isRead)?.start ?? 0) : 0;
  return unread.map((part) => ({
    ...part,
    reason:
      part.start < firstRead
        ? "A greeting, a note or a header that says too little, so the message below it was read"
        : "Taken for an earlier, quoted message or its header. What stands above it says enough",
  }));
}

/** `reveal(part)` is called to see one in the text. */
export function showUnread(root, text, parts, reveal) {
  root.hidden = !parts.length;
  const characters = parts.length ? Array.from(text) : [];
  const items = parts.map((part) => {
    const start = characters.slice(part.start, Math.min(part.end, part.start + LONGEST)).join("").trim();
    const words = element("bdi", {}, start + (part.end - part.start > LONGEST ? "…" : ""));
    return element("li", {}, element("small", {}, `${part.reason}.`), element("button", { title: "Show it in the text", onclick: () => reveal(part) }, words));
  });
  root.querySelector("ol").replaceChildren(...items);
}
