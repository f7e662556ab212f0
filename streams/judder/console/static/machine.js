// Runs on pages with only trend charts. Clicking a point opens the sensor page at that time.

import { trackLinkPeriod } from "./link_period.js";
import { startTrendCharts } from "./trend_charts.js";
import { buildUrl, urlState } from "./urls.js";

const { machine } = document.querySelector("[data-trend]").dataset;
// The query parameters of the sensor page view that shows the alarm's fault best.
const evidenceView = JSON.parse(
  document.querySelector("[data-evidence-view]")?.dataset.evidenceView ?? "{}",
);

function openSignalPage(sensor, at, metricView) {
  // The severity has no signal of its own.
  const view = metricView.metric === "severity" ? evidenceView : metricView;
  const period = Object.fromEntries(["period", "from", "to"].map((key) => [key, urlState.get(key)]));
  location.href = buildUrl("/sensor", { machine, sensor, at, ...view, ...period });
}

startTrendCharts(openSignalPage, trackLinkPeriod({ restoresPeriod: false }));

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-show-metric]");
  const figure = button?.closest("[data-component]").querySelector("[data-trend]");
  if (!figure) return;
  const select = figure.querySelector("select");
  select.value = button.dataset.showMetric;
  select.dispatchEvent(new Event("change"));
  figure.scrollIntoView({ behavior: "smooth", block: "nearest" });
});
