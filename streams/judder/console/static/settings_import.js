// Uploads an asset list, shows what it would change, and applies the selected machines.

import { RequestError, postSettings, runWithButton } from "./settings_requests.js";

const UNREADABLE_MESSAGE = "The file cannot be read. If it has changed, choose it again.";
const form = document.getElementById("import-form");
const plan = document.getElementById("plan");

let comparedRequest = null; // whose result `plan` shows

/** Return the name and the base64 content of the file in the input `id`, or null. */
function readFile(id) {
  const [file] = document.getElementById(id).files;
  if (!file) return null;
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve([file.name, reader.result.split(",")[1] ?? ""]));
    reader.addEventListener("error", () => reject(new RequestError(UNREADABLE_MESSAGE, {}, true)));
    reader.readAsDataURL(file);
  });
}

async function readRequest() {
  const columns = [...form.querySelectorAll("[data-column]")]
    .filter((input) => input.value.trim())
    .map((input) => [input.dataset.column, input.value.trim().replace(/^[-–]$/, "")]);
  const grades = [...form.querySelectorAll("[data-grade]")].flatMap((input) =>
    input.value.split(",").map((text) => [text.trim(), input.dataset.grade]),
  );
  return {
    file: await readFile("asset-file"),
    catalogue: await readFile("bearing-file"),
    options: Object.fromEntries(new FormData(form)),
    columns: Object.fromEntries(columns),
    criticality: Object.fromEntries(grades.filter(([text]) => text)),
  };
}

/** Show the plan of the chosen files. The note and the deselected machines of the last one stay. */
async function compareAssets() {
  const previous = readSelection();
  plan.hidden = true;
  const request = await readRequest();
  plan.innerHTML = (await postSettings("compare-assets", request)).html;
  comparedRequest = request;
  plan.hidden = false;
  const excluded = new Set(previous.excluded);
  for (const box of plan.querySelectorAll(":checked")) box.checked = !excluded.has(box.value);
  plan.querySelector("#note")?.setAttribute("value", previous.note);
}

function readSelection() {
  const boxes = [...plan.querySelectorAll("[type=checkbox]:not(:checked)")];
  const note = plan.querySelector("#note")?.value ?? "";
  return { excluded: boxes.map((box) => box.value), note };
}

form.addEventListener("input", () => {
  form.dataset.dirty = ""; // keeps console.js from reloading the page
  plan.hidden = true;
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  runWithButton(form.querySelector("button"), "Nothing was changed.", compareAssets);
});
plan.addEventListener("submit", (event) => {
  event.preventDefault();
  const request = { ...comparedRequest, ...readSelection(), digest: event.target.dataset.digest };
  runWithButton(event.target.querySelector("button"), "Not applied.", async () => {
    await postSettings("import-assets", request);
    location.href = "/settings/versions";
  });
});
