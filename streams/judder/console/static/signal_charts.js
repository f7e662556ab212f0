// Builds the Plotly data and layout of the signal page's chart: one window with an optional
// reference window, or a waterfall. `chart` is the response of `/api/signal`.

import { SERIES_COLORS, buildLayout, formatNumber } from "./plotting.js";
import { buildOverlay } from "./signal_overlay.js";

const REFERENCE_COLOR = "#9aa5b0";
const SPECTRUM_RANGE_DB = 80;
const WATERFALL_RANGE_DB = 40;
// The height of a waterfall's highest peak, as a fraction of the height of all its rows.
const WATERFALL_PEAK_FRACTION = 0.3;
const MAX_WATERFALL_TICKS = 8;
const DAY_MS = 86_400_000;

/** Return the lowest and the highest y value of all curves of `chart`. */
export function findValueRange({ curves }) {
  const extremes = curves.flatMap(({ y }) => (y.length ? [Math.min(...y), Math.max(...y)] : []));
  return extremes.length ? [Math.min(...extremes), Math.max(...extremes)] : [0, 0];
}

function buildXAxis({ low, high, x_unit: unit }) {
  return { range: [low, high], exponentformat: "none", title: { text: unit, standoff: 4 } };
}

/** Return the y range of one window. A spectrum's leaves room for the labels above its peaks. */
function computeYRange(chart, isWaveform) {
  const [min, max] = findValueRange(chart);
  const margin = (max - min) / 20 || 1;
  if (isWaveform) return [min - margin, max + margin];
  return chart.is_decibel_scale ? [max - SPECTRUM_RANGE_DB, max + 12] : [0, 1.35 * max || 1];
}

/** Build the chart of a window, drawn over its reference, which is called `referenceName`. */
export function buildWindowChart(chart, { pixelWidth, isWaveform, referenceName }) {
  const data = chart.curves.map(({ x, y, time }, index) => {
    const isMain = index === chart.main_index;
    return {
      x,
      y,
      name: (isMain ? "" : `${referenceName}, `) + formatLocalTime(new Date(time)),
      mode: "lines",
      line: isMain ? { color: SERIES_COLORS[0], width: 1.1 } : { color: REFERENCE_COLOR, width: 3 },
      hovertemplate: `%{x:.6~r} ${chart.x_unit}: %{y:.3~g}<extra></extra>`,
    };
  });
  const yAxis = {
    range: computeYRange(chart, isWaveform),
    title: { text: chart.y_unit, standoff: 4 },
  };
  const overrides = { ...buildOverlay(chart, pixelWidth), showlegend: data.length > 1 };
  return { data, layout: buildLayout(buildXAxis(chart), yAxis, overrides) };
}

/** Build a waterfall's date ticks. They include the time of day if it spans less than 8 days. */
function buildWaterfallTicks(spectra) {
  const stride = Math.ceil(spectra.length / MAX_WATERFALL_TICKS);
  const tickvals = [...spectra.keys()].filter((row) => (spectra.length - 1 - row) % stride === 0);
  const isShortPeriod = Date.parse(spectra.at(-1).time) - Date.parse(spectra[0].time) < 8 * DAY_MS;
  const format = {
    month: "short",
    day: "numeric",
    ...(isShortPeriod ? { hour: "2-digit", minute: "2-digit" } : {}),
  };
  return {
    tickvals,
    ticktext: tickvals.map((row) => new Date(spectra[row].time).toLocaleString(undefined, format)),
  };
}

/**
 * Build a waterfall. The oldest spectrum is in front, at the bottom. Each is filled so that it
 * covers those behind it.
 */
export function buildWaterfallChart(chart, { pixelWidth }) {
  const { curves } = chart;
  const [, max] = findValueRange(chart);
  const peakHeight = Math.max(WATERFALL_PEAK_FRACTION * curves.length, 1); // in rows
  const computeHeight = (value) =>
    chart.is_decibel_scale ? Math.max(1 + (value - max) / WATERFALL_RANGE_DB, 0) : value / (max || 1);
  const data = curves.map(({ x, y, time, rpm }, row) => ({
    x,
    y: y.map((value) => row + peakHeight * computeHeight(value)),
    customdata: y,
    meta: time,
    mode: "lines",
    fill: "tozeroy",
    fillcolor: "rgba(255,255,255,0.75)",
    line: { color: SERIES_COLORS[0], width: 1 },
    hovertemplate:
      `${formatLocalTime(new Date(time))}${rpm ? `, ${formatNumber(rpm)} rpm` : ""}<br>` +
      `%{x:.6~r} ${chart.x_unit}: %{customdata:.3~g} ${chart.y_unit}<extra></extra>`,
  }));
  const yAxis = {
    range: [-0.3, curves.length + peakHeight],
    ...buildWaterfallTicks(curves),
    showgrid: false,
  };
  const overlay = buildOverlay(chart, pixelWidth);
  for (const shape of overlay.shapes) shape.layer = "above";
  const overrides = { ...overlay, showlegend: false, hovermode: "closest" };
  return { data: data.toReversed(), layout: buildLayout(buildXAxis(chart), yAxis, overrides) };
}
