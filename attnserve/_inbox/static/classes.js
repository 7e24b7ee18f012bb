// The classes with their counts, and the dialog that adds, describes, renames, merges or removes one.

import { className, element, isNamed } from "../explorer/elements.js";
import { nearNames } from "./matching.js";
import { $, counted, redraw } from "./parts.js";
import { send, state } from "./store.js";

const dialog = $("class-dialog");
const fields = dialog.querySelector("form").elements;
let editing; // its question's index, the class unless it is new, and the other classes

/** `list(question, label)` is called to see a class's texts. */
export function drawClasses(list) {
  const shown = state.questions.map(({ classes, other }) => [classes, other]);
  redraw($("classes"), shown, () =>
    state.questions.flatMap(({ name, classes, other, can_add, says_whose }, question) => {
      const texts = ({ label, count }) => element("button", { disabled: !count, onclick: () => list(question, label) }, counted(count, "text"));
      const row = (title, description, ...buttons) =>
        element("li", {}, element("div", {}, element("b", {}, title), element("p", { className: "hint", dir: "auto" }, description)), ...buttons);
      const edit = (entry) => element("button", { value: `${question} ${entry.label}`, ariaLabel: `Edit ${entry.label}`, onclick: () => open(question, entry) }, "Edit");
      return [
        element("h2", {}, element("bdi", {}, name ?? "Classes")),
        element(
          "ul",
          { className: "list" },
          ...classes.map((entry) => row(className(entry.label), entry.description, texts(entry), edit(entry))),
          !says_whose && !other.count ? "" : row("Not ours", "A model learns to give such texts to a person.", texts(other)),
        ),
        can_add ? element("button", { value: `add ${question}`, onclick: () => open(question, null) }, "Add a class") : "",
      ];
    }),
  );
}

function open(question, entry) {
  const { classes, other, says_whose } = state.questions[question];
  editing = { question, entry, others: classes.filter(({ label }) => label !== entry?.label) };
  dialog.querySelector("h2").textContent = entry ? `The class “${entry.label}”` : "A new class";
  fields.label.value = entry?.label ?? "";
  fields.description.value = entry?.description ?? "";
  const targets = editing.others.map(({ label }) => new Option(label, label));
  fields.into.replaceChildren(new Option("Merge into…", ""), ...targets, says_whose ? new Option("Not ours", other.label) : "");
  $("class-losses").hidden = !entry;
  check();
  dialog.returnValue = "";
  dialog.showModal();
}

function check() {
  const typed = fields.label.value.trim();
  const same = editing.others.find(({ label }) => isNamed(label, typed));
  const [near] = typed === editing.entry?.label ? [] : nearNames(editing.others, typed);
  $("class-hint").textContent = same ? `There is a class “${same.label}” already.` : near ? `This is much like the class “${near.label}”.` : "";
  editing.same = same?.label;
  fields.save.textContent = same && editing.entry ? `Merge into “${same.label}”` : "Save";
  fields.save.disabled = Boolean(same) && !editing.entry;
  fields.merge.disabled = !fields.into.value;
}

dialog.addEventListener("input", check);
dialog.addEventListener("close", async () => {
  const { question, entry, same } = editing;
  // Unless it was changed here, someone else's description stays.
  const description = fields.description.value === entry?.description ? null : fields.description.value;
  const name = same ?? fields.label.value.trim();
  const edits = { save: { new: name, description }, merge: { new: fields.into.value }, remove: { new: null } };
  const isIdle = dialog.returnValue === "save" && name === entry?.label && description === null;
  if (!(dialog.returnValue in edits) || isIdle) return;
  if (await send("class", { question, old: entry?.label, ...edits[dialog.returnValue] })) return;
  // It was refused, and what was typed is still there.
  $("class-hint").textContent = $("problem").textContent;
  dialog.returnValue = "";
  dialog.showModal();
});
