// Trend charts. All charts on a page share one period. Each point is given as `[time in Unix
// milliseconds, value]`, in the user's units, and clicking it opens the waveform of that time.

import {
  SERIES_COLORS,
  TEXT_COLOR,
  buildLayout,
  buildVerticalLine,
  drawChart,
  escapePlotlyText,
  formatNumber,
  setPressedButton,
} from "./plotting.js";
import { buildLimitLines, buildMarkLabels, buildMarkLines } from "./trend_overlays.js";
import { buildUrl, fetchJson, updateUrlState, urlState } from "./urls.js";

const DAY_MS = 86_400_000;
const RELOAD_INTERVAL_MS = 60_000;
const TICK_SPACING_PX = 90;
const DASH_STYLES = ["solid", "dot", "dash", "dashdot"];
const METRICS_WITHOUT_ZERO_ORIGIN = ["temperature", "rpm", "load", "wear"];

const periodButtons = document.querySelector("[data-period]");
// An alarm page sets `data-from` and `data-to` around the alarm.
const defaultPeriod = periodButtons.closest("section").dataset;

/** Return the selected period that ends now, such as "30d", or "" if the period has fixed dates. */
function getRelativePeriod() {
  return urlState.has("from") ? "" : (urlState.get("period") ?? periodButtons.dataset.period);
}

/** Return the selected period as RFC 3339 times `{from, to}`. An empty `to` means now. */
export function getPeriod() {
  const relativePeriod = getRelativePeriod();
  if (relativePeriod)
    return { from: new Date(Date.now() - parseFloat(relativePeriod) * DAY_MS).toISOString() };
  const { from, to } = urlState.has("from") ? Object.fromEntries(urlState) : defaultPeriod;
  return { from, to };
}

/** Convert a local date or date and time from a Plotly axis to RFC 3339 in UTC. */
function convertAxisTimeToUtc(text) {
  return new Date(text.length > 10 ? text.replace(" ", "T") : `${text}T00:00`).toISOString();
}

/** Insert a null, which breaks the line, into each interval over 6 times the 90th percentile. */
function insertGaps(points) {
  const intervals = points.slice(1).map(([time], index) => time - points[index][0]);
  const typicalInterval = intervals.toSorted((a, b) => a - b)[Math.floor(intervals.length * 0.9)];
  return points.flatMap((point, index) =>
    intervals[index] > 6 * typicalInterval ? [point, [point[0], null]] : [point],
  );
}

/** Build the Plotly trace of one sensor. `index` selects its color and dash style. */
function buildSensorTrace({ sensor, unit, points }, index) {
  const pointsWithGaps = insertGaps(points);
  return {
    x: pointsWithGaps.map(([time]) => toLocalIsoString(time)),
    y: pointsWithGaps.map(([, value]) => value),
    text: pointsWithGaps.map(([, value]) => formatNumber(value, 3)),
    name: escapePlotlyText(sensor),
    mode: points.length < 120 ? "lines+markers" : "lines",
    marker: { size: 4 },
    line: {
      color: SERIES_COLORS[index % SERIES_COLORS.length],
      width: 1.5,
      dash: DASH_STYLES[index % DASH_STYLES.length],
    },
    hovertemplate: `%{text} ${escapePlotlyText(unit)}`,
  };
}

/** Return the distance from the point `[x, y]` to the segment between two other points. */
function computeSegmentDistance([x, y], [startX, startY], [endX, endY]) {
  const [width, height] = [endX - startX, endY - startY];
  const projection = ((x - startX) * width + (y - startY) * height) / (width ** 2 + height ** 2);
  const fraction = Math.min(Math.max(projection || 0, 0), 1);
  return Math.hypot(startX + fraction * width - x, startY + fraction * height - y);
}

/** One `<figure data-trend>`: a chart of the selected metric, with a line for each sensor. */
class TrendChart {
  /** The time of the vertical marker line in Unix milliseconds, or null for no line. */
  markedTime = null;
  sensors = [];
  marks = [];
  /** By sensor name, the visibility that the user has chosen in the legend. */
  visibilityOverrides = new Map();
  latestRequestId = 0;

  constructor(figure, onPointClick, onZoom) {
    Object.assign(this, { figure, onPointClick, onZoom });
    this.metricSelect = figure.querySelector("select");
    this.defaultMetric = this.metricSelect.value;
    this.plot = figure.querySelector(".plot");
    this.metricSelect.addEventListener("change", () => {
      updateUrlState({ [figure.dataset.trend]: this.metricSelect.value });
      this.loadData();
    });
  }

  /** Fetch the URL's metric for the period, and draw it. Only the latest request applies. */
  async loadData() {
    const requestId = ++this.latestRequestId;
    const { machine, sensor, trend: urlKey } = this.figure.dataset;
    this.metricSelect.value = urlState.get(urlKey);
    this.metricSelect.value ||= this.defaultMetric; // the URL names none of the options
    const query = { machine, sensor, metric: this.metricSelect.value, ...getPeriod() };
    this.figure.querySelector(".download").href = buildUrl("/api/trend-chart", {
      ...query,
      format: "csv",
    });
    this.figure.setAttribute("aria-busy", true);
    const { sensors, marks, note } = await fetchJson(buildUrl("/api/trend-chart", query)).catch(
      (error) => ({ sensors: [], marks: [], note: error.message }),
    );
    if (requestId !== this.latestRequestId) return;
    this.figure.querySelector(".note").textContent =
      note ?? (sensors.length ? "" : "There are no such values in this period.");
    Object.assign(this, { sensors, marks });
    await this.drawPlot();
    this.figure.setAttribute("aria-busy", false);
  }

  markTime(timeMs) {
    this.markedTime = timeMs;
    if (this.sensors.length) this.drawPlot();
  }

  /** Return the sensors that are drawn. By default they are those in `data-sensors`, or all. */
  listVisibleSensors() {
    const preferred = JSON.parse(this.figure.dataset.sensors);
    const hasPreferred = this.sensors.some(({ sensor }) => preferred.includes(sensor));
    return this.sensors.filter(
      ({ sensor }) =>
        this.visibilityOverrides.get(sensor) ?? (!hasPreferred || preferred.includes(sensor)),
    );
  }

  async drawPlot() {
    const visibleSensors = this.listVisibleSensors();
    const timeRange = this.computeTimeRange();
    const limitLines = buildLimitLines(visibleSensors);
    const shapes = [...limitLines, ...buildMarkLines(this.marks)];
    if (this.markedTime)
      shapes.push(buildVerticalLine(toLocalIsoString(this.markedTime), TEXT_COLOR, "solid", 1.5));
    const hasZeroOrigin = !METRICS_WITHOUT_ZERO_ORIGIN.includes(this.metricSelect.value);
    const layout = buildLayout(
      {
        type: "date",
        tickangle: 0,
        nticks: Math.round(this.plot.clientWidth / TICK_SPACING_PX),
        range: timeRange.map(toLocalIsoString),
        title: { text: getTimeZoneName(), font: { size: 11 }, standoff: 4 },
      },
      {
        rangemode: hasZeroOrigin ? "tozero" : "normal",
        // The margin is for the label of the highest line.
        autorangeoptions: { include: limitLines.map(({ y0 }) => 1.15 * y0) },
      },
      {
        shapes,
        annotations: buildMarkLabels(this.marks, timeRange, this.plot.clientWidth),
        showlegend: this.sensors.length > 1,
        // The labels of the marks are between the legend and the plot.
        legend: { orientation: "h", x: 0, y: this.marks.length ? 1.12 : 1, yanchor: "bottom" },
        hoverdistance: -1,
        // On a touch screen, dragging must scroll the page instead of zooming.
        dragmode: matchMedia("(hover: hover)").matches && "zoom",
      },
    );
    const data = this.sensors.map((sensor, index) => ({
      ...buildSensorTrace(sensor, index),
      visible: visibleSensors.includes(sensor) || "legendonly",
    }));
    await drawChart(this.plot, { data, layout }, (click) => this.handleClick(click), this.onZoom);
    this.plot.removeAllListeners("plotly_legendclick");
    this.plot.on("plotly_legendclick", ({ curveNumber }) => this.toggleSensor(curveNumber));
  }

  /** Show or hide a sensor with its limits. Returning false cancels Plotly's own toggle. */
  toggleSensor(index) {
    const sensor = this.sensors[index];
    this.visibilityOverrides.set(sensor.sensor, !this.listVisibleSensors().includes(sensor));
    this.drawPlot();
    return false;
  }

  /** Return the x range in Unix milliseconds. A relative period starts at the first point. */
  computeTimeRange() {
    const { from, to } = getPeriod();
    const firstTime = Math.min(
      ...this.sensors.map(({ points }) => points[0][0]),
      this.marks[0]?.time ?? Infinity,
    );
    const start = getRelativePeriod() && firstTime < Infinity ? firstTime : Date.parse(from);
    return [start, to ? Date.parse(to) : Math.max(Date.now(), this.marks.at(-1)?.time ?? 0)];
  }

  /**
   * Call `onPointClick` for the line that is nearest to the pointer. Plotly reports only the points
   * at one time, which lack a sensor that sends at other times.
   */
  handleClick({ event }) {
    const area = this.plot.querySelector(".nsewdrag").getBoundingClientRect();
    const [startMs, endMs] = this.plot.layout.xaxis.range.map((text) =>
      Date.parse(convertAxisTimeToUtc(text)),
    );
    const [bottom, top] = this.plot.layout.yaxis.range;
    const pointer = [event.clientX, event.clientY];
    let nearest = { distance: Infinity };
    for (const sensor of this.listVisibleSensors()) {
      const positions = sensor.points.map(([time, value]) => [
        area.left + (area.width * (time - startMs)) / (endMs - startMs),
        area.top + (area.height * (top - value)) / (top - bottom),
      ]);
      positions.forEach((start, index) => {
        const end = positions[index + 1] ?? start;
        const distance = computeSegmentDistance(pointer, start, end);
        const isEndNearer = Math.abs(end[0] - pointer[0]) < Math.abs(start[0] - pointer[0]);
        if (distance < nearest.distance)
          nearest = { distance, sensor, time: sensor.points[index + isEndNearer][0] };
      });
    }
    const { sensor, time } = nearest;
    if (sensor) this.onPointClick(sensor.sensor, new Date(time).toISOString(), sensor.view);
  }
}

/**
 * Load all trend charts of the page, and reload them every minute while the period ends now.
 * `onPointClick` receives the sensor name and the RFC 3339 time of a clicked point, and the query
 * parameters of the sensor page that show the chart's metric. Return the charts.
 */
export function startTrendCharts(onPointClick, onPeriodChange = () => {}) {
  const charts = [...document.querySelectorAll("[data-trend]")].map(
    (figure) => new TrendChart(figure, onPointClick, handleZoom),
  );

  function reloadCharts() {
    setPressedButton(periodButtons, getRelativePeriod());
    for (const chart of charts) chart.loadData();
  }

  function setPeriod(changes) {
    updateUrlState(changes);
    reloadCharts();
    onPeriodChange();
  }

  function handleZoom(from, to) {
    setPeriod({ period: null, from: convertAxisTimeToUtc(from), to: convertAxisTimeToUtc(to) });
  }

  periodButtons.addEventListener("click", ({ target }) => {
    if (target.value) setPeriod({ period: target.value, from: null, to: null });
  });
  addEventListener("popstate", reloadCharts);
  for (const eventType of ["servicerestored", "actionsent"])
    document.addEventListener(eventType, reloadCharts);
  reloadCharts();
  setInterval(() => {
    if (!document.hidden && !getPeriod().to) reloadCharts();
  }, RELOAD_INTERVAL_MS);
  return charts;
}
