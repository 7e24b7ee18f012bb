// Which classes a person may mean by what they type.

import { isNamed, search } from "../explorer/elements.js";

const SHORTEST_WITH_A_SLIP = 4;

const bare = (name) => name.normalize("NFKD").toLowerCase().replace(/[\p{M}\p{P}\s]/gu, "");

/** How many letters must be added, dropped, replaced or swapped with their neighbour. */
function distance(a, b) {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= a.length; i++) {
    rows[i] = [i];
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? rows[i - 2][j - 2] + 1 : Infinity;
      rows[i][j] = Math.min(rows[i - 1][j] + 1, rows[i][j - 1] + 1, rows[i - 1][j - 1] + (a[i - 1] !== b[j - 1]), swapped);
    }
  }
  return rows[a.length][b.length];
}

/** The classes of which this may be a misspelling, the nearest first. Another number is none. */
export function nearNames(classes, typed) {
  const query = bare(typed);
  const allowed = query.length < SHORTEST_WITH_A_SLIP ? 0 : query.length < 7 ? 1 : 2;
  const digits = (name) => name.replace(/\D/g, "");
  return classes
    .filter(({ label }) => query && digits(label) === digits(query))
    .map((entry) => ({ entry, slips: distance(query, bare(entry.label)) }))
    .filter(({ slips }) => slips <= allowed)
    .sort((a, b) => a.slips - b.slips)
    .map(({ entry }) => entry);
}

/** The best first: by the name, its start, any part of it, a near name, and the description. */
export function matches(classes, query) {
  const byName = search(classes, query);
  const described = (entry) => search([{ label: `${entry.label} ${entry.description}` }], query).length;
  return [
    ...new Set([
      ...byName.filter(({ label }) => isNamed(label, query)),
      ...byName.filter(({ label }) => bare(label).startsWith(bare(query))),
      ...byName,
      ...nearNames(classes, query),
      ...classes.filter(described),
    ]),
  ];
}
