// The controls of a HIT's last screen: steps 2 to 4, or the single step of a one-step study.
import { createHighlighter } from "./highlighter.js";

// Choosing a grade submits it, so the optional highlights come first.
export function setUpSingleStep(container, form, signal) {
  const reader = container.querySelector(".reader");
  const highlighter = reader.querySelector(".page-text") && createHighlighter(reader, form, signal);
  form.classList.add("interactive");
  form.addEventListener("click", (event) => {
    if (event.target.name !== "utsb_label") return;
    // The second click of a double click would grade the next result unseen.
    if (event.detail > 1) return event.preventDefault();
    // The arrow keys also click a radio button, but only to move through the group.
    if (event.detail || !event.isTrusted) setTimeout(() => form.requestSubmit());
  });
  return {
    handleKey: (key) => highlighter?.handleKey(key),
    getError: () => form.elements.utsb_label.value === "" && "Choose a grade.",
  };
}

// Enables only the options that are consistent with the earlier answers.
export function setUpPageSteps(container, form, stopwatch, signal) {
  const { utsb_label: grade, benefit, reason } = form.elements;
  const utsLabel = form.querySelector("[data-first]").dataset.first;
  const evidence = form.querySelector("#evidence");
  const reader = container.querySelector(".reader");
  const highlighter = createHighlighter(reader, form, signal);

  function updateControls() {
    const isRevised = grade.value !== "" && grade.value !== utsLabel;
    form.querySelector("#benefit-choices").disabled = grade.value === "";
    for (const choice of benefit) {
      choice.disabled = isRevised !== (choice.value === "revised");
      choice.checked = !choice.disabled && (isRevised || choice.checked);
    }
    // Assessors highlight while reading, before they grade, so only "Not needed" disables highlighting.
    const isNotNeeded = benefit.value === "not_needed";
    evidence.disabled = isNotNeeded || (!benefit.value && !highlighter.getCount());
    highlighter.setEnabled(!isNotNeeded);
    form.querySelector("#reasons").hidden = highlighter.getCount() > 0;
    if (highlighter.getCount()) for (const choice of reason) choice.checked = false;
    stopwatch.enterStep(grade.value === "" ? "utsb_ms" : benefit.value ? "evidence_ms" : "benefit_ms");
  }
  form.addEventListener("change", updateControls);
  // After a click, the arrows should scroll the page and not change the answer.
  form.addEventListener("click", (event) => event.detail && event.target.type === "radio" && reader.focus({ preventScroll: true }));
  updateControls();

  return {
    handleKey: highlighter.handleKey,
    getError() {
      if (grade.value === "") return "Choose a grade.";
      if (!benefit.value) return "Choose Confirmed or Not needed.";
      if (!evidence.disabled && !highlighter.getCount() && !reason.value) return "Highlight what mattered, or give a reason.";
    },
  };
}
