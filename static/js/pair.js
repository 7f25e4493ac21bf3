// Marks everyone's highlights in a pair's page, and the point where the ranker stopped reading.

import { createRange } from "./ranges.js";

const page = document.querySelector("#page");
const text = page?.querySelector(".page-text");
const getSpan = (quote) => [Number(quote.dataset.start), Number(quote.dataset.end)];

function paintHighlights() {
  const boundaries = [...document.querySelectorAll(".judgment-card:not(.llm-answer):has(:checked) .quote")]
    .map(getSpan)
    .flatMap(([start, end]) => [[start, 1], [end, -1]])
    .sort((a, b) => a[0] - b[0]);
  const layers = [new Highlight(), new Highlight(), new Highlight()];
  let depth = 0;
  boundaries.forEach(([offset, delta], index) => {
    depth += delta;
    const next = boundaries[index + 1]?.[0];
    if (depth > 0 && next > offset) layers[Math.min(depth, layers.length) - 1].add(createRange(text, offset, next));
  });
  layers.forEach((layer, index) => CSS.highlights.set(`marked-${index + 1}`, layer));
  // A model's quotes have their own style, so that the shading counts only people.
  const llmQuotes = [...document.querySelectorAll(".llm-answer:has(:checked) .quote")];
  CSS.highlights.set("llm-quoted", new Highlight(...llmQuotes.map((quote) => createRange(text, ...getSpan(quote)))));
}

if (text) {
  if ("stop" in page.dataset) {
    // The mark holds no text, so offsets stay as they are.
    const offset = Number(page.dataset.stop);
    createRange(text, offset, offset + 1).insertNode(Object.assign(document.createElement("span"), { id: "stop" }));
  }
  for (const quote of document.querySelectorAll(".quote")) {
    quote.onclick = () => scrollBy(0, createRange(text, ...getSpan(quote)).getBoundingClientRect().top - innerHeight / 3);
  }
  document.addEventListener("change", paintHighlights);
  paintHighlights();
}
