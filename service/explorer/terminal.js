// The card with the same requests as curl commands.

import { curlCommand, hasKey } from "./api.js";

const MAX_SHOWN = 3000;

const $ = (id) => document.getElementById(id);
let commands = "";

export function showCurl(requests) {
  commands = requests.map(curlCommand).join("\n");
  $("curl-card").hidden = !commands;
  $("curl-key").hidden = !hasKey();
  const shown = commands.length > MAX_SHOWN ? `${commands.slice(0, MAX_SHOWN)}… (Copy gives all of it.)` : commands;
  if ($("curl").textContent === shown) return;
  $("curl").textContent = shown;
  $("copy").textContent = "Copy";
}

// Not through `navigator.clipboard`, which is closed to a page on plain HTTP.
$("copy").addEventListener("click", () => {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", commands);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  getSelection().selectAllChildren($("curl"));
  $("copy").textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C";
  document.removeEventListener("copy", fill);
});
