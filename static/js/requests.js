// The HIT's requests to the server, with timeouts and retries.

const HEADERS = { "X-Stage-Only": "1", "X-Instructions": document.getElementById("instructions").dataset.version };
const SLOW_RESPONSE_MS = 2000;
// Longer than the server waits for its write lock, so that retries do not queue up behind the first request.
const TIMEOUT_MS = 40000;
const RETRY_MS = 2000;
// The delay before each retry after a 5xx. Together they outlast a restart behind a proxy.
const SERVER_ERROR_DELAYS_MS = [1000, 2000, 4000, 8000];

// Resolves to { status, next, text }. The status is 0 for a redirect, which only the sign-in check sends.
export async function sendRequest(url, fields, signal) {
  const body = fields && new URLSearchParams(fields);
  // Signing in rotates the CSRF token, so the one in the form may be stale.
  const csrfToken = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
  if (csrfToken) body?.set("csrfmiddlewaretoken", csrfToken);
  const controller = new AbortController(), abortRequest = () => controller.abort();
  const timer = setTimeout(abortRequest, TIMEOUT_MS);
  signal?.addEventListener("abort", abortRequest);
  try {
    const response = await fetch(url, { method: body ? "POST" : "GET", body, headers: HEADERS, redirect: "manual", signal: controller.signal });
    return { status: response.status, next: response.headers.get("X-Go-To"), text: await response.text() };
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abortRequest);
  }
}

function sleep(ms, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, ms);
    signal.addEventListener("abort", resolve, { once: true });
  });
}

// Every step is idempotent, so it is resent without limit after a network error, and a few times after a 5xx.
// Calls `onDelay(cause)` while it waits. Resolves to the last response, or to null once `signal` aborts.
export async function postWithRetries(url, fields, onDelay, signal) {
  const serverErrorDelays = [...SERVER_ERROR_DELAYS_MS];
  while (!signal.aborted) {
    const slowTimer = setTimeout(() => onDelay("the server is slow to respond"), SLOW_RESPONSE_MS);
    const response = await sendRequest(url, fields, signal).catch(() => null);
    clearTimeout(slowTimer);
    if (response && (response.status < 500 || !serverErrorDelays.length)) return response;
    if (!signal.aborted) onDelay(response ? `the server reported error ${response.status}` : "the server cannot be reached");
    if (!signal.aborted) await sleep(response ? serverErrorDelays.shift() : RETRY_MS, signal);
  }
  return null;
}
