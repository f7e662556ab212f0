// The colors, layout, number format and Plotly calls that all charts share.

export const SERIES_COLORS = ["#14579e", "#c2571a", "#2a7f62", "#7a4ba0", "#56626e", "#a08400"];
export const TEXT_COLOR = "#17212b";
export const MUTED_COLOR = "#56626e";
export const ALARM_COLOR = "#a3191b";
export const WATCH_COLOR = "#8a5a00";

const PLOTLY_CONFIG = {
  displayModeBar: false,
  responsive: true,
  doubleClick: false,
  showTips: false,
};

// Plotly's deferred script runs after the page's modules, so that the server computes the charts'
// data while the browser evaluates it.
const plotlyLoad = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

/** Escape `text` for Plotly, which interprets HTML tags and `%{...}` placeholders. */
export function escapePlotlyText(text) {
  return text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Round `value` to `significantDigits`, without trailing zeros. NaN or null gives a dash. */
export function formatNumber(value, significantDigits = 4) {
  return Number.isFinite(value) ? String(Number(value.toPrecision(significantDigits))) : "–";
}

/** Build a Plotly layout from the default style, the options of each axis, and `overrides`. */
export function buildLayout(xAxis, yAxis, overrides = {}) {
  const axisStyle = {
    type: "linear", // otherwise Plotly tries to parse the values as dates
    gridcolor: "#e8ecf0",
    zeroline: false,
    automargin: true,
    ticklabeloverflow: "allow", // any other value forces a page layout for each label
    linecolor: "#a9b4bf",
  };
  return {
    // Plotly draws a chart twice if `automargin` must enlarge a margin.
    margin: {
      l: yAxis.title || yAxis.ticktext ? 64 : 48,
      r: 16,
      t: overrides.showlegend ? 36 : 24,
      b: xAxis.type === "date" ? 60 : 46, // a date has two lines
    },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: MUTED_COLOR },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x",
    xaxis: { ...axisStyle, ...xAxis },
    yaxis: { ...axisStyle, fixedrange: true, exponentformat: "e", ...yAxis },
    ...overrides,
  };
}

/** Build a Plotly shape that spans the chart's height at `x`. */
export function buildVerticalLine(x, color, dash = "solid", width = 1) {
  const line = { color, dash, width };
  return { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line, layer: "below" };
}

/**
 * Draw a chart in the element `plot`. The first call also registers the handlers: `onClick`
 * receives Plotly's click event, and `onZoom` the start and end of the dragged x range.
 */
export async function drawChart(plot, { data, layout }, onClick, onZoom) {
  await plotlyLoad;
  const isFirstDraw = !isDrawn(plot);
  await Plotly.react(plot, data, layout, PLOTLY_CONFIG);
  if (isFirstDraw) {
    plot.on("plotly_click", onClick);
    plot.on("plotly_relayout", (update) => {
      if ("xaxis.range[0]" in update) onZoom(update["xaxis.range[0]"], update["xaxis.range[1]"]);
    });
  }
}

export async function clearChart(plot) {
  if (isDrawn(plot)) await Plotly.react(plot, [], {});
}

/** Return whether Plotly has drawn in `plot`, which gives the element an `on` method. */
function isDrawn(plot) {
  return Boolean(plot.on);
}

/** Set `aria-pressed` on the button in `group` that has `value`, and clear it on the others. */
export function setPressedButton(group, value) {
  for (const button of group.querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.value === value);
  }
}

export function createButton(text, onClick) {
  const button = Object.assign(document.createElement("button"), {
    type: "button",
    textContent: text,
  });
  button.addEventListener("click", onClick);
  return button;
}
