// The reader view, whose text content is exactly the body.
import { createRange } from "./ranges.js";
import { getSelectedSpan, watchMouseDrags } from "./selection.js";

// Returns what the highlighter needs of a view. Selected spans are null for no selection, and empty for one outside the body.
export function createReaderView(reader, form, { onSelect, onImageClick }, signal) {
  const root = reader.querySelector(".page-text");
  const getImages = () => [...root.querySelectorAll("img")];
  // On a wide screen the reader is the scroll container; on a narrow one the window is, under the controls.
  const isReaderScrollable = () => getComputedStyle(reader).overflowY === "auto";

  for (const image of getImages()) Object.assign(image, { role: "checkbox", tabIndex: 0, draggable: false, title: "Click to mark this image as evidence" });
  root.addEventListener("click", ({ target }) => {
    if (!target.matches("img")) return;
    onImageClick(target);
    reader.focus({ preventScroll: true });
  });
  root.addEventListener("keydown", (event) => {
    if (event.key !== " " || !event.target.matches("img")) return;
    event.preventDefault();
    onImageClick(event.target);
  });
  const mouse = watchMouseDrags(reader, root, (span) => onSelect(span ? [span] : []), signal);

  return {
    window,
    getImages,
    getSelectedSpans() {
      const span = getSelectedSpan(root);
      return span && [span];
    },
    isDragging: mouse.isDragging,
    createRanges: (span) => [createRange(root, ...span)],
    getVisibleBounds: () => (isReaderScrollable() ? [reader.getBoundingClientRect().top + 48, innerHeight] : [0, form.getBoundingClientRect().top]),
    scrollToRange: (range, distance) => (isReaderScrollable() ? reader : window).scrollBy(0, distance),
  };
}
