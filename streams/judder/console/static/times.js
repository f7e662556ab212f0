// Formats times in the browser's time zone, and always names the zone. The server renders UTC.
// This is a classic script with global functions, because the report file also inlines it.
"use strict";

const TIME_FORMAT_OPTIONS = {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  timeZoneName: "short",
};
const MINUTE_FORMAT = new Intl.DateTimeFormat(undefined, TIME_FORMAT_OPTIONS);
const SECOND_FORMAT = new Intl.DateTimeFormat(undefined, {
  ...TIME_FORMAT_OPTIONS,
  second: "2-digit",
});

/** Format a `Date` in the browser's locale and time zone. */
function formatLocalTime(date, { withSeconds = false } = {}) {
  return (withSeconds ? SECOND_FORMAT : MINUTE_FORMAT).format(date);
}

/** Replace the text of each `<time>` element under `root` with the local time. */
function localizeTimeElements(root) {
  for (const element of root.querySelectorAll("time[datetime]")) {
    const text = formatLocalTime(new Date(element.dateTime));
    if (element.textContent !== text) element.textContent = text; // a write forces a new layout
  }
}

/** Convert Unix milliseconds to local ISO 8601 with no offset, which inputs and Plotly expect. */
function toLocalIsoString(timeMs) {
  const offsetMs = new Date(timeMs).getTimezoneOffset() * 60_000;
  return new Date(timeMs - offsetMs).toISOString().slice(0, 23);
}

function getTimeZoneName() {
  return MINUTE_FORMAT.resolvedOptions().timeZone.replaceAll("_", " ");
}

localizeTimeElements(document);
