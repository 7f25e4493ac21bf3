// Times a HIT's steps, excluding the time that the tab is hidden or the assessor is idle.

const IDLE_TIMEOUT_MS = 120000;

export function createStopwatch(steps, initialTimes, signal) {
  const elapsed = Object.fromEntries(steps.map((step) => [step, initialTimes?.[step] ?? 0]));
  let step = steps[0], updatedAt = performance.now(), activeAt = updatedAt, isHidden = document.hidden, isOnLivePage = false;

  function updateElapsed() {
    const now = performance.now();
    if (!isHidden || isOnLivePage) elapsed[step] += Math.max(0, Math.min(now, activeAt + IDLE_TIMEOUT_MS) - updatedAt);
    updatedAt = now;
  }
  function recordActivity(event) {
    updateElapsed();
    activeAt = updatedAt;
    isHidden = document.hidden;
    // Reading the live page in another tab is work.
    if (event.type === "click") isOnLivePage = Boolean(event.target.closest?.("a[target]"));
    else if (event.type === "visibilitychange" && !isHidden) isOnLivePage = false;
  }
  for (const type of ["keydown", "click", "pointermove", "scroll", "visibilitychange"]) {
    document.addEventListener(type, recordActivity, { signal, capture: true, passive: true });
  }
  return {
    enterStep(next) { updateElapsed(); step = next; },
    isUserActive: () => performance.now() - activeAt < IDLE_TIMEOUT_MS,
    getTimes() {
      updateElapsed();
      return Object.fromEntries(steps.map((name) => [name, Math.round(elapsed[name])]));
    },
  };
}
