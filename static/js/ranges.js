// Converts between DOM ranges and offsets in an element's text.
// Offsets count code points, as Python does. The DOM counts UTF-16 units, so an emoji is one here and two there.

export const countCodePoints = (text) => text.length - (text.match(/[\u{10000}-\u{10FFFF}]/gu)?.length ?? 0);

function findBoundary(root, offset, isEnd) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const length = countCodePoints(node.data);
    if (offset < length || (isEnd && offset === length)) return [node, [...node.data].slice(0, offset).join("").length];
    offset -= length;
  }
  return [root, root.childNodes.length];
}

export function createRange(root, start, end) {
  const range = new Range();
  range.setStart(...findBoundary(root, start, false));
  range.setEnd(...findBoundary(root, end, true));
  return range;
}

// The part of a range that lies within root, as [start, end).
export function getOffsets(root, range) {
  const getOffset = (node, index) => {
    const before = new Range();
    before.selectNodeContents(root);
    const side = before.comparePoint(node, index);
    if (side < 0) return 0;
    if (side === 0) before.setEnd(node, index);
    return countCodePoints(before.toString());
  };
  return [getOffset(range.startContainer, range.startOffset), getOffset(range.endContainer, range.endOffset)];
}
