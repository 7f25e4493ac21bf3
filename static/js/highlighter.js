// Highlights passages and marks images, in either view of the page, by mouse, touch or keys.
// It keeps them in the form's `highlights` and `marked_images` fields.
import { countCodePoints } from "./ranges.js";
import { createReaderView } from "./reader-view.js";
import { watchHighlightButton } from "./selection.js";
import { setUpViewSwitch } from "./view-switch.js";

const OUTSIDE_HINT = "That selection starts or ends outside the page's main text, so it cannot be highlighted. Select within the main text.";
const SELECTION_POLL_MS = 300;
const MIN_KEYED_IMAGE_SIZE = 32; // in pixels; the key skips icons

const getDigest = (image) => image.src.split("/").at(-1);

export function createHighlighter(reader, form, signal) {
  const root = reader.querySelector(".page-text"), frame = reader.querySelector(".page-frame");
  const { highlights: field, marked_images: imageField } = form.elements;
  const list = form.querySelector(".highlights"), button = form.querySelector("#highlight-button");
  const body = root.textContent, text = [...body];
  const handlers = { onSelect: addSelection, onImageClick: toggleImage };
  const readerView = createReaderView(reader, form, handlers, signal), originalRoot = root.cloneNode(true);
  let highlights = JSON.parse(field.value || "[]"), images = JSON.parse(imageField.value || "[]");
  // `view` is null while the original layout loads.
  let view = readerView, originalView, isEnabled = true, sentences, cursor = -1, termSpans;

  const showMessage = (message) => { form.querySelector(".error-message").textContent = message; };
  const paintSpans = (name, spans) => view?.window.CSS.highlights?.set(name, new view.window.Highlight(...spans.flatMap(view.createRanges)));

  function trimSpan([start, end]) {
    while (start < end && /\s/.test(text[start])) start++;
    while (start < end && /\s/.test(text[end - 1])) end--;
    return [start, end];
  }

  function setHighlights(next) {
    highlights = next;
    field.value = JSON.stringify(highlights);
    renderHighlights();
    field.dispatchEvent(new Event("change", { bubbles: true }));
  }

  function toggleImage(image) {
    if (!isEnabled) return;
    const digest = getDigest(image);
    images = images.includes(digest) ? images.filter((other) => other !== digest) : [...images, digest];
    imageField.value = JSON.stringify(images);
    setHighlights(highlights);
  }

  function addHighlight(span) {
    const [start, end] = trimSpan(span);
    if (start === end || !isEnabled) return;
    const overlapping = highlights.filter(([from, to]) => from <= end && start <= to), offsets = [start, end, ...overlapping.flat()];
    setHighlights([...highlights.filter((other) => !overlapping.includes(other)), [Math.min(...offsets), Math.max(...offsets)]]);
  }

  function createListItem(label, onShow, onRemove) {
    const createButton = (action, options) => Object.assign(document.createElement("button"), {
      type: "button", onclick() { action(); reader.focus({ preventScroll: true }); }, ...options,
    });
    const item = document.createElement("li");
    item.append(
      createButton(onShow, { textContent: label, dir: "auto", translate: false }),
      createButton(onRemove, { textContent: "×", ariaLabel: `Remove highlight: ${label}` }),
    );
    return item;
  }

  function createImageItem(digest) {
    const image = Object.assign(new Image(), { src: reader.dataset.assets + digest, alt: "" });
    const showImage = () => view?.getImages().find((other) => getDigest(other) === digest)?.scrollIntoView({ block: "center" });
    const item = createListItem("Image", showImage, () => toggleImage(image));
    item.firstChild.prepend(image);
    return item;
  }

  function renderHighlights() {
    paintSpans("passage", isEnabled ? highlights : []);
    for (const image of view?.getImages() ?? []) {
      const isMarked = isEnabled && images.includes(getDigest(image));
      if (view === readerView) image.ariaChecked = isMarked; else image.toggleAttribute("data-qrelab-marked", isMarked);
    }
    list.replaceChildren(...images.map(createImageItem), ...highlights.map((span) => createListItem(
      text.slice(span[0], Math.min(span[1], span[0] + 200)).join(""),
      () => { restoreText(); scrollToSpan(span); },
      () => setHighlights(highlights.filter((other) => other !== span)),
    )));
  }

  // Offsets are valid only in the stored body. `root` is marked translate="no", but an extension can ignore that.
  // Returns true if the text had been rewritten.
  function restoreText() {
    if (root.textContent === body) return false;
    root.replaceChildren(...originalRoot.cloneNode(true).childNodes);
    renderHighlights();
    showMessage("Your browser had translated or changed the page. Turn that off, and highlight the original text.");
    return true;
  }

  function addSelection(spans) {
    if (!isEnabled) return;
    if (!spans.length) return showMessage(OUTSIDE_HINT);
    if (!restoreText()) spans.forEach(addHighlight);
    view?.window.getSelection().removeAllRanges();
  }

  const getSpanRect = (span) => view.createRanges(span)[0]?.getBoundingClientRect() ?? new DOMRect();

  function scrollToSpan(span) {
    const [range] = view?.createRanges(span) ?? [];
    if (!range) return showMessage("This view does not show that text.");
    const [top, bottom] = view.getVisibleBounds(), rect = range.getBoundingClientRect();
    if (rect.top < top || rect.bottom > bottom - 24) view.scrollToRange(range, rect.top - top - (bottom - top) / 3);
  }

  // Returns the spans of the query's terms, which the server marked in the reader view.
  function findTermSpans() {
    const spans = [], walker = document.createTreeWalker(originalRoot, NodeFilter.SHOW_TEXT);
    for (let node, offset = 0; (node = walker.nextNode()); ) {
      const span = [offset, (offset += countCodePoints(node.data))];
      if (node.parentElement.matches("mark")) spans.push(span);
    }
    return spans;
  }

  const selectDisplayed = (spans) => (view === readerView ? spans : spans.filter((span) => view.createRanges(span).length));

  function splitSentences() {
    // A line end within a sentence, as in wrapped plain text, does not end it.
    const unwrapped = root.textContent.replace(/(?<=[\p{L},])\n(?= *\p{Ll})/gu, " ");
    let offset = 0;
    return [...new Intl.Segmenter(undefined, { granularity: "sentence" }).segment(unwrapped)]
      .map(({ segment }) => trimSpan([offset, (offset += countCodePoints(segment))]))
      .filter(([start, end]) => start < end);
  }

  // Returns true if the cursor is visible. Otherwise moves it to the first visible sentence.
  function syncCursor() {
    const [top, bottom] = view.getVisibleBounds(), rect = cursor >= 0 && getSpanRect(sentences[cursor]);
    if (rect && rect.bottom > top && rect.top < bottom) return true;
    let low = 0, high = sentences.length - 1;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (getSpanRect(sentences[middle]).top < top) low = middle + 1; else high = middle;
    }
    cursor = low;
    return false;
  }

  function moveCursor(to) {
    cursor = Math.max(0, Math.min(to, sentences.length - 1));
    paintSpans("cursor", [sentences[cursor]]);
    scrollToSpan(sentences[cursor]);
  }

  const keyHandlers = {
    j() { const step = syncCursor() ? 1 : 0; moveCursor(cursor + step); },
    k() { const step = syncCursor() ? 1 : 0; moveCursor(cursor - step); },
    t() {
      const side = syncCursor() ? 1 : 0, from = sentences[cursor][side];
      const terms = selectDisplayed((termSpans ??= findTermSpans()));
      const [start] = terms.find(([, end]) => end > from) ?? terms[0] ?? [];
      if (start !== undefined) moveCursor(sentences.findIndex(([, end]) => start < end));
    },
    h() {
      const spans = view.getSelectedSpans();
      if (spans || !isEnabled) return spans && addSelection(spans);
      syncCursor();
      moveCursor(cursor);
      const [start, end] = sentences[cursor];
      const enclosing = highlights.find(([from, to]) => from <= start && end <= to);
      if (!enclosing) return addHighlight([start, end]);
      const remainders = [trimSpan([enclosing[0], start]), trimSpan([end, enclosing[1]])].filter(([from, to]) => from < to);
      setHighlights([...highlights.filter((other) => other !== enclosing), ...remainders]);
    },
    u() { if (isEnabled) setHighlights(highlights.slice(0, -1)); },
    p() {
      const [top, bottom] = view.getVisibleBounds();
      const getVisibleArea = (image) => {
        const rect = image.getBoundingClientRect(), height = Math.min(rect.bottom, bottom) - Math.max(rect.top, top);
        return Math.min(rect.width, height) < MIN_KEYED_IMAGE_SIZE ? 0 : rect.width * height;
      };
      const [largest] = view.getImages().filter(getVisibleArea).sort((a, b) => getVisibleArea(b) - getVisibleArea(a));
      if (largest) toggleImage(largest); else if (reader.dataset.assets) showMessage("Scroll to an image first.");
    },
  };

  function activateView(next) {
    paintSpans("cursor", []);
    [view, sentences, cursor] = [next, null, -1];
    renderHighlights();
    if (view && view !== readerView) paintSpans("term", (termSpans ??= findTermSpans()));
  }

  function showView(name) {
    activateView(name === "reader" ? readerView : null);
    if (view) return;
    originalView ??= import("./original-view.js").then(({ openOriginalView }) => openOriginalView(frame, text, handlers, signal));
    originalView.then(
      (opened) => frame.hidden || activateView(opened),
      () => showMessage("The original layout did not load. Reload this page."),
    );
  }

  // A mouse highlights on release. Touch users adjust the selection first, so they get a button.
  const getButtonSpans = () => (isEnabled && view && !view.isDragging() ? view.getSelectedSpans() : null);
  const highlightButton = watchHighlightButton(button, getButtonSpans, addSelection, signal);
  // Safari fires no event in a frame that may not run scripts.
  const timer = frame && setInterval(() => frame.hidden || highlightButton.update(), SELECTION_POLL_MS);
  signal.addEventListener("abort", () => { CSS.highlights?.clear(); clearInterval(timer); });
  reader.classList.add("interactive");
  renderHighlights();
  const switchView = setUpViewSwitch(reader, form, showView);

  return {
    getCount: () => highlights.length + images.length,
    setEnabled(value) { if (value !== isEnabled) { isEnabled = value; renderHighlights(); highlightButton.update(); } },
    handleKey(key) {
      if (key === "w") switchView();
      if (!Object.hasOwn(keyHandlers, key)) return key === "w";
      if (!view || restoreText()) return true;
      sentences ??= selectDisplayed(splitSentences());
      if (sentences.length) keyHandlers[key]();
      return true;
    },
  };
}
