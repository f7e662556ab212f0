// Runs on the signal page. Requests the chart for the URL's state, and renders it. The server
// computes every curve and reading.

import { trackLinkPeriod } from "./link_period.js";
import { clearChart, drawChart, formatNumber } from "./plotting.js";
import { buildWaterfallChart, buildWindowChart, findValueRange } from "./signal_charts.js";
import { renderControls } from "./signal_controls.js";
import { handleClick, handleDrag, handleKey, renderBandControls } from "./signal_gestures.js";
import {
  applyChanges,
  formatPosition,
  getTraceType,
  initializeStream,
  isWaterfall,
  openWindow,
  stateEvents,
} from "./signal_state.js";
import { renderCursorTable, renderPeakTable } from "./spectrum_tables.js";
import { getPeriod, startTrendCharts } from "./trend_charts.js";
import { buildUrl, fetchJson, updateUrlState, urlState } from "./urls.js";

const RETRY_INTERVAL_MS = 10_000;
const Y_AXIS_WIDTH_PX = 80;

const getElement = (id) => document.getElementById(id);
const figure = getElement("signal-chart");
const plot = figure.querySelector(".plot");

let chart = null; // the last response, or null after an error
let latestRequestId = 0;
let retryTimer = null;

function getPixelWidth() {
  return Math.max(plot.clientWidth - Y_AXIS_WIDTH_PX, 200);
}

/** Return the API's URL for the page's state, with `parameters` added. */
function buildApiUrl(parameters) {
  const period = isWaterfall() && getPeriod();
  return buildUrl("/api/signal", { ...Object.fromEntries(urlState), ...period, ...parameters });
}

function fetchChart(parameters) {
  return fetchJson(buildApiUrl({ width: getPixelWidth(), ...parameters }));
}

/**
 * Fetch and render the chart for the URL. Only the latest request applies. It is repeated while a
 * service is down, or while the server could not finish its search for a window.
 */
async function loadChart(parameters = {}) {
  const requestId = ++latestRequestId;
  clearTimeout(retryTimer);
  figure.setAttribute("aria-busy", true);
  getElement("download-csv").href = buildApiUrl({ format: "csv" });
  renderControls(chart, true);
  const result = await fetchChart(parameters).catch((error) => error);
  if (requestId !== latestRequestId) return;
  chart = result instanceof Error ? null : result;
  if (result.isTransient || result.is_incomplete)
    retryTimer = setTimeout(loadChart, RETRY_INTERVAL_MS);
  if (chart) updateUrlState(chart.url_changes);
  const note = figure.querySelector(".note");
  note.textContent = chart ? chart.notes.join(" ") : result.message;
  note.hidden = !note.textContent;
  getElement("download-csv").href = buildApiUrl({ format: "csv" });
  await renderChart();
  if (requestId === latestRequestId) figure.setAttribute("aria-busy", false);
}

function formatSpeed({ rpm, rpm_source: source }) {
  return rpm ? `${formatNumber(rpm, 5)} rpm, ${source}` : source;
}

/** Return the parts of a window's caption: its time, speed, regime and length. */
function describeWindow(curve) {
  return [
    formatLocalTime(new Date(curve.time), { withSeconds: true }),
    formatSpeed(curve),
    curve.regime,
    curve.sample_count
      ? `${curve.sample_count.toLocaleString()} samples at ${curve.rate.toLocaleString()} Hz`
      : "sent as a spectrum",
  ];
}

/** Return the parts of the chart's caption. */
function describeChart() {
  const main = chart.curves[chart.main_index];
  const cutoff =
    chart.cutoff && `nothing below ${formatNumber(chart.cutoff, 2)} ${chart.frequency_unit} is shown`;
  if (!isWaterfall()) {
    const resolution = `resolution ${formatNumber(chart.resolution, 3)} ${chart.x_unit}`;
    return [...describeWindow(main), getTraceType() !== "waveform" && resolution, cutoff];
  }
  const markerSpeed = main.rpm && `markers at ${formatNumber(main.rpm)} rpm`;
  return [
    `${chart.curves.length} archived windows`,
    chart.x_unit === "orders" ? "each at its own speed" : markerSpeed,
    `highest line ${formatNumber(findValueRange(chart)[1], 3)} ${chart.y_unit}`,
    cutoff,
    `dates in ${getTimeZoneName()}`,
    "click one to open it",
  ];
}

/** Render the chart, its captions, the tables and the controls. */
async function renderChart() {
  const joinParts = (parts) => parts.filter(Boolean).join(" · ");
  const isWaveform = getTraceType() === "waveform";
  const referenceName = urlState.get("compare") === "baseline" ? "Baseline" : "Compared";
  const isSingle = chart && !isWaterfall();
  const reference = isSingle && chart.curves[chart.main_index - 1];
  renderControls(chart, false);
  renderBandControls(chart);
  figure.classList.toggle("waterfall", isWaterfall());
  getElement("signal-description").textContent = chart ? joinParts(describeChart()) : "";
  getElement("reference-description").textContent = reference
    ? `${referenceName}: ${joinParts(describeWindow(reference))}`
    : "";
  getElement("spectrum-tables").hidden = !isSingle || isWaveform;
  getElement("download-csv").hidden = !chart;
  if (!chart) return clearChart(plot);
  if (isSingle) {
    const { x_unit: unit } = chart;
    renderPeakTable(chart, (x) => applyChanges({ x: formatPosition(x, unit) }));
    renderCursorTable(chart, referenceName);
    const time = Date.parse(chart.curves[chart.main_index].time);
    for (const trend of trendCharts) if (trend.markedTime !== time) trend.markTime(time);
  }
  const buildFigure = isWaterfall() ? buildWaterfallChart : buildWindowChart;
  await drawChart(
    plot,
    buildFigure(chart, { pixelWidth: getPixelWidth(), isWaveform, referenceName }),
    (click) => handleClick(chart, click),
    (low, high) => handleDrag(chart, low, high, fetchChart),
  );
}

plot.addEventListener("keydown", (event) => {
  if (!chart || event.ctrlKey || event.metaKey || event.altKey) return;
  // A held key repeats only as fast as the server answers.
  const isThrottled = event.repeat && figure.getAttribute("aria-busy") === "true";
  if (!isThrottled && handleKey(chart, event.key)) event.preventDefault();
});
stateEvents.addEventListener("change", ({ detail }) => loadChart(detail));
addEventListener("popstate", () => loadChart());
document.addEventListener("servicerestored", () => loadChart());
initializeStream(getElement("analysis").dataset);
const stampPeriod = trackLinkPeriod({ restoresPeriod: true });
const trendCharts = startTrendCharts(
  (_sensor, at) => {
    openWindow(at);
    getElement("analysis").scrollIntoView({ behavior: "smooth", block: "nearest" });
  },
  () => {
    stampPeriod();
    if (isWaterfall()) loadChart();
  },
);
loadChart();
