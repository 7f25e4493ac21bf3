// The page's original layout, in a frame that runs no script. Its events are handled from here.
import { createLayoutText } from "./layout-text.js";

const POLL_MS = 50;
const MIN_OVERLAY_SHARE = 0.25; // of the frame's area

// Resolves once the frame is parsed, since its `load` event also waits for every image. Rejects if it did not load.
function waitForDocument(frame, signal) {
  return new Promise((resolve, reject) => {
    const timer = setInterval(() => {
      const loaded = frame.contentDocument;
      if (loaded && (loaded.URL === "about:blank" || loaded.readyState === "loading")) return;
      clearInterval(timer);
      if (loaded?.querySelector("link[href$='frame.css']")) resolve(loaded); else reject(new Error("The frame did not load."));
    }, POLL_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  });
}

// Cookie notices and loading screens are dismissed by the page's script, and so would cover or hide it for good.
function hideOverlays(frameDocument, layoutText) {
  layoutText.revealIfHidden();
  const { innerWidth, innerHeight } = frameDocument.defaultView;
  for (const element of frameDocument.elementsFromPoint(innerWidth / 2, innerHeight / 2)) {
    if (layoutText.containsBodyText(element)) break;
    const { width, height } = element.getBoundingClientRect();
    const isLarge = width * height > MIN_OVERLAY_SHARE * innerWidth * innerHeight;
    if (isLarge && getComputedStyle(element).position === "fixed") element.toggleAttribute("data-qrelab-overlay", true);
  }
  for (const element of [frameDocument.documentElement, frameDocument.body]) {
    const isLocked = getComputedStyle(element).overflowY === "hidden" && element.scrollHeight > innerHeight;
    if (isLocked) element.style.setProperty("overflow-y", "auto", "important");
  }
}

// Keys pressed in the frame are the HIT's shortcuts, and reading there counts as activity.
function forwardEvents(frame, frameDocument) {
  frameDocument.addEventListener("keydown", (event) => {
    const { key, code, repeat, ctrlKey, metaKey, altKey } = event;
    const copy = new KeyboardEvent("keydown", { key, code, repeat, ctrlKey, metaKey, altKey, bubbles: true, cancelable: true });
    if (!frame.dispatchEvent(copy)) event.preventDefault();
  });
  for (const type of ["pointermove", "scroll"]) {
    frameDocument.addEventListener(type, () => frame.dispatchEvent(new Event("scroll")), { capture: true, passive: true });
  }
  frameDocument.addEventListener("dragstart", (event) => event.preventDefault());
}

// Resolves to a view, as in reader-view.js.
export async function openOriginalView(frame, text, { onSelect, onImageClick }, signal) {
  const frameDocument = await waitForDocument(frame, signal), frameWindow = frameDocument.defaultView;
  const layoutText = createLayoutText(frameDocument, text);
  const getSelectedSpans = () => {
    const selection = frameWindow.getSelection();
    return selection && !selection.isCollapsed && /\S/.test(selection) ? layoutText.getSpans(selection.getRangeAt(0)) : null;
  };

  forwardEvents(frame, frameDocument);
  hideOverlays(frameDocument, layoutText);
  frameWindow.addEventListener("load", () => hideOverlays(frameDocument, layoutText));
  let isDragging = false, hasSelected = false;
  frameDocument.addEventListener("pointerdown", (event) => {
    isDragging = event.pointerType === "mouse" && event.button === 0;
    hasSelected = false;
  });
  frameDocument.addEventListener("pointercancel", () => { isDragging = false; });
  frameDocument.addEventListener("pointerup", () => {
    const spans = isDragging && getSelectedSpans();
    isDragging = false;
    hasSelected = Boolean(spans);
    if (spans) onSelect(spans);
  });
  frameDocument.addEventListener("click", ({ target, clientX, clientY }) => {
    if (hasSelected || target.textContent.trim()) return;
    // A gallery often covers its image with an empty element.
    const image = frameDocument.elementsFromPoint(clientX, clientY).find((element) => element.matches("img[src]"));
    if (image) onImageClick(image);
  });

  return {
    window: frameWindow,
    getImages: () => [...frameDocument.querySelectorAll("img[src]")],
    getSelectedSpans,
    isDragging: () => isDragging,
    createRanges: layoutText.createRanges,
    getVisibleBounds: () => [0, frameWindow.innerHeight],
    // The text may be in a scrolling element of the page, which only scrollIntoView would find.
    scrollToRange(range, distance) {
      frameWindow.scrollBy(0, distance);
      const { top } = range.getBoundingClientRect();
      if (top < 0 || top > frameWindow.innerHeight) range.startContainer.parentElement.scrollIntoView({ block: "center" });
    },
  };
}
