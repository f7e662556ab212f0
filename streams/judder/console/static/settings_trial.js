// Shows a limit or a band of the machine form against a sensor's history, below its inputs.

import { ALARM_COLOR, SERIES_COLORS, WATCH_COLOR, buildLayout } from "./plotting.js";
import { listRows, markErrors, readDraft, readValues } from "./settings_draft.js";
import { postSettings } from "./settings_requests.js";

const panel = document.getElementById("trial");
const [sensorSelect, periodSelect] = panel.querySelectorAll("select");
const [status, summary] = panel.querySelectorAll("#trial-status, #trial-summary");
const plot = panel.querySelector(".plot");

let tryButton = null; // that opened the panel
let latestRequestId = 0;
let plotlyLoad = null;
let isRetryable = false; // whether the last trial failed because a service was down

/** Load Plotly on first use, because it is larger than all the rest of the page. */
function loadPlotly() {
  plotlyLoad ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: panel.dataset.plotly });
    script.addEventListener("load", resolve);
    script.addEventListener("error", () => {
      plotlyLoad = null;
      reject(new Error("The console cannot be reached."));
    });
    document.head.append(script);
  });
  return plotlyLoad;
}

function drawTrial({ times, values, limits, episodes, unit }) {
  const getColor = (level) => (level === "watch" ? WATCH_COLOR : ALARM_COLOR);
  const x = times.map(toLocalIsoString);
  const mode = times.length < 200 ? "lines+markers" : "lines";
  const history = { x, y: values, mode, name: unit, showlegend: false };
  const limitLines = Object.entries(limits).map(([level, value]) => ({
    x: [x[0], x.at(-1)],
    y: [value, value],
    mode: "lines",
    name: level,
    line: { color: getColor(level), dash: level === "watch" ? "dot" : "dash" },
    hoverinfo: "skip",
  }));
  const shapes = episodes.map(([start, end, urgency]) => ({
    type: "rect",
    layer: "below",
    x0: toLocalIsoString(start),
    x1: toLocalIsoString(end),
    yref: "paper",
    y0: 0,
    y1: 1,
    opacity: 0.18,
    fillcolor: getColor(urgency),
    line: { color: getColor(urgency), width: 2 }, // so that a short one is visible
  }));
  const yAxis = { title: { text: unit }, rangemode: "tozero", hoverformat: ".3~g" };
  const layout = buildLayout({ type: "date" }, yAxis, { shapes, colorway: SERIES_COLORS });
  const config = { displayModeBar: false, responsive: true, showTips: false };
  return Plotly.react(plot, [history, ...limitLines], layout, config);
}

async function runTrial() {
  const requestId = ++latestRequestId;
  const quantity = tryButton.dataset.try;
  const target =
    quantity === "band" ? listRows("bands").indexOf(tryButton.closest("[data-row]")) : quantity;
  const sensor = sensorSelect.value;
  panel.classList.add("outdated");
  panel.setAttribute("aria-busy", true);
  status.textContent = "Trying…";
  isRetryable = false;
  try {
    if (!sensor && "partial" in document.body.dataset)
      throw new Error("The sensors were not known when this page was loaded. Add one above.");
    if (!sensor) throw new Error("No sensor of this machine has sent anything yet.");
    const request = { draft: readDraft(), sensor, period: periodSelect.value, target };
    const [trial] = await Promise.all([postSettings("trial", request), loadPlotly()]);
    if (requestId !== latestRequestId) return;
    plot.hidden = false;
    summary.innerHTML = trial.html;
    localizeTimeElements(summary);
    await drawTrial(trial);
    status.textContent = "";
    panel.classList.remove("outdated");
  } catch (error) {
    if (requestId !== latestRequestId) return;
    plot.hidden = true;
    summary.replaceChildren();
    status.textContent = error.message;
    isRetryable = error.isRefusal === false;
    markErrors(error.body?.fields ?? [])[0]?.focus();
  }
  panel.setAttribute("aria-busy", false);
}

/** Return the sensors to which the limit or band in `row` applies. */
function listSensors(row) {
  const sensorRows = listRows("sensors");
  if (sensorRows.includes(row)) return [readValues(row).name];
  const names = sensorRows.map((sensorRow) => readValues(sensorRow).name).filter(Boolean);
  const restriction = readValues(row).sensors?.trim();
  if (!restriction) return names;
  return names.includes(restriction) ? [restriction] : restriction.split(/\s*,\s*/);
}

/** Move the panel below the limit or band that `button` belongs to, and try that. */
export function openTrial(button) {
  const previous = sensorSelect.value;
  const sensors = listSensors(button.closest("[data-row]"));
  sensorSelect.replaceChildren(
    ...sensors.map((name) => new Option(name, name, false, name === previous)),
  );
  if (button !== tryButton) {
    plot.hidden = true;
    summary.replaceChildren();
  }
  tryButton = button;
  button.closest("[data-trial-anchor]").after(panel);
  panel.hidden = false;
  runTrial();
}

/** Dim the result, because the form no longer has the values that were tried. */
export function markTrialOutdated() {
  latestRequestId++;
  isRetryable = false;
  panel.classList.add("outdated");
  panel.setAttribute("aria-busy", false);
  status.textContent = "The form has changed. Press Try again.";
}

document.addEventListener("servicerestored", () => isRetryable && !panel.hidden && runTrial());
sensorSelect.addEventListener("change", runTrial);
periodSelect.addEventListener("change", runTrial);
panel.querySelector("#trial-close").addEventListener("click", () => {
  panel.hidden = true;
  tryButton.focus();
});
