// Wires the controls to the two panels.

import { call, curlCommand, useKey } from "./api.js";
import { element, notice } from "./elements.js";
import { EXAMPLES } from "./examples.js";
import { Panel } from "./panel.js";

const TYPING_PAUSE_MS = 120;

const $ = (id) => document.getElementById(id);
const panels = [0, 1].map(() => new Panel({ changed: showCurl, unauthorized: askForKey }));
let models = new Map();
let typing;

function update() {
  clearTimeout(typing);
  panels[0].ask(models.get($("model").value), $("text").value);
  panels[1].ask(models.get($("compare").value), $("text").value);
}

function showCurl() {
  const shown = panels.filter((panel) => !panel.root.hidden);
  $("curl-card").hidden = !shown.length;
  $("curl").textContent = shown.map((panel) => curlCommand(panel.request)).join("\n");
  $("copy").textContent = "Copy";
}

function askForKey() {
  $("key-form").hidden = false;
  $("key").focus();
}

function chooseModel() {
  const examples = Object.entries(EXAMPLES.get($("model").value) ?? {});
  const use = (text) => {
    $("text").value = text;
    update();
  };
  $("examples").replaceChildren(
    ...examples.map(([name, text]) => element("button", { title: text, onclick: () => use(text) }, name)),
  );
  // An example gives way to one of the new model's. What the user typed is never replaced.
  const text = $("text").value;
  const isExample = [...EXAMPLES.values()].some((texts) => Object.values(texts).includes(text));
  const stays = examples.some(([, example]) => example === text) || (text && !isExample);
  use(stays ? text : (examples[0]?.[1] ?? ""));
}

async function loadModels() {
  try {
    const listing = await call("models");
    models = new Map(listing.models.map((model) => [model.name, model]));
    const options = () => [...models.keys()].map((name) => new Option(name, name));
    $("model").replaceChildren(...options());
    $("model").value = listing.default;
    $("compare").replaceChildren(new Option("nothing", ""), ...options());
    $("compare").parentElement.hidden = models.size < 2;
    $("key-form").hidden = true;
    notice($("problem"), null);
    chooseModel();
  } catch (error) {
    if (error.code !== "unauthorized") return notice($("problem"), error.message);
    notice($("problem"), $("key").value ? "The server did not accept this key." : null);
    askForKey();
  }
}

async function copyCurl() {
  getSelection().selectAllChildren($("curl"));
  try {
    await navigator.clipboard.writeText($("curl").textContent);
    $("copy").textContent = "Copied";
  } catch {
    $("copy").textContent = "Selected: press Ctrl+C"; // the clipboard is closed to plain HTTP
  }
}

$("panels").append(...panels.map((panel) => panel.root));
$("text").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(update, TYPING_PAUSE_MS);
});
$("model").addEventListener("change", chooseModel);
$("compare").addEventListener("change", update);
$("mode").addEventListener("change", (event) => panels.forEach((panel) => (panel.mode = event.target.value)));
$("copy").addEventListener("click", copyCurl);
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey($("key").value);
  loadModels();
});
loadModels();
