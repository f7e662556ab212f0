// Runs the machine form: adds and removes its rows, previews the draft, and saves it.

import {
  findInput,
  findList,
  form,
  markErrors,
  readDraft,
  updateDependentInputs,
} from "./settings_draft.js";
import { postSettings, runWithButton } from "./settings_requests.js";
import { markTrialOutdated, openTrial } from "./settings_trial.js";
import { applyMachineType, recordInheritedLists } from "./settings_types.js";
import { buildUrl } from "./urls.js";

const PREVIEW_DELAY_MS = 300;
const preview = document.getElementById("preview");
const previewStatus = document.getElementById("preview-status");

let previewTimer;
let latestPreviewId = 0;
let addedRowCount = 0;
let hasTriedToSave = false; // until then, an input that is merely still empty is not marked

async function updatePreview() {
  const previewId = ++latestPreviewId;
  const result = await postSettings("preview", readDraft()).catch((error) => error);
  if (previewId !== latestPreviewId) return;
  const isFailure = result instanceof Error;
  const errors = (isFailure && result.body.fields) || [];
  const shownErrors = errors.filter(({ path, name }) => findInput(path, name)?.value);
  markErrors(hasTriedToSave ? errors : shownErrors);
  previewStatus.hidden = !isFailure;
  preview.classList.toggle("outdated", isFailure);
  preview.setAttribute("aria-busy", false);
  if (isFailure) {
    const isIncomplete = errors.length > 0 && result.message === "A value is required.";
    previewStatus.textContent = isIncomplete ? "Complete the form to update this." : result.message;
    return;
  }
  preview.innerHTML = result.html;
  for (const [path, name, text] of result.placeholders) findInput(path, name).placeholder = text;
}

function handleEdit() {
  form.dataset.dirty = ""; // this also keeps console.js from reloading the page
  latestPreviewId++; // a pending response describes rows that may no longer exist
  document.getElementById("saved")?.style.setProperty("visibility", "hidden");
  updateDependentInputs();
  markTrialOutdated();
  preview.setAttribute("aria-busy", true);
  clearTimeout(previewTimer);
  previewTimer = setTimeout(updatePreview, PREVIEW_DELAY_MS);
}

/** Add, remove or move a row, as the data attributes of `button` say. */
function editRows(button) {
  const { add, template, move } = button.dataset;
  const row = button.closest("[data-row]");
  if (add) {
    const newRow = document.getElementById(`new-${template}`).content.children[0].cloneNode(true);
    newRow.dataset.id = `added-${++addedRowCount}`;
    findList(row, add)[template === "motor" ? "prepend" : "append"](newRow);
    newRow.querySelector(".field [name]").focus();
  } else if (move === "up") {
    if (row.previousElementSibling) row.after(row.previousElementSibling);
  } else if (move === "down") {
    if (row.nextElementSibling) row.before(row.nextElementSibling);
  } else {
    const list = row.parentElement;
    list.parentElement.querySelector(`[data-add=${list.dataset.list}]`).focus();
    row.remove();
  }
  handleEdit();
}

/** Post the draft, and leave the page on success. The form is inert meanwhile, to lose no input. */
function submitDraft(button, action, mergeDigest = "") {
  return runWithButton(button, "Not saved.", async () => {
    const draft = readDraft();
    const note = document.getElementById("note").value;
    hasTriedToSave = form.inert = true;
    try {
      await postSettings(action, { draft, note, merge_digest: mergeDigest });
    } catch (error) {
      form.inert = false;
      markErrors(error.body.fields ?? [])[0]?.focus();
      throw error;
    }
    delete form.dataset.dirty;
    const savedUrl = buildUrl("/settings/machine", { machine: draft.name, saved: 1 });
    location.replace(action === "save" ? savedUrl : "/settings");
  });
}

form.addEventListener("input", ({ target }) => target.name && handleEdit());
form.querySelector("select[name=type]:not([data-list] *)")?.addEventListener("change", () => {
  applyMachineType().then(handleEdit);
});
form.addEventListener("click", ({ target }) => {
  if (target.matches("[data-add], [data-remove], [data-move]")) {
    editRows(target);
  } else if (target.matches("[data-try]")) {
    openTrial(target);
  } else if (target.matches("[data-merge]")) {
    submitDraft(form.elements.save, "save", target.dataset.merge);
  } else if (target.id === "remove-machine") {
    const question = "Remove this machine's settings? If it still sends, the defaults apply to it.";
    if (confirm(question)) submitDraft(target, "remove");
  }
});
// A change of the plant is deliberate: Enter saves only in the reason, and tries a limit or band.
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("input[name]")) return;
  event.preventDefault();
  event.target.closest("[data-trial-anchor]")?.querySelector("[data-try]")?.click();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  submitDraft(form.elements.save, "save");
});
addEventListener("beforeunload", (event) => "dirty" in form.dataset && event.preventDefault());
document.addEventListener("servicerestored", updatePreview);

updateDependentInputs();
recordInheritedLists();
updatePreview();
const draggedBand = form.querySelector("[data-id=dragged]");
if (draggedBand) {
  openTrial(draggedBand.querySelector("[data-try]"));
  history.scrollRestoration = "manual"; // a reload after an outage would return to the top
  draggedBand.scrollIntoView();
}
