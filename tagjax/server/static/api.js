// Requests to the server, and the banner that reports their failure.

// A relative URL would inherit credentials from the page's own, and fetch refuses those.
const BASE_URL = location.origin + location.pathname;
const banner = document.getElementById("error");

/** Fetch `path`. A failure throws an Error with the server's message, `status` and `body`. */
export async function sendRequest(path, options = {}) {
  let response;
  try {
    response = await fetch(new URL(path, BASE_URL), options);
  } catch {
    throw new Error("The server does not answer. Check that tagjax serve is running.");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  const message = body.detail ?? `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, body });
}

/** GET `path` with the non-empty `parameters`, and return the parsed response. */
export async function getJson(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== ""));
  return (await sendRequest(`${path}?${query}`)).json();
}

/** POST `body` to `path` as JSON, and return the parsed response. */
export async function postJson(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await sendRequest(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** Show `message` until it is dismissed or replaced. */
export function showError(message) {
  banner.hidden = false;
  document.getElementById("error-text").textContent = message;
}

export function hideError() {
  banner.hidden = true;
}

document.getElementById("dismiss-error").addEventListener("click", hideError);
