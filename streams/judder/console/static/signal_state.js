// The state of the signal page. All of it is in the URL, so a link reproduces any view. Its keys
// are those of `SignalOptions` in services/signals/options.py.
//
// The server converts every position on the x axis. A position therefore carries the name of its
// unit, as in "1800CPM", until a response replaces it with a number in the unit of `axis`.

import { formatNumber } from "./plotting.js";
import { updateUrlState, urlState } from "./urls.js";

const DEFAULT_OPTIONS = {
  view: "spectrum",
  of: "spectrum",
  axis: "hz",
  scale: "linear",
  cursor: "harmonics",
  component: "",
};
export const ZOOM_KEYS = ["low", "high"];
export const CURSOR_KEYS = ["x", "spacing"];
export const DEFAULT_ZOOM = { low: null, high: null };

/** Fires "change" when the URL needs new data. The event's `detail` has extra query parameters. */
export const stateEvents = new EventTarget();
const zoomByTraceType = new Map();

export function getOption(key) {
  return urlState.get(key) ?? DEFAULT_OPTIONS[key];
}

export function isWaterfall() {
  return getOption("view") === "waterfall";
}

/** Return "spectrum", "envelope" or "waveform". For a waterfall, return the type of its rows. */
export function getTraceType() {
  return getOption(isWaterfall() ? "of" : "view");
}

/** Return the unit of a bare number in the URL parameter `key`, for the given `axis`. */
export function getAxisUnit(key, axis = getOption("axis")) {
  const isTime = ZOOM_KEYS.includes(key) && getTraceType() === "waveform";
  if (axis === "orders") return isTime ? "turns" : "orders";
  return isTime ? "s" : "Hz";
}

export function formatPosition(value, unit) {
  return formatNumber(Math.max(value, 0), 8) + unit;
}

/** Return the positions under `keys`, each with its unit, so that another `axis` cannot move them. */
function getPositionsWithUnits(keys) {
  const entries = keys.map((key) => {
    const position = urlState.get(key);
    return [key, /\d$/.test(position) ? position + getAxisUnit(key) : position];
  });
  return Object.fromEntries(entries);
}

/**
 * Put the page's `stream` into the URL. A link to a view that needs samples, such as an alarm's
 * link to the envelope, shows the spectrum if the stream has only spectra.
 */
export function initializeStream({ stream, spectraOnly }) {
  const lacksView = spectraOnly !== undefined && getTraceType() !== "spectrum";
  const view = isWaterfall() ? "waterfall" : null;
  updateUrlState({ stream, ...(lacksView && { view, of: null, ...DEFAULT_ZOOM }) });
}

/** Write `changes` to the URL, and request its data. Back undoes a change of the view. */
export function applyChanges(changes, requestParameters = {}) {
  updateUrlState(changes, { addsHistoryEntry: "view" in changes });
  stateEvents.dispatchEvent(new CustomEvent("change", { detail: requestParameters }));
}

/** Apply a click in a button group. Each trace type keeps its own zoom. */
export function selectOption(key, value) {
  if (value === getOption(key)) return;
  const changes = { [key]: value === DEFAULT_OPTIONS[key] ? null : value };
  if (key === "axis") {
    Object.assign(changes, getPositionsWithUnits([...ZOOM_KEYS, ...CURSOR_KEYS]));
  } else if (key === "component") {
    Object.assign(changes, DEFAULT_ZOOM);
  } else if (key === "view" || key === "of") {
    const previousType = getTraceType();
    const rowType = previousType === "envelope" ? "envelope" : "spectrum";
    const traceType = value === "waterfall" ? rowType : value;
    if (key === "view") changes.of = value === "waterfall" && rowType === "envelope" ? rowType : null;
    zoomByTraceType.set(previousType, getPositionsWithUnits(ZOOM_KEYS));
    Object.assign(changes, zoomByTraceType.get(traceType) ?? DEFAULT_ZOOM);
  }
  applyChanges(changes);
}

/** Show the window nearest to the RFC 3339 time `at`, and leave the waterfall if it is shown. */
export function openWindow(at) {
  applyChanges({ at, rpm: null, ...(isWaterfall() && { view: getTraceType(), of: null }) });
}

/** Set the speed of the window at `time` only. An empty `rpm` restores the window's own speed. */
export function enterSpeed(time, rpm) {
  const entries = urlState.get("speeds")?.split(",") ?? [];
  const others = entries.filter((entry) => !entry.startsWith(`${time}_`));
  applyChanges({ speeds: [...others, ...(rpm ? [`${time}_${rpm}`] : [])].join(",") });
}
