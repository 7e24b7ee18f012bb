// Small DOM helpers. Strings are always appended as text, never parsed as HTML.

const tooltip = document.querySelector("#tooltip");

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Blue for a positive share of the scale, and orange for a negative one. */
export function tint(node, share) {
  node.className = share < 0 ? "against" : "for";
  node.style.setProperty("--strength", (Math.abs(share) ** 0.75).toFixed(3));
  return node;
}

export function largest(values) {
  return values.reduce((most, value) => Math.max(most, Math.abs(value)), 1e-9);
}

// In a long text, every value is tiny.
const DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, useGrouping: false });

export const significant = (value) => DIGITS.format(value).replace("-", "−");
export const signed = (value) => (value < 0 ? "" : "+") + significant(value);
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** A class's name, which may break after its underscores. */
export function className(label) {
  return element("bdi", {}, ...label.split(/(?<=[_./])/).flatMap((part) => [part, element("wbr")]));
}

export const classNames = (labels) => labels.flatMap((label) => [", ", className(label)]).slice(1);

const words = (name) => name.toLowerCase().split(/[\s_./-]+/).filter(Boolean).join(" ");

export const isNamed = (label, query) => words(label) === words(query);

/** Those of the entries whose `label` has every word of the query, with an exact match first. */
export function search(entries, query) {
  const found = entries.filter(({ label }) => words(query).split(" ").every((word) => words(label).includes(word)));
  return found.sort((a, b) => isNamed(b.label, query) - isNamed(a.label, query));
}

export function notice(node, message) {
  if (node.textContent !== (message || "")) node.textContent = message || ""; // or it is read aloud again
  node.hidden = !message;
}

export function showTooltip(text, { left, top, bottom }) {
  notice(tooltip, text);
  const above = top - tooltip.offsetHeight - 8;
  tooltip.style.left = `${Math.max(8, Math.min(left, innerWidth - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${above > 0 ? above : bottom + 8}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}
