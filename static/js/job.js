// Keeps each job on the page up to date, and reloads the page when one ends.

let isEdited = false;
document.addEventListener("input", () => (isEdited = true));

async function pollJob(card) {
  for (let delayMs = 400; ; delayMs = Math.min(delayMs * 1.2, 2000)) {
    await new Promise((resolve) => setTimeout(resolve, delayMs));
    if (document.hidden) continue;
    const response = await fetch(card.dataset.job, { redirect: "error" }).catch(() => null);
    if (!response?.ok) continue;
    card.querySelector("[data-status]").innerHTML = await response.text();
    if (!card.querySelector("[data-active=yes]")) break;
  }
  // A reload would discard unsaved input, so in that case show a link instead.
  if (!isEdited) return location.replace(location.pathname + location.search);
  const reloadLink = Object.assign(document.createElement("a"), { className: "button", href: "", text: "Reload" });
  card.querySelector("form")?.remove();
  card.append(reloadLink);
}

document.querySelectorAll("[data-job]").forEach(pollJob);
