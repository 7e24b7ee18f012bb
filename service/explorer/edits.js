// How a text has been edited.

/** Lengths, in code points, of what the two have in common at their starts and at their ends. */
function common(before, after) {
  const most = Math.min(before.length, after.length);
  let [start, end] = [0, 0];
  while (start < most && before[start] === after[start]) start++;
  while (start + end < most && before.at(-1 - end) === after.at(-1 - end)) end++;
  return { start, end };
}

/** Whether most of the earlier text is still there. Otherwise this is another text. */
export function isAnEdit(before, after) {
  const { start, end } = common(before, after);
  return before.length > 0 && 2 * (start + end) >= before.length;
}

/** Where an offset into the earlier text lies now. Both are arrays of characters. */
export function moved(offset, before, after) {
  const { start } = common(before, after);
  return offset < start ? offset : Math.max(start, offset + after.length - before.length);
}
