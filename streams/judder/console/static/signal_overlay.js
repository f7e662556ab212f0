// Builds the Plotly shapes and annotations on top of the signal page's chart: the markers, the
// cursor, the points that the cursor reads, and the plant file's bands.

import {
  ALARM_COLOR,
  MUTED_COLOR,
  buildVerticalLine,
  escapePlotlyText,
} from "./plotting.js";

const CURSOR_COLOR = "#c2571a";
const BAND_COLOR = "#2a7f62";
const MAX_LABEL_ROWS = 5;
const READING_RADIUS_PX = 3.5;

/** Build the annotation that labels a vertical line, `row` text rows below the chart's top. */
function buildLineLabel(x, text, color, row, isLeftward) {
  return {
    x,
    text: escapePlotlyText(text),
    font: { size: 11, color },
    yref: "paper",
    y: 1,
    xanchor: isLeftward ? "right" : "left",
    yanchor: "top",
    yshift: -15 * row,
    showarrow: false,
    bgcolor: "#fffc",
    borderpad: 0,
  };
}

/** Build the circle around a reading of the cursor. */
function buildReadingCircle({ x, y }, color) {
  return {
    type: "circle",
    xsizemode: "pixel",
    ysizemode: "pixel",
    xanchor: x,
    yanchor: y,
    x0: -READING_RADIUS_PX,
    x1: READING_RADIUS_PX,
    y0: -READING_RADIUS_PX,
    y1: READING_RADIUS_PX,
    line: { color, width: 1.5 },
  };
}

function buildBandArea({ name, low, high }) {
  return {
    type: "rect",
    x0: low,
    x1: high,
    yref: "paper",
    y0: 0,
    y1: 1,
    layer: "below",
    fillcolor: "rgba(42,127,98,0.08)",
    line: { width: 0 },
    label: {
      text: escapePlotlyText(name),
      textposition: "middle center",
      textangle: -90,
      font: { size: 11, color: BAND_COLOR },
    },
  };
}

/**
 * Build the `shapes` and `annotations` of `chart`. Overlapping labels are stacked. Where the rows
 * are full, the markers with the lowest peaks are omitted.
 */
export function buildOverlay({ low, high, bands, readings }, pixelWidth) {
  const isVisible = (line) => line && line.x >= low && line.x <= high;
  const markerLines = readings.markers
    .toSorted((a, b) => b.amplitude - a.amplitude)
    .map((marker) => ({
      ...marker,
      color: marker.is_highlighted ? ALARM_COLOR : MUTED_COLOR,
      dash: "dot",
    }));
  const cursorStyle = { color: CURSOR_COLOR, dash: "dash", isCursor: true };
  const lines = [
    ...markerLines.filter((line) => line.is_highlighted),
    ...readings.cursor_lines.map((line) => ({ ...line, ...cursorStyle })),
    ...markerLines.filter((line) => !line.is_highlighted),
  ].filter(isVisible);
  const shapes = bands.filter((band) => band.high > low && band.low < high).map(buildBandArea);
  const annotations = [];
  const spansByRow = Array.from({ length: MAX_LABEL_ROWS }, () => []); // of labels, in pixels
  for (const { x, label, color, dash, isCursor } of lines) {
    const position = ((x - low) / (high - low)) * pixelWidth;
    const width = 6.8 * label.length + 6;
    const isLeftward = position + width > pixelWidth;
    const start = isLeftward ? position - width : position;
    const row = spansByRow.findIndex((spans) =>
      spans.every(([left, right]) => right < start || left > start + width),
    );
    if (row >= 0 || isCursor) shapes.push(buildVerticalLine(x, color, dash));
    if (row >= 0) {
      spansByRow[row].push([start, start + width]);
      annotations.push(buildLineLabel(x, label, color, row, isLeftward));
    }
  }
  for (const { main, reference } of readings.cursor_rows) {
    if (isVisible(reference)) shapes.push(buildReadingCircle(reference, MUTED_COLOR));
    if (isVisible(main)) shapes.push(buildReadingCircle(main, CURSOR_COLOR));
  }
  return { shapes, annotations };
}
