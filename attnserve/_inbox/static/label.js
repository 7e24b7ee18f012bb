// One text at a time. The server has written an answer by the time that it sends the next text.

import { className, element, isNamed, notice, search } from "../explorer/elements.js";

const KEYS = 9;
const MAX_FOUND = 60;
const WHY = {
  random: "Drawn at random, to measure accuracy on.",
  varied: "Typical of a kind of text that has no label yet.",
  unsure: "The model is unsure of this one.",
  new: "Unfamiliar to your model. It may be of a new class.",
};

const $ = (id) => document.getElementById(id);
const whole = (share) => `${Math.round(100 * share)}%`;

let state;
let picked = new Set(); // with several labels a text
let busy = false;
let finished = false;

async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const reply = await fetch(path + location.search, options).catch(() => {
    throw new Error("attnserve label has stopped. Every earlier answer is saved, and the same command goes on.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

/** A key that is pressed during a call is dropped, since it would label a text that nobody has read. */
async function send(path, body) {
  if (busy || finished) return;
  busy = true;
  try {
    show(await call(path, body));
    notice($("problem"), "");
  } catch (error) {
    notice($("problem"), error.message);
    await call("state").then(show, () => {});
  }
  busy = false;
}

const answer = (labels) => state?.current && send("answer", { row: state.current.row, labels });
const undo = () => send("undo", {});
const confirm = () => picked.size && answer([...picked]);

function show(next) {
  const isNew = next.current?.row !== state?.current?.row;
  state = next;
  showProgress(state);
  $("work").hidden = !state.current;
  $("end").hidden = Boolean(state.current);
  $("end").firstElementChild.textContent = "No text is left to label.";
  $("undo").disabled = $("undo-last").disabled = !state.can_undo;
  if (!state.current || !isNew) return;

  const { text, left_out, reason, earlier } = state.current;
  const why = earlier.length ? `A model said “${earlier.join(", ")}”, and the other rows disagree. Skip keeps that.` : WHY[reason];
  const reading = state.is_reading && "The inbox is still being read. Then the likeliest classes come first.";
  $("why").textContent = [why, reading, left_out && `Its last ${left_out.toLocaleString("en")} characters are not shown.`].filter(Boolean).join(" ");
  $("question").textContent = state.question;
  $("question").hidden = !state.question;
  $("text").textContent = text;
  $("text").scrollTop = 0;
  $("confirm").hidden = !state.multi_label;
  picked = new Set();
  leaveSearch();
}

function showProgress({ labelled, estimate, command }) {
  $("count").textContent = `${labelled.toLocaleString("en")} labelled`;
  $("command").textContent = command;
  const name = estimate?.by_model ? "Agreement with the model’s labels" : "Estimated accuracy";
  $("estimate").textContent = estimate ? `${name}: ${whole(estimate.accuracy)} (${estimate.interval.map(whole).join(" to ")})` : `${name}: not yet`;
  $("estimate-hint").textContent = estimate
    ? `With its 95% interval, from the ${estimate.rows} texts drawn at random. It is that of a quick model; the trained one is usually better.`
    : "It needs ten texts drawn at random, which about fifty answers bring.";
}

function leaveSearch() {
  $("search").value = "";
  $("search").blur();
  drawClasses();
}

function drawClasses() {
  const query = $("search").value.trim();
  const known = new Set(state.classes.map(({ label }) => label));
  const all = [...state.classes, ...[...picked].filter((label) => !known.has(label)).map((label) => ({ label }))];
  const found = query ? search(all, query).slice(0, MAX_FOUND) : all.filter(({ label }, rank) => rank < KEYS || picked.has(label));
  const buttons = found.map(({ label, description }, rank) => {
    const key = !query && rank < KEYS ? [element("kbd", {}, String(rank + 1))] : [];
    return button(label, ...key, className(label), ...(description ? [element("small", { dir: "auto" }, description)] : []));
  });
  if (query && !all.some(({ label }) => isNamed(label, query))) buttons.push(button(query, `Add the class “${query}”`));
  if (!buttons.length) buttons.push(element("p", { className: "hint" }, "Type a name above to add the first class."));
  $("classes").replaceChildren(...buttons);
  $("confirm").disabled = !picked.size;
}

function button(label, ...content) {
  const pressed = state.multi_label ? { ariaPressed: String(picked.has(label)) } : {};
  return element("button", { ...pressed, onclick: () => choose(label) }, ...content);
}

function choose(label) {
  if (!state.multi_label) return answer([label]);
  if (!picked.delete(label)) picked.add(label);
  leaveSearch();
}

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !state) return;
  const buttons = $("classes").querySelectorAll("button");
  const inSearch = { Enter: () => $("search").value.trim() && buttons[0].click(), Escape: leaveSearch };
  const elsewhere = { 0: () => answer([state.other]), s: () => answer([]), u: undo, "/": () => $("search").focus() };
  for (let key = 1; key <= KEYS; key++) elsewhere[key] = () => buttons[key - 1]?.click();
  if (event.target.tagName !== "BUTTON") elsewhere.Enter = confirm;
  // By its place, since some layouts give the digits only with Shift.
  const key = event.key === "/" ? "/" : (event.code.match(/^Digit(\d)/)?.[1] ?? (event.key.length > 1 ? event.key : event.key.toLowerCase()));
  const action = event.target === $("search") ? inSearch[event.key] : elsewhere[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action();
}

$("search").oninput = drawClasses;
$("other").onclick = () => answer([state.other]);
$("skip").onclick = () => answer([]);
$("undo").onclick = $("undo-last").onclick = undo;
$("confirm").onclick = confirm;
$("finish").onclick = async () => {
  await send("finish", {});
  if ($("problem").textContent) return;
  finished = $("work").hidden = $("undo-last").hidden = $("finish").hidden = true;
  $("end").hidden = false;
  $("end").firstElementChild.textContent = "Everything is saved. You can close this tab.";
};
document.addEventListener("keydown", press);
send("state");
