// Shows in the machine form the drivetrain and the bands that it inherits from its machine type.

import { findList, form, listRows, readDraft } from "./settings_draft.js";
import { postSettings } from "./settings_requests.js";

const INHERITED_KEYS = ["drivetrain", "bands"];
const ownTable = JSON.parse(form.dataset.original) ?? {};
/** By key, the serialized list as it was inherited. A list that the machine sets has no entry. */
const inheritedTexts = new Map();
let latestRequestId = 0;

function serializeList(key) {
  return JSON.stringify(readDraft().root.lists[key]);
}

/** Remember the inherited lists, to recognize later edits. A dragged band is already an edit. */
export function recordInheritedLists() {
  for (const key of INHERITED_KEYS) {
    const isEdited = listRows(key).some((row) => row.dataset.id === "dragged");
    if (!(key in ownTable || isEdited)) inheritedTexts.set(key, serializeList(key));
  }
}

/** Replace each unedited list by that of the selected type. An edited one becomes the machine's. */
export async function applyMachineType() {
  const requestId = ++latestRequestId;
  const result = await postSettings("inherited-lists", readDraft()).catch(() => null);
  if (!result || requestId !== latestRequestId) return; // the preview reports a failure
  const lists = Object.assign(document.createElement("div"), { innerHTML: result.html });
  form.dataset.inherited = JSON.stringify(result.inherited);
  for (const key of INHERITED_KEYS.filter((key) => inheritedTexts.get(key) === serializeList(key))) {
    // A sensor stays mounted on a component only if the new drivetrain has one of that name.
    const idsByName = new Map(listRows(key).map((row) => [getRowName(row), row.dataset.id]));
    findList(form, key).replaceChildren(...lists.querySelector(`[data-list=${key}]`).children);
    listRows(key).forEach((row, index) => {
      row.dataset.id = idsByName.get(getRowName(row)) ?? `type-${requestId}-${index}`;
      idsByName.delete(getRowName(row));
    });
    inheritedTexts.set(key, serializeList(key));
  }
  document.getElementById("inheritance-note").hidden = !(
    inheritedTexts.get("drivetrain") === serializeList("drivetrain") && listRows("drivetrain").length
  );
}

function getRowName(row) {
  const { name, type } = JSON.parse(row.dataset.original);
  return name ?? type;
}
