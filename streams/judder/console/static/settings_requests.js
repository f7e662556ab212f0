// Posts the requests of the settings pages, and shows why one was refused.

/** An error with the server's JSON `body`. Unless it `isRefusal`, the request may have applied. */
export class RequestError extends Error {
  constructor(message, body = {}, isRefusal = false) {
    super(message[0].toUpperCase() + message.slice(1));
    Object.assign(this, { body, isRefusal });
  }
}

const csrfElement = document.querySelector("meta[name=csrf]");

/** Adopt the token of a session from another tab. Return whether it differs from `sentToken`. */
async function renewCsrfToken(sentToken) {
  const html = await (await fetch("/account")).text();
  const page = new DOMParser().parseFromString(html, "text/html");
  const token = page.querySelector("meta[name=csrf]")?.content;
  if (!token || token === sentToken) return false;
  csrfElement.content = token;
  return true;
}

/** Post `request` to `/api/settings/ACTION`, and return the response. Throw a `RequestError`. */
export async function postSettings(action, request) {
  const sendRequest = () =>
    fetch(`/api/settings/${action}`, {
      method: "POST",
      headers: { "content-type": "application/json", "x-csrf-token": csrfElement.content },
      body: JSON.stringify(request),
    });
  let response, body;
  try {
    const sentToken = csrfElement.content; // console.js may replace it during the request
    response = await sendRequest();
    if (response.status === 403 && (await renewCsrfToken(sentToken))) response = await sendRequest();
    body = await response.json();
  } catch {
    throw new RequestError("The console cannot be reached.");
  }
  if (response.status === 401) {
    body.error = "Your session has ended. Log in again in another tab, then continue.";
  }
  if (!response.ok) throw new RequestError(body.error, body, response.status < 500);
  return body;
}

export function createErrorElement(message) {
  return Object.assign(document.createElement("p"), { className: "error", textContent: message });
}

/** Run `task` while `button` is disabled. If it fails, show the cause after `prefix`. */
export async function runWithButton(button, prefix, task) {
  const refusal = document.getElementById("refusal");
  const label = button.textContent;
  refusal.replaceChildren();
  button.disabled = true;
  button.textContent = "Sending…";
  try {
    await task();
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    const message = `${error.isRefusal ? prefix : "Not confirmed."} ${error.message}`;
    if (error.body.html) refusal.innerHTML = error.body.html;
    else refusal.append(createErrorElement(message));
    if (!error.body.fields) refusal.focus();
  } finally {
    button.disabled = false;
    button.textContent = label;
  }
}
