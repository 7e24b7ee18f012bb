// The list of all answers, to search, filter and change.

import { element } from "../explorer/elements.js";
import { $, answersInWords, counted, number, redraw } from "./parts.js";
import { call } from "./server.js";
import { state } from "./store.js";

const PAGE = 50;

let count = PAGE;
let asked = 0;
let openRow;

/** `open(row)` is called for a text whose answer is to be changed. */
export function onChange(open) {
  openRow = open;
}

const filterFor = (question, label) => JSON.stringify({ question, label });

export function showOnly(question, label) {
  drawFilter();
  [$("find").value, $("filter").value, count] = ["", filterFor(question, label), PAGE];
}

function drawFilter() {
  const { questions, skipped } = state;
  const chosen = $("filter").value;
  redraw($("filter"), [questions.map(({ classes, other }) => [classes, other]), skipped], () => [
    new Option("All answers", "{}"),
    new Option(`Skipped (${number(skipped)})`, JSON.stringify({ skipped: true })),
    ...questions.map(({ name, classes, other, says_whose }, index) =>
      element(
        "optgroup",
        { label: name ?? "Classes" },
        ...classes.map(({ label, count }) => new Option(`${label} (${number(count)})`, filterFor(index, label))),
        ...(!says_whose && !other.count ? [] : [new Option(`Not ours (${number(other.count)})`, filterFor(index, other.label))]),
      ),
    ),
  ]);
  $("filter").value = [...$("filter").options].some(({ value }) => value === chosen) ? chosen : "{}";
}

export async function drawAnswers() {
  if (document.activeElement !== $("filter")) drawFilter(); // which would close under the hand
  const own = ++asked;
  const wanted = { search: $("find").value, ...JSON.parse($("filter").value), count };
  const found = await call("answers", wanted).catch(() => null); // the next poll says why
  if (!found || own !== asked) return;
  $("found").textContent = found.total ? `${counted(found.total, "text")}, the newest first.` : "There is no such answer.";
  $("more").hidden = found.rows.length === found.total;
  redraw($("listed"), found.rows, () => found.rows.map(item));
}

function item({ row, text, left_out, answers, by_model, is_elsewhere }) {
  const notes = [by_model && `by the LLM ${by_model}`, is_elsewhere && "from a --labelled file"].filter(Boolean);
  return element(
    "li",
    {},
    element(
      "div",
      {},
      element("p", {}, text + (left_out ? "…" : "")),
      element("p", {}, element("b", {}, ...answersInWords(state.questions, answers)), " ", element("span", { className: "hint" }, notes.join(", "))),
    ),
    element("button", { value: String(row), onclick: () => openRow(row) }, "Change"),
  );
}

$("find").oninput = $("filter").onchange = () => {
  count = PAGE;
  drawAnswers();
};
$("more").onclick = () => {
  count += 4 * PAGE;
  drawAnswers();
};
