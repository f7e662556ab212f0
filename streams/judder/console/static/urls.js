// Builds URLs, fetches JSON, and keeps the state of the charts in the page's query string.

const REQUEST_TIMEOUT_MS = 90_000; // longer than the server's searches for two windows

export const urlState = new URLSearchParams(location.search);

// Registered first, so that every other listener reads the state of the restored history entry.
addEventListener("popstate", () => {
  for (const key of [...urlState.keys()]) urlState.delete(key);
  for (const [key, value] of new URLSearchParams(location.search)) urlState.set(key, value);
});

/**
 * Apply `changes` to `urlState` and to the address bar. A null or empty value deletes its key.
 * With `addsHistoryEntry`, the browser's Back button returns to the previous state.
 */
export function updateUrlState(changes, { addsHistoryEntry = false } = {}) {
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") urlState.delete(key);
    else urlState.set(key, value);
  }
  const url = buildUrl(location.pathname, Object.fromEntries(urlState));
  if (addsHistoryEntry) history.pushState(null, "", url);
  else history.replaceState(null, "", url);
}

/** Build a URL from `path` and the non-empty entries of `query`. Colons stay readable in times. */
export function buildUrl(path, query) {
  const entries = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `${path}?${new URLSearchParams(entries).toString().replaceAll("%3A", ":")}`;
}

/**
 * Fetch JSON from the console's API. On failure, throw an `Error` with a message to display, whose
 * `isTransient` says whether the same request may succeed later.
 */
export async function fetchJson(url) {
  let response, body;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
    body = await response.json(); // fails for a proxy's error page
  } catch {
    throw Object.assign(new Error("The console cannot be reached."), { isTransient: true });
  }
  if (response.ok) return body;
  const message = body.error[0].toUpperCase() + body.error.slice(1);
  throw Object.assign(new Error(message), { isTransient: response.status >= 500 });
}
