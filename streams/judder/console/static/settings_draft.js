// Reads the machine form as a draft for the server, and finds the inputs that its responses name.
// A row is an element with `data-row`, and a row's lists of further rows have `data-list`.

import { createErrorElement } from "./settings_requests.js";

export const form = document.getElementById("machine-form");

/** Return the elements that match `selector` and belong to `row`, but not to its nested rows. */
function selectOwn(row, selector) {
  const elements = [...row.querySelectorAll(selector)];
  return elements.filter((element) => element.parentElement.closest("[data-row]") === row);
}

function listInputs(row) {
  return selectOwn(row, "[name]").filter((input) => !input.closest(".field")?.hidden);
}

export function findList(row, key) {
  return selectOwn(row, `[data-list="${key}"]`)[0];
}

export function listRows(key) {
  return [...findList(form, key).children];
}

export function readValues(row) {
  return Object.fromEntries(listInputs(row).map((input) => [input.name, input.value]));
}

function readRow(row) {
  const lists = selectOwn(row, "[data-list]");
  return {
    values: readValues(row),
    original: JSON.parse(row.dataset.original ?? "null"),
    id: row.dataset.id,
    lists: Object.fromEntries(
      lists.map((list) => [list.dataset.list, [...list.children].map(readRow)]),
    ),
  };
}

export function readDraft() {
  const { units, version, inherited } = form.dataset;
  const root = readRow(form);
  const name = form.elements.machine.readOnly ? root.values.machine : root.values.machine.trim();
  return { name, units, root, version: Number(version), inherited: JSON.parse(inherited) };
}

/** Return the row at `path`, which alternates list keys and indices, or the nearest that exists. */
function findRow([key, index, ...rest], row = form) {
  const child = key && findList(row, key)?.children[index];
  return child ? findRow(rest, child) : row;
}

/** Return the input `name` of the row at `path`. A key stands for the first input that sets it. */
export function findInput(path, name) {
  return listInputs(findRow(path)).find((input) => `.${input.name}.`.includes(`.${name}.`));
}

/** Show each of `errors` at its input, and remove earlier ones. Return the marked inputs. */
export function markErrors(errors) {
  for (const input of form.querySelectorAll("[aria-invalid]")) {
    input.removeAttribute("aria-invalid");
    input.closest(".field").querySelector(".error")?.remove();
  }
  return errors.flatMap(({ path, name, message }, index) => {
    const firstOfRow = path.length ? findRow(path).querySelector(".field [name]") : null;
    const input = findInput(path, name) ?? firstOfRow;
    if (!input?.closest(".field") || input.hasAttribute("aria-invalid")) return [];
    const element = Object.assign(createErrorElement(message), { id: `field-error-${index}` });
    input.setAttribute("aria-invalid", true);
    input.setAttribute("aria-errormessage", element.id);
    input.closest(".field").append(element);
    input.closest("details")?.setAttribute("open", "");
    return [input];
  });
}

/** Show the fields whose condition holds, and offer the current components to each sensor. */
export function updateDependentInputs() {
  for (const field of form.querySelectorAll("[data-shown-if]")) {
    const [name, value] = field.dataset.shownIf.split("=");
    field.hidden = field.closest("[data-row]").querySelector(`[name=${name}]`).value !== value;
  }
  const components = listRows("drivetrain").map((row, index) => [
    readValues(row).name.trim() || `${index + 1}. ${row.getAttribute("aria-label")}`,
    row.dataset.id,
  ]);
  const key = JSON.stringify(components);
  for (const select of form.querySelectorAll("select[name=component]")) {
    if (select.dataset.optionsKey === key) continue;
    const selected = select.dataset.optionsKey ? select.value : select.dataset.initial;
    const options = components.map(([name, id]) => new Option(name, id, false, id === selected));
    select.replaceChildren(select.options[0], ...options);
    select.value = components.some(([, id]) => id === selected) ? selected : "";
    select.dataset.optionsKey = key;
  }
}
