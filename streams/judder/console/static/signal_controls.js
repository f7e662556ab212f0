// The signal page's buttons, fields and links. `chart` is the last response of `/api/signal`.

import { createButton, formatNumber, setPressedButton } from "./plotting.js";
import {
  DEFAULT_ZOOM,
  applyChanges,
  enterSpeed,
  formatPosition,
  getAxisUnit,
  getOption,
  getTraceType,
  isWaterfall,
  openWindow,
  selectOption,
} from "./signal_state.js";
import { convertToDisplay, getUnitLabel } from "./units.js";
import { buildUrl, urlState } from "./urls.js";

const SPEED_KEYS = ["rpm", "reference_rpm"];
const BAND_KEYS = ["band_low", "band_high"];

const getElement = (id) => document.getElementById(id);
const panel = getElement("analysis");
// The RFC 3339 times of the sensor's archived windows, oldest first.
const archivedTimes = [...getElement("window-select").options].map(({ value }) => value).reverse();

let chart = null;
let isLoading = true; // if so, `chart` belongs to an earlier URL

/** Return the curve whose speed the field `key` sets, if the chart shows one. */
function getCurve(key) {
  if (!chart || isWaterfall()) return undefined;
  return chart.curves[key === "rpm" ? chart.main_index : 1 - chart.main_index];
}

/** Return the time of the window that is shown, or of the one that is being loaded. */
function getSelectedTime() {
  return (!isLoading && getCurve("rpm")?.time) || urlState.get("at");
}

function findAdjacentTime(direction) {
  const selectedTime = Date.parse(getSelectedTime() ?? archivedTimes.at(-1));
  return direction < 0
    ? archivedTimes.findLast((time) => Date.parse(time) < selectedTime)
    : archivedTimes.find((time) => Date.parse(time) > selectedTime);
}

/** Return the unit in which the field `key` is shown and typed. */
function getFieldUnit(key) {
  if (SPEED_KEYS.includes(key)) return "rpm";
  const lacksSpeed = chart && !chart.curves[chart.main_index].rpm;
  return getUnitLabel(getAxisUnit(key, BAND_KEYS.includes(key) || lacksSpeed ? "hz" : undefined));
}

/** Return the entered `value` and the `default` of the field `key`, or null to leave it as it is. */
function getFieldState(key) {
  if (isLoading) return null;
  if (!chart) {
    // The band of a link may be the cause of the error, so it must be visible.
    const hertz = BAND_KEYS.includes(key) && Number(urlState.get(key));
    return hertz ? { value: convertToDisplay(hertz, "Hz") } : null;
  }
  if (!SPEED_KEYS.includes(key)) return chart.inputs[key];
  const { rpm, rpm_source: source } = getCurve(key) ?? {};
  return { value: source === "as entered" ? rpm : null, default: rpm };
}

/** Update a number field. What is being typed stays until it is entered. */
function renderField(input) {
  const { key } = input.dataset;
  input.closest("label").querySelector(".unit").textContent = getFieldUnit(key);
  const state = getFieldState(key);
  if (!state) return;
  if (key !== "x") input.placeholder = state.default == null ? "" : formatNumber(state.default);
  const value = state.value === null ? "" : formatNumber(state.value, 6);
  if (!("dirty" in input.dataset) && input.value !== value) input.value = value;
}

function applyField(input) {
  const { key } = input.dataset;
  if (!input.reportValidity()) return;
  delete input.dataset.dirty;
  const { value, valueAsNumber } = input;
  if (!SPEED_KEYS.includes(key)) {
    applyChanges({ [key]: value && formatPosition(valueAsNumber, getFieldUnit(key)) });
    return;
  }
  const time = key === "rpm" ? getSelectedTime() : getCurve(key)?.time;
  if (time) enterSpeed(time, valueAsNumber || "");
  else if (key === "rpm") applyChanges({ rpm: value }); // the first window is still being found
}

function renderOptionControls() {
  const isWaveform = getTraceType() === "waveform";
  const isEnvelope = getTraceType() === "envelope";
  const isHiddenByKey = {
    of: !isWaterfall(),
    quantity: isEnvelope || (!isLoading && chart && !chart.quantity),
    scale: isWaveform,
    component: isWaveform || getElement("components").children.length < 3,
    spacing: getOption("cursor") !== "sidebands",
    band_low: !isEnvelope,
    band_high: !isEnvelope,
    reference_rpm: !urlState.has("compare"),
  };
  for (const control of panel.querySelectorAll("[data-key]")) {
    const { key } = control.dataset;
    (control.closest("label") ?? control).hidden = Boolean(isHiddenByKey[key]);
    if (control.tagName === "INPUT") renderField(control);
    else setPressedButton(control, getOption(key) ?? chart?.[key]);
  }
  const [frequencyButton, ordersButton] = panel.querySelectorAll("[data-key=axis] button");
  frequencyButton.textContent = isWaveform ? "Seconds" : getUnitLabel("Hz");
  ordersButton.textContent = isWaveform ? "Turns" : "Orders";
  getElement("window-controls").hidden = getElement("speed-controls").hidden = isWaterfall();
  getElement("cursor-controls").hidden = isWaveform;
}

/** Render a button for each component that has markers, and one for all of them. */
function renderComponentButtons() {
  const group = getElement("components");
  if (group.children.length || !chart?.components.length) return;
  for (const value of ["", ...chart.components]) {
    const button = document.createElement("button");
    group.append(Object.assign(button, { type: "button", value, textContent: value || "All" }));
  }
}

/** Render a button for each marker, which moves the cursor to it. */
function renderMarkerButtons() {
  const container = getElement("markers");
  const labels = (chart?.readings.markers ?? []).map(({ label, order }) =>
    order === 1 || label.startsWith("shaft at ") ? label : `${label} (${formatNumber(order, 3)}×)`,
  );
  if (labels.join("") === container.textContent) return; // new buttons would lose the focus
  const moveCursor = (index) =>
    applyChanges({ x: formatPosition(chart.readings.markers[index].cursor_x, chart.x_unit) });
  container.replaceChildren(
    ...labels.map((label, index) => createButton(label, () => moveCursor(index))),
  );
}

/** Select `value`. A window from the chunk topic is not archived, so it gets a temporary option. */
function selectWindowOption(select, value) {
  if (select.value === value) return;
  select.querySelector("[data-temporary]")?.remove();
  if (![...select.options].some((option) => option.value === value) && Date.parse(value)) {
    select.add(new Option(formatLocalTime(new Date(value), { withSeconds: true }), value), 0);
    select.options[0].dataset.temporary = "";
  }
  select.value = value;
}

function renderLinks() {
  const query = Object.fromEntries(urlState);
  for (const link of document.querySelectorAll("#sensors a")) {
    link.href = buildUrl("/sensor", { ...query, sensor: link.dataset.sensor });
  }
  for (const link of document.querySelectorAll("#streams a")) {
    // Each stream has its own quantity and range.
    const reset = { ...DEFAULT_ZOOM, quantity: null };
    link.href = buildUrl("/sensor", { ...query, ...reset, stream: link.dataset.stream });
  }
  const { machine, sensor } = query;
  const { time: at, sample_count: sampleCount } = getCurve("rpm") ?? {};
  const download = getElement("download-chunk");
  download.hidden = !sampleCount;
  download.href = buildUrl("/api/waveform", { machine, sensor, at });
}

/** Update every control from the URL and from `newChart`, which is null after an error. */
export function renderControls(newChart, isChartLoading) {
  [chart, isLoading] = [newChart, isChartLoading];
  renderComponentButtons();
  renderOptionControls();
  renderMarkerButtons();
  renderLinks();
  selectWindowOption(getElement("window-select"), getSelectedTime() ?? archivedTimes.at(-1));
  const compare = urlState.get("compare") ?? "";
  const referenceTime = !isLoading && compare !== "baseline" && getCurve("reference_rpm")?.time;
  selectWindowOption(getElement("reference-select"), referenceTime || compare);
  getElement("previous-window").disabled = !findAdjacentTime(-1);
  getElement("next-window").disabled = !findAdjacentTime(1);
}

for (const option of panel.querySelectorAll("option[data-description]")) {
  option.textContent = `${formatLocalTime(new Date(option.value))} · ${option.dataset.description}`;
}
panel.addEventListener("click", ({ target }) => {
  const key = target.closest(".button-group")?.dataset.key;
  if (key && target.tagName === "BUTTON") selectOption(key, target.value);
});
for (const input of panel.querySelectorAll("input[data-key]")) {
  if (input.value) input.dataset.dirty = ""; // typed before this script was loaded
  input.addEventListener("input", () => (input.dataset.dirty = ""));
  input.addEventListener("change", () => applyField(input));
  // Restoring the previous text fires no change.
  input.addEventListener("blur", () => input.validity.valid && delete input.dataset.dirty);
}
getElement("window-select").addEventListener("change", ({ target }) => openWindow(target.value));
getElement("reference-select").addEventListener("change", ({ target }) =>
  applyChanges({ compare: target.value }),
);
getElement("previous-window").addEventListener("click", () => openWindow(findAdjacentTime(-1)));
getElement("next-window").addEventListener("click", () => openWindow(findAdjacentTime(1)));
getElement("show-all").addEventListener("click", () =>
  applyChanges({ low: null, high: chart && formatPosition(chart.end, chart.x_unit) }),
);
