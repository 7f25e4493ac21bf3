// Converts between DOM ranges in a page's original layout and spans of the body.
// A comment "START END" precedes each text node of the body. The node and that span differ only in white space.

const isSpace = (character) => /\s/.test(character);
const removeSpaces = (text) => text.replace(/\s+/g, "");
const countVisible = (text) => [...removeSpaces(text)].length;

// Returns the index in `characters` that follows `count` of them that are not white space, from `start` on.
function skipVisible(characters, start, count) {
  let index = start;
  for (; count > 0; index++) if (!isSpace(characters[index])) count--;
  return index;
}

function isDisplayed(node, opacityProperty = false) {
  let element = node.parentElement;
  while (element && getComputedStyle(element).display === "contents") element = element.parentElement;
  return Boolean(element?.checkVisibility({ visibilityProperty: true, opacityProperty }));
}

// `text` is the body as an array of code points.
export function createLayoutText(frameDocument, text) {
  const sliceBody = (start, end) => text.slice(start, end).join("");
  const segments = new Map(), walker = frameDocument.createTreeWalker(frameDocument.body, NodeFilter.SHOW_COMMENT);
  for (let comment; (comment = walker.nextNode()); ) {
    const [start, end] = comment.data.split(" ").map(Number);
    // The parser splits a very long text into several nodes.
    if (comment.nextSibling?.nextSibling?.nodeType === Node.TEXT_NODE) comment.parentNode.normalize();
    if (end && comment.nextSibling?.nodeType === Node.TEXT_NODE) segments.set(comment.nextSibling, { node: comment.nextSibling, start, end });
  }
  const ordered = [...segments.values()].sort((a, b) => a.start - b.start);
  // Checked at each use, since a translator may rewrite the text at any time.
  const isIntact = ({ node, start, end }) => removeSpaces(node.data) === removeSpaces(sliceBody(start, end));

  function* iterateSelectedTexts(range) {
    const texts = frameDocument.createTreeWalker(frameDocument.body, NodeFilter.SHOW_TEXT);
    for (let node; (node = texts.nextNode()); ) {
      if (!range.intersectsNode(node)) continue;
      const from = node === range.startContainer ? range.startOffset : 0, to = node === range.endContainer ? range.endOffset : node.length;
      const selected = node.data.slice(from, to), segment = segments.get(node);
      // A symbol outside the body, such as a heading's permalink, must not spoil a selection.
      if ((segment ? /\S/ : /[\p{L}\p{N}]/u).test(selected) && isDisplayed(node)) yield { segment, before: node.data.slice(0, from), selected };
    }
  }

  return {
    // Returns the spans of the displayed body text in `range`; none if either end of it is outside the body.
    getSpans(range) {
      const pieces = [...iterateSelectedTexts(range)], spans = [];
      if (!pieces[0]?.segment || !pieces.at(-1).segment) return [];
      for (const { segment, before, selected } of pieces.filter((piece) => piece.segment)) {
        if (!isIntact(segment)) return [];
        const start = skipVisible(text, segment.start, countVisible(before)), end = skipVisible(text, start, countVisible(selected));
        const last = spans.at(-1);
        if (last && last[1] <= start && text.slice(last[1], start).every(isSpace)) last[1] = end;
        else spans.push([start, end]);
      }
      return spans;
    },
    // Returns a range for each displayed text node that the span overlaps.
    createRanges([from, to]) {
      return ordered.filter((segment) => segment.start < to && from < segment.end && isIntact(segment) && isDisplayed(segment.node)).map(({ node, start, end }) => {
        const characters = [...node.data], range = frameDocument.createRange();
        const findIndex = (offset) => skipVisible(characters, 0, countVisible(sliceBody(start, offset)));
        const toUnits = (index) => characters.slice(0, index).join("").length;
        range.setStart(node, from < start ? 0 : toUnits(findIndex(from + 1) - 1));
        range.setEnd(node, to > end ? node.length : toUnits(findIndex(to)));
        return range;
      });
    },
    // Some pages hide all their text until a script has run.
    revealIfHidden() {
      if (ordered.some(({ node }) => isDisplayed(node, true))) return;
      for (let element = ordered[0]?.node.parentElement; element; element = element.parentElement) {
        const { display, visibility, opacity } = getComputedStyle(element);
        if (display === "none") element.style.setProperty("display", "block", "important");
        if (visibility !== "visible") element.style.setProperty("visibility", "visible", "important");
        if (opacity === "0") element.style.setProperty("opacity", "1", "important");
      }
    },
    containsBodyText: (element) => ordered.some(({ node }) => element.contains(node)),
  };
}
