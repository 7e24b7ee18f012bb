// One text on the screen, from its first question to its saved answers.

import { element } from "../explorer/elements.js";
import { KEYS, drawChoices, hasOwnKeys } from "./choices.js";
import { isSettling, noteAnswer, settle } from "./pace.js";
import { $, answersInWords, labelsInWords, number, redraw } from "./parts.js";
import { Picks } from "./picks.js";
import { call } from "./server.js";
import { pending, send, showProblem, state } from "./store.js";

const WHY = {
  random: "Drawn at random, to measure accuracy on.",
  varied: "No text like this one has a label yet.",
  unsure: "The model is unsure of this one.",
  new: "Unfamiliar to your model. It may be of a new class.",
  doubted: "The other answers cast doubt on this label. Skip keeps it.",
};

let next = null; // the picks for the text that the server has given this tab
let edit = null; // those for an earlier text, which takes its place for a while
let shown = null;
let afterEdit;

const picks = () => edit ?? next;
const question = () => state.questions[picks().active];
const picksFor = (text, isEarlier) => new Picks(text, () => state.questions, isEarlier);

export const hasText = () => Boolean(picks());
export const hasUnsavedPicks = () => Boolean(next?.isTouched || edit?.isTouched);

/** `done()` is called when it is saved or cancelled. Resolves to whether it could be opened. */
export async function openEarlier(row, done) {
  try {
    [edit, afterEdit] = [picksFor(await call("text", { row }), true), done];
    return true;
  } catch (error) {
    showProblem(error.message);
    return false;
  }
}

export function closeEarlier() {
  edit = null;
}

export function cancelEdit() {
  if (!edit) return;
  closeEarlier();
  afterEdit();
}

export function drawVisit() {
  if (state.current?.row !== next?.text.row) next = state.current && picksFor(state.current);
  if (picks() !== shown && (shown = picks())) showText(shown.text);
  if (!shown) return;
  const { active, labels, text } = shown;
  const { questions } = state;
  const isSimple = questions.length === 1 && question().kind !== "multi";
  $("pad").ariaDisabled = String(Boolean(pending) || isSettling());
  $("confirm").hidden = isSimple && !state.has_proposals;
  $("confirm").disabled = shown.open === active;
  $("confirm").lastChild.textContent = shown.open >= 0 && !isSimple ? "Next" : shown.isTouched || edit ? "Save" : "Confirm";
  $("none").hidden = !questions.some(({ kind }) => kind === "multi");
  $("none").disabled = question().kind !== "multi";
  $("none").ariaPressed = String(shown.current?.length === 0);
  $("other").firstChild.hidden = hasOwnKeys(question()) && question().classes.some(({ label }) => label === "0");
  $("other").lastChild.textContent = question().says_whose ? "Not ours" : "No answer";
  $("other").ariaPressed = String(question().says_whose ? shown.isNotOurs : shown.current === null);
  $("skip").lastChild.textContent = edit ? "Cancel" : "Skip";
  $("questions").hidden = !questions[0].name;
  redraw($("questions"), [active, labels.map((own) => own ?? String(own))], () => questions.map(questionButton));
  const family = shown.family(active);
  const likeliest = [...new Set([...(text.proposals[active]?.labels ?? []), ...text.likeliest[active]])].filter((label) => !family || family.includes(label));
  const offered = { question: question(), picked: shown.current ?? [], likeliest, family, offersOther: question().says_whose };
  drawChoices(offered, choose);
}

function showText({ text, left_out, reason, proposals, answers, is_skipped, is_elsewhere, by_model }) {
  const reading = state.is_reading && !state.has_proposals && "The inbox is still being read.";
  const usual = is_skipped ? ["This one was skipped before."] : [WHY[reason], reading];
  const cut = left_out && `Its last ${number(left_out)} characters are not shown.`;
  $("why").textContent = [...(edit ? ["You are changing an earlier answer."] : usual), cut].filter(Boolean).join(" ");
  $("withdraw").hidden = !edit || is_skipped || (is_elsewhere && !by_model) || !answers.some(Boolean);
  $("text").textContent = text;
  $("text").scrollTop = 0;
  $("proposal").hidden = !state.has_proposals;
  $("proposal").replaceChildren(...proposalsInWords(proposals));
  // Many classes are put in a new order, with the likeliest at the top.
  if (!$("work").hidden && question().classes.length > KEYS) scrollTo({ top: 0 });
  leaveSearch();
  settle(drawVisit);
}

function proposalsInWords(proposals) {
  return [...new Set(proposals.filter(Boolean).map(({ llm }) => llm))].flatMap((author) => {
    const own = proposals.map((proposal) => (proposal?.llm === author ? proposal : null));
    const words = answersInWords(state.questions, own.map((proposal) => proposal?.labels));
    const passedOn = own.some((proposal) => proposal?.abstained) ? ", but gave it to a person" : "";
    return [author === null ? "Your model said " : `The LLM ${author} said `, element("b", {}, ...words), `${passedOn}. `];
  });
}

function questionButton(own, index) {
  const labels = shown.labels[index];
  return element(
    "button",
    { value: String(index), ariaPressed: String(index === shown.active), onclick: () => turnTo(index) },
    element("small", {}, element("bdi", {}, own.name)),
    element("b", {}, ...(labels === undefined ? ["…"] : labelsInWords(own, labels))),
  );
}

export function leaveSearch() {
  $("search").value = "";
  $("search").blur();
}

function turnTo(index) {
  if (!state.questions[index]) return;
  picks().active = index;
  leaveSearch();
  drawVisit();
}

export const turnBy = (step) => turnTo(picks().active + step);

const whenReady = (action) => (...given) => {
  if (!pending && !isSettling()) action(...given);
};

const choose = whenReady((label) => {
  if (question().kind !== "multi" || label === question().other.label) return pick([label]);
  picks().toggle(label);
  turnTo(picks().active);
});

function pick(labels) {
  picks().set(labels);
  if (picks().isNotOurs && !picks().active) save(picks().answers);
  else if (picks().active + 1 < state.questions.length) turnBy(1);
  else goOn();
}

function goOn() {
  if (picks().open >= 0) turnTo(picks().open);
  else save(picks().answers);
}

async function save(answers) {
  const own = picks();
  noteAnswer();
  const isSaved = await send("answer", { row: own.text.row, answers, seen: { ...own.text.answers } });
  if (!isSaved) {
    // Someone else may have answered it. This tab has now been told, and may overrule them.
    own.text.answers = await call("text", { row: own.text.row }).then((text) => text.answers, () => own.text.answers);
  } else if (own === edit) {
    cancelEdit();
  } else if (own === next) {
    next = null; // it was saved, and is this tab's next text once more
    drawVisit();
  }
}

$("search").oninput = drawVisit;
$("confirm").onclick = whenReady(goOn);
$("none").onclick = whenReady(() => pick([]));
$("other").onclick = whenReady(() => pick(question().says_whose ? [question().other.label] : null));
$("skip").onclick = () => (edit ? cancelEdit() : whenReady(save)({}));
$("withdraw").onclick = whenReady(() => save({ ...state.questions.map(() => null) }));
