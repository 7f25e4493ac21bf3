// The HIT's keyboard shortcuts, drafts and submission. The forms also work without JavaScript.
import { openDraft } from "./drafts.js";
import { postWithRetries, sendRequest } from "./requests.js";
import { setUpPageSteps, setUpSingleStep } from "./steps.js";
import { createStopwatch } from "./stopwatch.js";

const POLL_MS = 15000;
// `submission` is the request in progress: { form, controller, isDelayed }.
let container, form, draft, steps, stopwatch, cleanup, submission;

function showMessage(targetForm, message, link) {
  const anchor = link ? [" ", Object.assign(document.createElement("a"), { href: container.dataset.judge, ...link })] : [];
  targetForm.querySelector(".error-message").replaceChildren(message, ...anchor);
}

function deleteDraft() {
  draft?.remove();
  draft = null;
}

// Returns the step times of the restored draft, if there is one.
function restoreDraft() {
  draft = container.dataset.renew ? openDraft(container.dataset.draft, form) : null;
  if (!draft) return undefined;
  const isCorrection = Boolean(form.querySelector("#discard"));
  // A correction that was left is abandoned: reopening it must show the stored answer.
  if (isCorrection && performance.getEntriesByType("navigation")[0]?.type !== "reload") draft.remove();
  const { times, wasSubmitted, isChanged } = draft.restore();
  if (isChanged && (isCorrection || wasSubmitted)) showMessage(form, `This ${isCorrection ? "correction" : "answer"} is not saved yet. Check it, and send it.`);
  return times;
}

function initialiseStep() {
  cleanup?.abort();
  cleanup = new AbortController();
  container = document.getElementById("hit-container");
  form = document.getElementById("answer");
  steps = draft = null;
  if (container.dataset.poll) repeatEvery(POLL_MS, () => sendRequest(container.dataset.poll).then((response) => response.status < 500 && renderResponse(response)));
  if (!form) return;

  const times = restoreDraft();
  form.noValidate = true;
  const isReading = container.classList.contains("reading"), isOneStep = container.classList.contains("one-step");
  stopwatch = createStopwatch(isReading ? ["utsb_ms", "benefit_ms", "evidence_ms"] : [isOneStep ? "utsb_ms" : "uts_ms"], times, cleanup.signal);
  if (isOneStep) steps = setUpSingleStep(container, form, cleanup.signal);
  if (isReading) steps = setUpPageSteps(container, form, stopwatch, cleanup.signal);
  form.addEventListener("change", () => {
    if (!submission) showMessage(form, "");
    draft?.save(stopwatch.getTimes());
  });
  form.querySelector("#discard")?.addEventListener("click", deleteDraft);
  form.addEventListener("input", (event) => event.target.name === "note" && draft?.save(stopwatch.getTimes()));
  if (container.dataset.renew) repeatEvery(container.dataset.lease * 20000, () => stopwatch.isUserActive() && sendRequest(container.dataset.renew, new FormData(form)));
  container.querySelector(".reader").focus({ preventScroll: true });
}

function repeatEvery(ms, action) {
  const timer = setInterval(() => Promise.resolve(action()).catch(() => {}), Math.min(ms, 300000));
  cleanup.signal.addEventListener("abort", () => clearInterval(timer));
}

function renderResponse({ status, next, text }) {
  if (next) return location.assign(next);
  if (status !== 200) return location.reload();
  document.querySelectorAll("main > .notice[role=status]").forEach((notice) => notice.remove());
  const wasPolling = Boolean(container.dataset.poll);
  container.outerHTML = text;
  if (location.pathname.endsWith("/last/")) history.replaceState(null, "", "..");
  initialiseStep();
  if (form || !wasPolling) scrollTo(0, 0);
}

function reloadPage(event) {
  event.preventDefault();
  location.reload();
}

// Returns the message, and optionally a link, for a response that did not store the answer.
function describeFailure({ status, text }) {
  if (status === 400 && !text.trimStart().startsWith("<")) return [text];
  if (status === 0) return ["Not saved: you are signed out. Sign in, or open your personal link, in another tab. Then send this again.", { text: "Sign in", target: "_blank" }];
  if (status === 403) return ["Not saved: the server refused it (error 403). Your answer is kept.", { text: "Reload, and send it again", onclick: reloadPage }];
  if (status === 404) return ["Not saved: this result was changed or removed, or you are signed in as someone else.", { text: "Go on" }];
  return [`Not saved: the server reported error ${status}. Your answer is kept here. Send it again in a while; if that fails too, tell whoever runs the study.`];
}

// Closing the skip dialog cancels a skip that is being retried, so that the assessor can go on judging.
function cancelDismissedSkip() {
  if (submission?.isDelayed && submission.form !== form && !submission.form.matches(":popover-open")) submission.controller.abort();
}

async function submitForm(sentForm) {
  const fields = new FormData(sentForm), isSkip = sentForm !== form;
  const error = isSkip ? !fields.has("skip_cause") && "Choose one." : steps ? steps.getError() : !fields.has("uts_label") && "Choose a grade.";
  if (error) return showMessage(sentForm, error);
  if (!isSkip) draft?.save(stopwatch.getTimes(), true);
  for (const [name, ms] of Object.entries(stopwatch.getTimes())) fields.set(name, ms);
  showMessage(sentForm, "");
  submission = { form: sentForm, controller: new AbortController(), isDelayed: false };
  container.setAttribute("aria-busy", "true");
  const reportDelay = (cause) => {
    showMessage(sentForm, `Not saved yet: ${cause}. Your answer is kept here, and we keep trying.`);
    submission.isDelayed = true;
    cancelDismissedSkip();
  };
  const response = await postWithRetries(sentForm.action, fields, reportDelay, submission.controller.signal);
  submission = null;
  container.removeAttribute("aria-busy");

  if (!response) {
    showMessage(sentForm, "");
    return showMessage(form, "The server did not confirm the skip. Skip again, or judge this result.");
  }
  if (response.status !== 200 && !response.next) return showMessage(sentForm.matches(":popover-open") ? sentForm : form, ...describeFailure(response));
  // The server rejects an answer until the assessor consents, so keep the draft for afterwards.
  if (!response.next?.endsWith("/consent/")) deleteDraft();
  renderResponse(response);
}

document.addEventListener("submit", (event) => {
  if (!container.contains(event.target)) return;
  event.preventDefault();
  if (!submission) submitForm(event.target);
});

// Block edits during a submission, since they would not be included in it.
document.addEventListener("click", (event) => {
  if (!submission || !event.target.closest("#hit-container form") || event.target.closest("[popovertargetaction=hide]")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

document.addEventListener("keydown", (event) => {
  const { target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input:not([type=radio])")) return;
  const dialog = document.querySelector(":popover-open");
  // Match digits by physical key too, for layouts such as AZERTY that put symbols on that row.
  const key = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toLowerCase();
  if (key === "enter") {
    if (target.closest("a, button")) return;
    event.preventDefault();
    if (!event.repeat) (dialog ?? form)?.requestSubmit?.();
  } else if (submission && key !== "i") {
    return;
  } else if (!dialog && steps?.handleKey(key)) {
    event.preventDefault();
  } else if (/^\w$/.test(key) && !event.repeat) {
    const scope = dialog?.id === "skip" ? dialog : document;
    const control = [...scope.querySelectorAll(`[data-key="${key}"]`)].find((element) => element.closest("[popover]") === (scope === dialog ? dialog : null));
    if (!control || (dialog && scope !== dialog && key !== "i")) return;
    event.preventDefault();
    control.click();
  }
});

// Move the focus, so that Enter submits the form and the arrow keys scroll the topmost element.
document.addEventListener("toggle", ({ target, newState }) => {
  if (!target.popover) return;
  cancelDismissedSkip();
  (newState === "open" ? target.querySelector("input[type=radio]") ?? target : container.querySelector(".reader"))?.focus({ preventScroll: true });
}, true);

// The same URL shows a different HIT each time, so an earlier scroll position does not apply.
history.scrollRestoration = "manual";
addEventListener("pagehide", () => draft?.saveTimes(stopwatch.getTimes()));
addEventListener("pageshow", (event) => event.persisted && location.reload());
initialiseStep();
