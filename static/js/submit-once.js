// A second submit cancels the first request, whose response holds the session cookie of a one-time link.
const RETRY_DELAY_MS = 10_000; // permits a retry when the first request hangs
let submittedAt = -Infinity;

addEventListener("submit", (event) => {
  if (event.timeStamp - submittedAt < RETRY_DELAY_MS) event.preventDefault();
  else submittedAt = event.timeStamp;
});
addEventListener("pageshow", () => (submittedAt = -Infinity));
