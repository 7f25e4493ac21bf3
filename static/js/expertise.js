// Re-ranks the results as the controls move, with the same formula as ranking/experts/expertise.py.

const root = document.querySelector("#expertise");
const [level, weight] = root.querySelectorAll("input");
const [levelOutput, weightOutput] = root.querySelectorAll("output");
const names = ["not known", ...level.dataset.names.split(",")];
const list = root.querySelector("ol");
const results = [...list.children].map((item, baseRank) => ({
  item,
  baseRank,
  score: Number(item.dataset.score),
  probabilities: [...item.querySelectorAll("progress")].map((bar) => bar.value),
}));
const lowest = results.at(-1).score;
const scoreRange = results[0].score - lowest || 1;

function blendScore({ score, probabilities }, expertise, blendWeight) {
  if (!expertise) return score;
  const distance = probabilities.reduce((sum, probability, index) => sum + probability * Math.abs(index + 1 - expertise), 0);
  return ((1 - blendWeight) * (score - lowest)) / scoreRange + blendWeight * (1 - distance / (probabilities.length - 1));
}

function renderRanking() {
  const getScore = (result) => blendScore(result, level.valueAsNumber, weight.valueAsNumber);
  const ranked = results.toSorted((a, b) => getScore(b) - getScore(a));
  ranked.forEach(({ item, baseRank }, rank) => {
    const rankChange = item.querySelector("[data-move]");
    item.querySelector("[data-rank]").textContent = rank + 1;
    rankChange.className = rank < baseRank ? "up" : "down";
    rankChange.textContent = rank === baseRank ? "" : `${rank < baseRank ? "▲" : "▼"} ${Math.abs(rank - baseRank)}`;
  });
  list.replaceChildren(...ranked.map(({ item }) => item));
  level.ariaValueText = levelOutput.value = names[level.value];
  weightOutput.value = weight.value;
  const newCount = ranked.slice(0, 10).filter(({ baseRank }) => baseRank >= 10).length;
  root.querySelector("[role=status]").textContent = `${newCount} new in the top ten.`;
}

root.addEventListener("input", renderRanking);
