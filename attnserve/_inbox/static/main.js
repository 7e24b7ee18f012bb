// Which part of the page is shown, and how a tab finishes.

import { drawAnswers, onChange, showOnly } from "./answers.js";
import { drawClasses } from "./classes.js";
import "./keys.js";
import { $, counted } from "./parts.js";
import { drawProgress } from "./progress.js";
import { finish, keepUp, pending, resume, send, showProblem, state, subscribe } from "./store.js";
import { closeEarlier, drawVisit, hasText, hasUnsavedPicks, openEarlier } from "./visit.js";

const menu = document.querySelector("nav");
let view = "label"; // or "answers", "classes" or "finished"

function draw() {
  drawVisit();
  drawProgress();
  const isFinished = view === "finished";
  $("work").hidden = view !== "label" || !hasText();
  $("end").hidden = view !== "label" || hasText();
  for (const name of ["answers", "classes", "finished"]) $(name).hidden = view !== name;
  $("progress").hidden = view !== "label" && !isFinished;
  $("last-bar").hidden = !state.last || isFinished;
  menu.hidden = $("finish").hidden = isFinished;
  for (const button of menu.children) button.ariaCurrent = button.value === view ? "page" : null;
  if (view === "answers") drawAnswers();
  if (view === "classes") drawClasses(listClass);
}

function show(name, top = 0) {
  view = name;
  if (state) draw();
  scrollTo({ top });
}

function goTo(name) {
  closeEarlier();
  show(name);
}

function listClass(question, label) {
  showOnly(question, label);
  show("answers");
}

async function changeAnswer(row) {
  const [from, top] = [view, scrollY];
  if (await openEarlier(row, () => show(from, top))) show("label");
}

async function undo() {
  const row = state.last?.row;
  if (!(await send("undo"))) return;
  if (row === state.current?.row) goTo("label");
}

function mayDiscardPicks() {
  const dialog = $("unsaved-dialog");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "discard")));
}

async function finishHere() {
  $("finish").disabled = true;
  const isSaved = await (pending ?? true);
  await new Promise((resolve) => setTimeout(resolve)); // for the visit to hear of it too
  if (isSaved && (!hasUnsavedPicks() || (await mayDiscardPicks()))) await end(false);
  else show("label");
  $("finish").disabled = false;
}

async function end(forAll) {
  try {
    const { output, other_tabs, has_stopped } = await finish(forAll);
    const [title, about, tools] = $("finished").children;
    title.textContent = `Everything is saved in ${output}.`;
    about.textContent = has_stopped ? "attnserve label has ended. You can close this tab." : `attnserve label goes on for ${counted(other_tabs, "other tab")}. You can close this one.`;
    tools.hidden = has_stopped;
    goTo("finished");
  } catch (error) {
    showProblem(`It could not finish. ${error.message}`);
  }
}

for (const button of menu.children) button.onclick = () => goTo(button.value);
for (const button of document.querySelectorAll(".see-skipped")) button.onclick = async () => (await send("skipped")) && goTo("label");
$("change-last").onclick = () => changeAnswer(state.last.row);
$("undo").onclick = undo;
$("finish").onclick = finishHere;
$("stop-all").onclick = () => end(true);
$("resume").onclick = () => resume().then(() => goTo("label"));
onChange(changeAnswer);
subscribe(draw);
keepUp();
