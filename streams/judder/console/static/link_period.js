// A period such as "Week" ends now, so a link would show another week when it is opened later.
// The URL key `as_of` therefore records when the link was copied.

import { getPeriod } from "./trend_charts.js";
import { buildUrl, updateUrlState, urlState } from "./urls.js";

const STAMP_INTERVAL_MS = 60_000;
const MAX_LINK_AGE_MS = 3_600_000; // up to which the periods count as the same

/** Insert a note below the period buttons, and return it. */
function insertNote(...content) {
  const note = Object.assign(document.createElement("p"), { id: "link-note", className: "callout" });
  note.append(...content);
  document.querySelector("[data-period]").parentElement.after(note);
  return note;
}

/**
 * Keep `as_of` current, and handle an old link. Call this before the charts are loaded, and call
 * the returned function when the period changes.
 *
 * With `restoresPeriod`, an old link shows the period that its sender saw. Otherwise it shows the
 * present, as a bookmark should, and offers the other period.
 */
export function trackLinkPeriod({ restoresPeriod }) {
  const isRelative = () => !urlState.has("from") && (restoresPeriod || urlState.has("period"));
  const linkTime = Date.parse(urlState.get("as_of"));
  const age = Date.now() - linkTime;
  let note = null;
  if (isRelative() && age > MAX_LINK_AGE_MS) {
    const from = new Date(Date.parse(getPeriod().from) - age).toISOString();
    const period = { period: null, as_of: null, from, to: new Date(linkTime).toISOString() };
    const origin = `This link is from ${formatLocalTime(new Date(linkTime))}.`;
    if (restoresPeriod) {
      updateUrlState(period);
      note = insertNote(`${origin} The period ends then. Choose a period to see the present.`);
    } else {
      const href = buildUrl(location.pathname, { ...Object.fromEntries(urlState), ...period });
      const textContent = "Show the period as it was";
      const link = Object.assign(document.createElement("a"), { href, textContent });
      note = insertNote(`${origin} The period now ends today. `, link);
    }
  }
  function stampUrl() {
    const stamp = isRelative() ? `${new Date().toISOString().slice(0, 19)}Z` : null;
    if (stamp || urlState.has("as_of")) updateUrlState({ as_of: stamp });
  }
  stampUrl();
  setInterval(stampUrl, STAMP_INTERVAL_MS);
  addEventListener("popstate", stampUrl);
  return () => {
    note?.remove();
    stampUrl();
  };
}
