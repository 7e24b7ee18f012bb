// Wires the controls to the two panels, and keeps up with the server's models.

import { call, hasKey, useKey } from "./api.js";
import { className, element, hideTooltip, notice } from "./elements.js";
import { EXAMPLES } from "./examples.js";
import { keep, recall } from "./kept.js";
import { isExample, useExample } from "./own-texts.js";
import { Panel } from "./panel.js";
import { showCurl } from "./terminal.js";

const TYPING_PAUSE_MS = 120;
const POLL_MS = 3000;
const CLASSES_SHOWN = 24;

const $ = (id) => document.getElementById(id);
const panels = [0, 1].map(() => new Panel({ changed, unauthorized: askForKey }));
const box = $("text");
const mode = $("mode").form.elements.colouring;
let models = new Map();
let listing = new AbortController();
let typing, polling;

function changed() {
  showCurl(panels.filter((panel) => !panel.root.hidden).map((panel) => panel.request));
}

function update() {
  clearTimeout(typing);
  const [model, text] = [models.get($("model").value), box.value];
  keep("text", text);
  const gone = ["model", "compare"].map((menu) => $(menu).value).filter((name) => name && !models.has(name));
  notice($("gone"), gone.length && `The server no longer has ${gone.join(" or ")}. Choose another model, or wait for it.`);
  panels[0].ask(model, text);
  panels[1].ask(models.get($("compare").value), text);
  $("empty").hidden = !model || Boolean(text.trim());
}

function askForKey() {
  $("key-form").hidden = false;
  // Taking the focus from someone who is typing would put their words into the key box.
  if (document.activeElement === document.body) $("key").focus();
}

function chooseModel() {
  const model = models.get($("model").value);
  const examples = Object.entries((model?.built_in && EXAMPLES.get(model.name)) || {});
  $("examples").replaceChildren(
    ...examples.map(([name, text]) => element("button", { title: text, onclick: () => useExample(text) }, name)),
  );
  if (model) describe(model);
  // An example gives way to one of the new model's. What the user typed is never replaced.
  const text = box.value;
  const stays = examples.some(([, example]) => example === text) || (text && !isExample(text));
  if (model && !stays) box.value = examples[0]?.[1] ?? "";
  update();
}

function describe({ name, labels, multi_label, training, questions }) {
  const count = labels.length.toLocaleString("en");
  $("empty-title").textContent = `Type a text like those that ${name} learned from`;
  const rows = training.rows ? `It learned from ${training.rows.toLocaleString("en")} rows. ` : "";
  const asks = questions[1] ? `It answers ${questions.map((question) => question.name).join(", ")}. For the first: ` : "";
  $("empty-classes").textContent =
    rows + asks + (multi_label ? `It gives a text any of these ${count} labels:` : `It chooses one of these ${count} classes:`);
  const more = labels.length - CLASSES_SHOWN;
  $("empty-labels").replaceChildren(
    ...labels.slice(0, CLASSES_SHOWN).map(className),
    more > 0 ? element("span", { className: "none" }, `and ${more.toLocaleString("en")} more`) : "",
  );
}

function useModels({ models: served, default: usual }) {
  const versions = (some) => JSON.stringify(Array.from(some, ({ name, version, examples }) => [name, version, examples]));
  if (versions(served) === versions(models.values())) return update();
  models = new Map(served.map((model) => [model.name, model]));
  // A model that has gone stays chosen, so that no other answers in its place.
  const fill = (menu, chosen, ...first) => {
    const names = [...new Set([...models.keys(), chosen])].filter(Boolean);
    $(menu).replaceChildren(...first, ...names.map((name) => new Option(models.has(name) ? name : `${name} (gone)`, name)));
    keep(menu, ($(menu).value = chosen));
  };
  fill("model", $("model").value || recall("model") || usual || served[0]?.name || "");
  fill("compare", $("compare").value || recall("compare"), new Option("nothing", ""));
  $("compare").parentElement.hidden = $("compare").length < 3 && !$("compare").value;
  chooseModel();
}

function useMode() {
  keep("mode", mode.value);
  for (const panel of panels) panel.answer.mode = mode.value;
}

async function poll() {
  clearTimeout(polling);
  listing.abort();
  const { signal } = (listing = new AbortController());
  try {
    const found = await call("models", undefined, signal, 3 * POLL_MS);
    $("key-form").hidden = true;
    notice($("problem"), found.models.length ? null : "The server has no model. Waiting for one…");
    useModels(found);
  } catch (error) {
    if (signal.aborted) return;
    const refused = error.code === "unauthorized";
    if (refused) askForKey();
    notice($("problem"), refused ? hasKey() && "The server does not accept this key." : error.message);
  }
  if (!document.hidden) polling = setTimeout(poll, POLL_MS);
}

$("panels").append(...panels.map((panel) => panel.root));
$("model").addEventListener("change", chooseModel);
$("compare").addEventListener("change", update);
$("mode").addEventListener("change", useMode);
for (const menu of ["model", "compare"]) $(menu).addEventListener("change", () => keep(menu, $(menu).value));
box.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(update, TYPING_PAUSE_MS);
});
addEventListener("pagehide", () => keep("text", box.value));
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey($("key").value);
  poll();
});
document.addEventListener("visibilitychange", () => document.hidden || poll());
for (const type of ["wheel", "touchmove"]) document.addEventListener(type, hideTooltip, { passive: true });
box.value ||= recall("text");
mode.value = recall("mode") || "contribution";
useMode();
poll();
