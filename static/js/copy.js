// Selects a link's input on focus, and shows its Copy button if the Clipboard API is available.
for (const box of document.querySelectorAll(".copy")) {
  const [field, button] = box.children;
  field.addEventListener("focus", () => field.select());
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(field.value);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
