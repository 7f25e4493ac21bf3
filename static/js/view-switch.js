// Switches between the reader view and the original layout, and records both in the form's `views_used` field.

let preferredView = null; // the assessor's last choice, which the next HIT opens with

// Calls `onShow(name)` at once, and after each switch. Returns a function that shows the other view.
export function setUpViewSwitch(reader, form, onShow) {
  const frame = reader.querySelector(".page-frame"), buttons = [...reader.querySelectorAll("[data-view]")];
  if (!frame) return () => {};
  const field = form.elements.views_used;
  let current = frame.hidden ? "reader" : "original";

  function showView(name) {
    current = name;
    const isOriginal = name === "original";
    if (isOriginal && !frame.src) frame.src = frame.dataset.src;
    frame.hidden = !isOriginal;
    for (const button of buttons) button.ariaPressed = button.dataset.view === name;
    if (!field.value.split(" ").includes(name)) field.value = `${field.value} ${name}`.trim();
    onShow(name);
  }

  function chooseView(name) {
    showView((preferredView = name));
    field.dispatchEvent(new Event("change", { bubbles: true }));
    reader.blur();
    reader.focus({ preventScroll: true });
  }

  for (const button of buttons) button.addEventListener("click", () => chooseView(button.dataset.view));
  // The arrow keys must scroll the frame. Shift+Tab must still be able to leave it.
  let isTabbing = false;
  reader.addEventListener("keydown", (event) => { isTabbing = event.key === "Tab"; });
  reader.addEventListener("focus", () => frame.hidden || isTabbing || frame.contentWindow.focus());
  if (buttons.length && preferredView && preferredView !== current) field.value = "";
  showView((buttons.length && preferredView) || current);
  return () => buttons.length && chooseView(current === "reader" ? "original" : "reader");
}
