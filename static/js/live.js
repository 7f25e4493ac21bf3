// Refreshes the part of the page with the id "live", for as long as the server marks it as changing.

while (document.querySelector("#live[data-live]")) {
  await new Promise((resolve) => setTimeout(resolve, 2000));
  const current = document.getElementById("live");
  // Replacing it would take the focus from a keyboard user.
  if (document.hidden || current.querySelector(":focus-visible")) continue;
  const response = await fetch(location.pathname, { redirect: "error" }).catch(() => null);
  if (!response?.ok) continue;
  const updated = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  if (updated && !updated.isEqualNode(current)) current.replaceWith(updated);
}
