// The Plotly shapes and annotations that a trend chart draws over its points: the limits, and the
// marks of notes and repairs.

import {
  ALARM_COLOR,
  MUTED_COLOR,
  WATCH_COLOR,
  buildVerticalLine,
  escapePlotlyText,
  formatNumber,
} from "./plotting.js";

const REPAIR_COLOR = "#2a7f62";
// The labels have different positions, because a wide y range brings the lines close together.
const LIMIT_STYLES = {
  alarm: { color: ALARM_COLOR, dash: "dash", textposition: "start" },
  watch: { color: WATCH_COLOR, dash: "dash", textposition: "middle" },
  baseline: { color: MUTED_COLOR, dash: "dot", textposition: "end" },
};
const MARK_WIDTH_PX = 70;
const HOVER_LINE_PATTERN = /\S.{0,39}(?=\s|$)|\S{40}/gu;
const MAX_HOVER_LINES = 12;

/** Return the ratio of a sensor's last value to its lowest limit, or 0 if it has none. */
function computeLimitRatio({ points, limits }) {
  const values = limits.filter(({ level }) => level !== "baseline").map(({ value }) => value);
  return points.at(-1)[1] / Math.min(...values);
}

/** Build the limit lines. If those of `sensors` differ, the sensor nearest to its limit is used. */
export function buildLimitLines(sensors) {
  if (!sensors.length) return [];
  const [{ sensor, limits }] = sensors.toSorted(
    (a, b) => computeLimitRatio(b) - computeLimitRatio(a),
  );
  return limits.map(({ level, value, source, is_relative: isRelative }) => {
    const { color, dash, textposition } = LIMIT_STYLES[level];
    const isShared = sensors.every((other) => other.limits.some((line) => line.value === value));
    // If a level has both kinds of limit, the relative one is lower, and is labelled below.
    const isBelowAbsolute =
      isRelative && limits.some((line) => line.level === level && !line.is_relative);
    const name = source ? `${source} ${level}` : level;
    const text = `${name} ${formatNumber(value, 3)}${isShared ? "" : ` (${sensor})`}`;
    return {
      type: "line",
      name: level,
      xref: "paper",
      x0: 0,
      x1: 1,
      y0: value,
      y1: value,
      layer: "above",
      line: { color, dash, width: 1 },
      label: {
        text: escapePlotlyText(text),
        textposition,
        yanchor: isBelowAbsolute ? "top" : "bottom",
        padding: 1,
        font: { size: 11, color },
      },
    };
  });
}

function getMarkColor(marks) {
  return marks.some(({ kind }) => kind === "repaired") ? REPAIR_COLOR : MUTED_COLOR;
}

export function buildMarkLines(marks) {
  return marks.map((mark) =>
    buildVerticalLine(toLocalIsoString(mark.time), getMarkColor([mark]), "dot", 1.5),
  );
}

/** Build the labels of `marks`. Those that would overlap in a chart of `widthPx` share one label. */
export function buildMarkLabels(marks, [startMs, endMs], widthPx) {
  const labelDurationMs = ((endMs - startMs) * MARK_WIDTH_PX) / widthPx;
  const groups = [];
  for (const mark of marks) {
    if (mark.time - groups.at(-1)?.[0].time < labelDurationMs) groups.at(-1).push(mark);
    else groups.push([mark]);
  }
  return groups.map((group) => {
    const { label, time } = group.find(({ kind }) => kind === "repaired") ?? group[0];
    const lines = group.flatMap((mark) => [
      formatLocalTime(new Date(mark.time)),
      ...mark.text.match(HOVER_LINE_PATTERN),
    ]);
    if (lines.length > MAX_HOVER_LINES) lines.splice(MAX_HOVER_LINES, Infinity, "…");
    return {
      x: toLocalIsoString(time),
      xanchor: endMs - time < labelDurationMs ? "right" : "center",
      yref: "paper",
      y: 1,
      yanchor: "bottom",
      showarrow: false,
      text: group.length > 1 ? `${label} +${group.length - 1}` : label,
      hovertext: lines.map(escapePlotlyText).join("<br>"),
      hoverlabel: { bgcolor: "#fff" },
      font: { size: 11, color: getMarkColor(group) },
    };
  });
}
