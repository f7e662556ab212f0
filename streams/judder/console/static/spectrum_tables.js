// Renders the peak table and the cursor table. `chart` is the response of `/api/signal`.

import { createButton, formatNumber } from "./plotting.js";

const NOISE_CAPTION = "A level in italics is not a peak above the noise.";

function formatChange(decibels) {
  if (decibels === null) return "–";
  const size = Math.abs(decibels).toFixed(1);
  return `${size === "0.0" ? "" : decibels < 0 ? "−" : "+"}${size} dB`;
}

/** Build the cell content for the amplitude of `reading`, which is null outside its spectrum. */
function buildAmplitude(reading) {
  return Object.assign(document.createElement("span"), {
    textContent: formatNumber(reading?.amplitude, 3),
    className: reading && !reading.is_tone ? "noise" : "",
  });
}

function formatFrequency(reading) {
  return formatNumber(reading?.frequency, 5);
}

/** Replace the content of `table`. Each cell of `rows` is a string or a DOM node. */
function renderTable(table, headings, rows) {
  const listButtons = () => [...table.querySelectorAll("button")];
  const focusIndex = listButtons().indexOf(document.activeElement);
  table.replaceChildren();
  const headingRow = table.createTHead().insertRow();
  for (const heading of headings)
    headingRow.appendChild(document.createElement("th")).textContent = heading;
  const body = table.createTBody();
  for (const cells of rows) {
    const row = body.insertRow();
    for (const cell of cells) row.insertCell().append(cell);
  }
  if (table.querySelector(".noise")) table.createCaption().textContent = NOISE_CAPTION;
  listButtons()[focusIndex]?.focus({ preventScroll: true });
}

/** List the highest peaks in the visible range. `onPeakClick` receives a clicked peak's x value. */
export function renderPeakTable(chart, onPeakClick) {
  const rows = chart.readings.peaks.map(({ reading, matches }) => [
    createButton(formatFrequency(reading), () => onPeakClick(reading.x)),
    formatNumber(reading.order),
    buildAmplitude(reading),
    matches.join(" or "),
  ]);
  const headings = [chart.frequency_unit, "Order", chart.amplitude_unit, "Matches"];
  renderTable(document.getElementById("peak-table"), headings, rows);
}

/** List the amplitude at each cursor line, and that of the same line in the reference window. */
export function renderCursorTable(chart, referenceName) {
  const hasReference = chart.curves.length > 1;
  const rows = chart.readings.cursor_rows.map(({ label, main, reference, change_db: change }) => [
    label,
    formatFrequency(main),
    formatNumber(main?.order),
    buildAmplitude(main),
    ...(hasReference ? [buildAmplitude(reference), formatChange(change)] : []),
  ]);
  const headings = ["Line", chart.frequency_unit, "Order", chart.amplitude_unit];
  if (hasReference) headings.push(referenceName, "Change");
  const hint = ["Click a peak, or choose a fault frequency."];
  const table = document.getElementById("cursor-table");
  table.classList.toggle("compared", hasReference);
  renderTable(table, rows.length ? headings : hint, rows);
}
