// Turns the browser's selection into a [start, end) span of the page's text, by mouse or by touch.
import { getOffsets, createRange } from "./ranges.js";

// Returns null for a selection that starts outside `root`: clamped, it would cover the page from offset 0.
export function getSelectedSpan(root) {
  const selection = getSelection();
  if (selection.isCollapsed || !root.contains(selection.getRangeAt(0).startContainer)) return null;
  const [start, end] = getOffsets(root, selection.getRangeAt(0));
  return start < end ? [start, end] : null;
}

// Calls `onSelect(span)` when a mouse drag ends. A drag that leaves the text keeps the span that it had on
// leaving, and one that is released above the reader is cancelled. The span is null for a selection outside `root`.
export function watchMouseDrags(reader, root, onSelect, signal) {
  let drag = null;
  const isOverText = ({ target, clientX, clientY }) => (target === document.documentElement
    ? clientX > reader.getBoundingClientRect().left && clientY > 0 // outside the window, where the reader autoscrolls
    : reader.contains(target) && !target.closest(".eyebrow"));

  // The selection follows the pointer after each event, so it still reflects the previous position here.
  function updateDrag(event) {
    if (drag.isOverText) drag.span = getSelectedSpan(root);
    drag.isOverText = isOverText(event);
  }

  reader.addEventListener("pointerdown", (event) => {
    drag = event.pointerType === "mouse" && event.button === 0 && isOverText(event) ? { span: null, isOverText: true } : null;
  });
  document.addEventListener("pointermove", (event) => drag && updateDrag(event), { signal });
  document.addEventListener("pointercancel", () => { drag = null; }, { signal });
  document.addEventListener("pointerup", (event) => {
    if (!drag) return;
    updateDrag(event);
    const { span, isOverText: endedOverText } = drag;
    drag = null;
    if (!endedOverText) getSelection().removeAllRanges();
    if (span && event.clientY >= Math.max(0, reader.getBoundingClientRect().top)) onSelect(span);
    else if (!span && endedOverText && /\S/.test(getSelection())) onSelect(null);
  }, { signal });
  // Show the span that will be stored, not the browser's selection, which jumps to the start of the page.
  document.addEventListener("selectionchange", () => {
    if (!drag?.span || drag.isOverText || String(getSelectedSpan(root)) === String(drag.span)) return;
    const { startContainer, startOffset, endContainer, endOffset } = createRange(root, ...drag.span), selection = getSelection();
    const ends = [[startContainer, startOffset], [endContainer, endOffset]];
    const isAnchoredAtEnd = getOffsets(root, { startContainer: selection.anchorNode, startOffset: selection.anchorOffset, endContainer, endOffset })[0] > drag.span[0];
    selection.setBaseAndExtent(...(isAnchoredAtEnd ? ends.toReversed() : ends).flat());
  }, { signal });
  return { isDragging: () => drag !== null };
}

// Calls `onSelect(getSpans())` when `button` is clicked. Nothing may change before the click, which follows the
// end of a touch and is dispatched to whatever element is under the finger by then.
export function watchHighlightButton(button, getSpans, onSelect, signal) {
  let pressedSpans = null;
  const updateButton = () => { button.disabled = !pressedSpans && !getSpans(); };
  const releaseButton = () => { pressedSpans = null; updateButton(); };

  document.addEventListener("pointerdown", (event) => {
    if (event.target !== button || button.disabled) return releaseButton();
    event.preventDefault();
    pressedSpans = getSpans(); // some browsers clear the selection before the click
  }, { signal });
  button.addEventListener("pointercancel", releaseButton);
  button.addEventListener("click", () => {
    const spans = getSpans() ?? pressedSpans;
    if (spans) onSelect(spans);
    releaseButton();
  });
  document.addEventListener("selectionchange", updateButton, { signal });
  button.hidden = false;
  updateButton();
  return { update: updateButton };
}
