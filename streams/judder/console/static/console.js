// Runs on every page. Refreshes the sections marked `data-live`, shows a banner when a refresh
// fails, reloads a page that an outage left incomplete, and submits a planner's actions as
// events. It dispatches "servicerestored" on the document when an outage ends.

const REFRESH_INTERVAL_MS = 10_000;
const REFRESH_TIMEOUT_MS = 8_000;
const NAVIGATION_TIMEOUT_MS = 120_000; // no event reports that a navigation was cancelled
const ERROR_DISPLAY_MS = 20_000;
const TOAST_DISPLAY_MS = 6_000;
const DEFAULT_SNOOZE_MS = 7 * 86_400_000;
const FOCUSABLE_SELECTOR = "a, button, summary, input, select";
const UNREACHABLE_MESSAGE = "The console cannot be reached.";

let lastRefreshTime = new Date();
let latestRequestId = 0;
let appliedRequestId = 0;
let navigationDeadline = 0;
let toastTimer;
let wasInterrupted = hasServiceWarning(document);

/** Localize the times under `root`, and set the minimum and default of its date inputs. */
function initializeTimeFields(root) {
  localizeTimeElements(root);
  for (const input of root.querySelectorAll("input[type=datetime-local]")) {
    input.min = toLocalIsoString(Date.now()).slice(0, 16);
    input.defaultValue = toLocalIsoString(Date.now() + DEFAULT_SNOOZE_MS).slice(0, 16);
  }
  for (const element of root.querySelectorAll(".time-zone"))
    element.textContent = getTimeZoneName();
}

/** Return whether replacing `section` would discard a click, input, a request or a recent error. */
function isSectionInUse(section) {
  return (
    section.matches(":active") ||
    "dirty" in section.dataset ||
    section.querySelector("form[aria-busy], form[data-dirty]") !== null ||
    Date.now() < section.dataset.lockedUntil
  );
}

/** Return the focusable elements of `section` that are in the row whose `data-focus-key` is `key`. */
function listFocusable(section, key) {
  return [...section.querySelectorAll(FOCUSABLE_SELECTOR)].filter(
    (element) => element.closest("[data-focus-key]")?.dataset.focusKey === key,
  );
}

/** Copy the values that were entered in the action forms of `section` to those of `newSection`. */
function copyEnteredValues(section, newSection) {
  for (const field of section.querySelectorAll(".action [name]")) {
    const selector = `.action [data-event="${field.form.dataset.event}"] [name="${field.name}"]`;
    const newField = newSection.querySelector(selector);
    if (newField && field.value !== (field.defaultValue ?? "")) newField.value = field.value;
  }
}

/** Replace `section` with `newSection`. The focus keeps its index within its row, if that remains. */
function replaceSection(section, newSection) {
  const key = document.activeElement?.closest("[data-focus-key]")?.dataset.focusKey;
  const focusIndex = listFocusable(section, key).indexOf(document.activeElement);
  copyEnteredValues(section, newSection);
  section.replaceWith(newSection);
  listFocusable(newSection, key)[focusIndex]?.focus({ preventScroll: true });
}

/** Copy each changed live section from `newPage`, unless the current section is in use. */
function updateLiveSections(newPage) {
  initializeTimeFields(newPage);
  for (const section of document.querySelectorAll("[data-live]")) {
    const newSection = newPage.getElementById(section.id);
    if (newSection && !isSectionInUse(section) && newSection.innerHTML !== section.innerHTML) {
      replaceSection(section, newSection);
    }
  }
}

/** Show `message` in the banner and dim the live sections. A null `message` restores them. */
function setConnectionError(message) {
  const banner = document.getElementById("connection-error");
  banner.textContent = message
    ? `${message} This page is from ${formatLocalTime(lastRefreshTime)}.`
    : "";
  banner.hidden = !message;
  document.body.classList.toggle("stale", Boolean(message));
}

function hasServiceWarning(page) {
  return page.querySelector("#problems .banner") !== null;
}

/** Return whether `newPage` differs in more than its live sections, which only a reload applies. */
function needsReload(newPage) {
  const [current, next] = [document.body.dataset, newPage.body.dataset];
  return current.version !== next.version || ("partial" in current && !("partial" in next));
}

/** Reload the page, unless that would discard a click or input, or abort a pending navigation. */
function reloadPageIfIdle() {
  const isInUse = document.querySelector(":active, [data-dirty], form[aria-busy]");
  if (!isInUse && !isNavigating()) location.reload();
}

function isNavigating() {
  return Date.now() < navigationDeadline;
}

/** Copy the CSRF token of `newPage`, which changes when the user logs in again in another tab. */
function updateCsrfToken(newPage) {
  const token = newPage.querySelector("meta[name=csrf]").content;
  document.querySelector("meta[name=csrf]").content = token;
  for (const input of document.querySelectorAll("input[name=csrf]")) input.value = token;
}

/** Apply the response to a refresh. Return why the page is still out of date, or null. */
function applyRefresh(status, newPage) {
  if (status === 401) return "Your session has ended. Load the page again to log in.";
  if (!newPage.querySelector("meta[name=csrf]")) return UNREACHABLE_MESSAGE; // a proxy's page
  updateCsrfToken(newPage);
  // An error page has no live section, and nothing that could be out of date.
  const isErrorPage = !document.querySelector("[data-live]");
  if (isErrorPage) {
    if (status !== 503) reloadPageIfIdle();
    return null;
  }
  if (status !== 200)
    return newPage.querySelector("main .panel p")?.textContent ?? UNREACHABLE_MESSAGE;
  if (needsReload(newPage)) {
    reloadPageIfIdle();
    // Live sections in other units than the rest of the page would mislead.
    if (document.body.dataset.version !== newPage.body.dataset.version)
      return "Your units or the console's version have changed. Load the page again.";
    if (isNavigating()) return null;
  }
  updateLiveSections(newPage);
  lastRefreshTime = new Date();
  return null;
}

/** Fetch the current page again and update its live sections. An overtaken response is ignored. */
async function refreshPage() {
  const requestId = ++latestRequestId;
  const result = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) })
    .then(async (response) => ({ status: response.status, html: await response.text() }))
    .catch(() => null);
  if (requestId < appliedRequestId) return;
  appliedRequestId = requestId;
  const errorMessage = result
    ? applyRefresh(result.status, new DOMParser().parseFromString(result.html, "text/html"))
    : UNREACHABLE_MESSAGE;
  setConnectionError(errorMessage);
  const isInterrupted = errorMessage !== null || hasServiceWarning(document);
  if (wasInterrupted && !isInterrupted) document.dispatchEvent(new Event("servicerestored"));
  wasInterrupted = isInterrupted;
}

function refreshPageIfVisible() {
  if (!document.hidden) refreshPage();
}

/** Build the body of `POST /api/events` from the non-empty fields of an action form. */
function buildEvent(form) {
  const event = { machine: form.dataset.machine, event: form.dataset.event };
  for (const [name, value] of new FormData(form)) if (value) event[name] = value;
  if (event.until && event.until !== "now") event.until = new Date(event.until).toISOString();
  return event;
}

/** Post the event of an action form. Return the error message, or null on success. */
async function postEvent(form) {
  try {
    // The server rejects the event if the alarm has changed since the revision in `seen`.
    const response = await fetch(`/api/events?seen=${encodeURIComponent(form.dataset.revision)}`, {
      method: "POST",
      headers: {
        "content-type": "application/json",
        "x-csrf-token": document.querySelector("meta[name=csrf]").content,
      },
      body: JSON.stringify(buildEvent(form)),
    });
    if (response.ok) return null;
    const cause = response.status === 401 ? "Your session has ended." : (await response.json()).error;
    return `${response.status < 500 ? "Not saved" : "Not confirmed"}: ${cause}`;
  } catch {
    return "Not confirmed: the console cannot be reached.";
  }
}

/** Submit an action form, then refresh the page and show a toast, or show the error in the form. */
async function submitActionForm(form) {
  const button = form.querySelector("button");
  const buttonLabel = button.textContent;
  const errorElement = form.querySelector(".error");
  const toast = document.getElementById("toast");
  const section = form.closest("[data-live]");
  form.setAttribute("aria-busy", true);
  button.disabled = errorElement.hidden = toast.hidden = true;
  button.textContent = "Sending…";

  const errorMessage = await postEvent(form);
  form.removeAttribute("aria-busy");
  if (errorMessage === null) {
    form.reset();
    delete section.dataset.dirty;
    delete section.dataset.lockedUntil;
    document.dispatchEvent(new Event("actionsent"));
    await refreshPage();
    toast.textContent = `${form.dataset.machineTitle}: ${form.dataset.successMessage}`;
    toast.hidden = false;
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => {
      toast.hidden = true;
    }, TOAST_DISPLAY_MS);
  } else {
    errorElement.textContent = errorMessage;
    errorElement.hidden = false;
    section.dataset.lockedUntil = Date.now() + ERROR_DISPLAY_MS;
    refreshPage(); // the other sections show what another person has done
  }
  button.disabled = false;
  button.textContent = buttonLabel;
}

document.addEventListener("submit", (event) => {
  if (event.target.dataset.event) {
    event.preventDefault();
    submitActionForm(event.target);
  }
});
for (const eventType of ["input", "click"]) {
  document.addEventListener(eventType, ({ target }) => {
    const section = target.closest?.(".action")?.closest("[data-live]");
    if (section) section.dataset.dirty = "";
  });
}
document.addEventListener("input", ({ target }) => {
  if (target.form?.matches("[method=post i]")) target.form.dataset.dirty = "";
});
addEventListener("beforeunload", () => (navigationDeadline = Date.now() + NAVIGATION_TIMEOUT_MS));
addEventListener("pageshow", ({ persisted }) => persisted && (navigationDeadline = 0));
document.getElementById("print")?.addEventListener("click", () => print());
initializeTimeFields(document);
if ("refresh" in document.body.dataset) {
  setInterval(refreshPageIfVisible, REFRESH_INTERVAL_MS);
  document.addEventListener("visibilitychange", refreshPageIfVisible);
}
