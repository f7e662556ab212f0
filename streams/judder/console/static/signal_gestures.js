// The pointer and the keyboard on the signal page's chart: the cursor, the zoom, and dragging out
// a band. `chart` is the last response of `/api/signal`.

import {
  DEFAULT_ZOOM,
  applyChanges,
  formatPosition,
  getTraceType,
  isWaterfall,
  openWindow,
} from "./signal_state.js";
import { buildUrl } from "./urls.js";

const BAND_PAGE_PATH = "/settings/band";
const CURSOR_STEP_FRACTION = 0.001; // of the visible range
const ZOOM_FACTOR_BY_KEY = { "+": 0.5, "=": 0.5, "-": 2 };
const DIRECTION_BY_KEY = { ArrowLeft: -1, ArrowRight: 1 };

const bandButton = document.getElementById("drag-band"); // only an engineer's page has it

/** Open the clicked row of a waterfall, or move a spectrum's cursor to the peak at the click. */
export function handleClick(chart, { points: [point] }) {
  if (isWaterfall()) openWindow(point.data.meta);
  else if (getTraceType() !== "waveform")
    applyChanges({ x: formatPosition(point.x, chart.x_unit) }, { snap: true });
}

/**
 * Zoom to a dragged range, or in band mode open it on the page that tries a band. `fetchChart`
 * requests the chart with other parameters, and so converts the range.
 */
export async function handleDrag(chart, low, high, fetchChart) {
  const range = { low: formatPosition(low, chart.x_unit), high: formatPosition(high, chart.x_unit) };
  const response = isBandMode() && (await fetchChart(range).catch(() => null));
  if (response?.band_query) location.href = buildUrl(BAND_PAGE_PATH, response.band_query);
  else applyChanges(range);
}

/**
 * Handle a key press. The arrow keys move the cursor, or pan if there is none. Plus and minus zoom
 * around the cursor, and 0 resets the zoom. Return whether the key has a function.
 */
export function handleKey(chart, key) {
  const { low, high, x_unit: unit } = chart;
  const span = high - low;
  const cursor = getTraceType() === "waveform" ? {} : chart.inputs.x;
  const direction = DIRECTION_BY_KEY[key];
  // `chart` is updated too, since the next key may be pressed before the response arrives.
  const zoomTo = (start, end) => {
    Object.assign(chart, { low: Math.max(start, 0), high: end });
    applyChanges({ low: formatPosition(start, unit), high: formatPosition(end, unit) });
  };
  if (direction && cursor.value) {
    cursor.value = Math.max(cursor.value + direction * span * CURSOR_STEP_FRACTION, chart.resolution);
    applyChanges({ x: formatPosition(cursor.value, unit) });
  } else if (direction) {
    const shift = Math.max((direction * span) / 4, -low);
    zoomTo(low + shift, high + shift);
  } else if (key in ZOOM_FACTOR_BY_KEY) {
    const center = cursor.value > low && cursor.value < high ? cursor.value : low + span / 2;
    const halfSpan = (span * ZOOM_FACTOR_BY_KEY[key]) / 2;
    zoomTo(center - halfSpan, center + halfSpan);
  } else if (key === "0") {
    applyChanges(DEFAULT_ZOOM);
  } else {
    return false;
  }
  return true;
}

function isBandMode() {
  return bandButton?.getAttribute("aria-pressed") === "true";
}

function setBandMode(isEnabled) {
  bandButton.setAttribute("aria-pressed", isEnabled);
  document.getElementById("band-hint").hidden = !isEnabled;
  document.getElementById("signal-chart").classList.toggle("band-mode", isEnabled);
}

/** Offer the band mode on a chart that can have bands. */
export function renderBandControls(chart) {
  if (!bandButton) return;
  const query = chart?.band_query;
  bandButton.hidden = !query;
  if (query) document.querySelector("#band-hint a").href = buildUrl(BAND_PAGE_PATH, query);
  else setBandMode(false);
}

bandButton?.addEventListener("click", () => setBandMode(!isBandMode()));
