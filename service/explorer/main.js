// Wires the controls to the two panels, and keeps up with the server's models.

import { call, hasKey, useKey } from "./api.js";
import { className, element, hideTooltip, notice } from "./elements.js";
import { EXAMPLES } from "./examples.js";
import { Panel } from "./panel.js";
import { showCurl } from "./terminal.js";
import { TextBox } from "./text-box.js";

const TYPING_PAUSE_MS = 120;
const POLL_MS = 3000;
const CLASSES_SHOWN = 24;

const $ = (id) => document.getElementById(id);
const panels = [0, 1].map(() => new Panel({ changed, unauthorized: askForKey }));
const box = new TextBox($("text"), $("parts"), () => {
  clearTimeout(typing);
  typing = setTimeout(update, TYPING_PAUSE_MS);
});
let models = new Map();
let listing = new AbortController();
let typing, polling;

function changed() {
  showCurl(panels.filter((panel) => !panel.root.hidden).map((panel) => panel.request));
}

function update() {
  clearTimeout(typing);
  const [model, text] = [models.get($("model").value), box.text];
  panels[0].ask(model, text);
  panels[1].ask(models.get($("compare").value), text);
  $("empty").hidden = !model || Boolean(text.trim());
}

function askForKey() {
  $("key-form").hidden = false;
  // Taking the focus from someone who is typing would put their words into the key box.
  if (document.activeElement === document.body) $("key").focus();
}

const isExample = (text) => [...EXAMPLES.values()].some((texts) => Object.values(texts).includes(text));

function useExample(example) {
  if (box.text && !isExample(box.text)) box.overwrite(example);
  else box.text = example;
  update();
}

function chooseModel() {
  const model = models.get($("model").value);
  const examples = Object.entries((model?.built_in && EXAMPLES.get(model.name)) || {});
  $("examples").replaceChildren(
    ...examples.map(([name, text]) => element("button", { title: text, onclick: () => useExample(text) }, name)),
  );
  if (model) describe(model);
  // An example gives way to one of the new model's. What the user typed is never replaced.
  const { text } = box;
  const stays = examples.some(([, example]) => example === text) || (text && !isExample(text));
  if (!stays) box.text = examples[0]?.[1] ?? "";
  update();
}

function describe({ name, labels, multi_label, training }) {
  const count = labels.length.toLocaleString("en");
  $("empty-title").textContent = `Type a text like those that ${name} learned from`;
  const rows = training.rows ? `It learned from ${training.rows.toLocaleString("en")} rows. ` : "";
  $("empty-classes").textContent =
    rows + (multi_label ? `It gives a text any of these ${count} labels:` : `It chooses one of these ${count} classes:`);
  const more = labels.length - CLASSES_SHOWN;
  $("empty-labels").replaceChildren(
    ...labels.slice(0, CLASSES_SHOWN).map(className),
    more > 0 ? element("span", { className: "none" }, `and ${more.toLocaleString("en")} more`) : "",
  );
}

function useModels({ models: served, default: usual }) {
  const versions = (some) => JSON.stringify(Array.from(some, ({ name, version }) => [name, version]));
  if (versions(served) === versions(models.values())) return update();
  const [first, second] = [$("model").value, $("compare").value];
  models = new Map(served.map((model) => [model.name, model]));
  const options = () => [...models.keys()].map((name) => new Option(name, name));
  $("model").replaceChildren(...options());
  $("model").value = [first, usual, ...models.keys()].find((name) => models.has(name)) ?? "";
  $("compare").replaceChildren(new Option("nothing", ""), ...options());
  $("compare").value = models.has(second) ? second : "";
  $("compare").parentElement.hidden = models.size < 2;
  chooseModel();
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
$("mode").addEventListener("change", (event) => panels.forEach((panel) => (panel.answer.mode = event.target.value)));
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey($("key").value);
  poll();
});
document.addEventListener("visibilitychange", () => document.hidden || poll());
for (const type of ["wheel", "touchmove"]) document.addEventListener(type, hideTooltip, { passive: true });
poll();
