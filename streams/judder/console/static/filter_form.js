// Applies a list's filter as soon as it is chosen, and keeps empty filters out of the URL.

const FOCUS_STORAGE_KEY = "focused-filter";
const form = document.querySelector(".filter-form");

form.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
form.addEventListener("change", ({ target }) => {
  if (!target.matches("select")) return;
  // The selected line may not exist at the new site.
  if (target.name === "site" && form.elements.line) form.elements.line.value = "";
  // An arrow key changes a list too, so the next page must give the focus back to it.
  sessionStorage.setItem(FOCUS_STORAGE_KEY, target.name);
  form.requestSubmit();
});
form.elements[sessionStorage.getItem(FOCUS_STORAGE_KEY)]?.focus();
sessionStorage.removeItem(FOCUS_STORAGE_KEY);
// After Back, a browser restores the choice that left the page instead of the page's own.
addEventListener("pageshow", ({ persisted }) => persisted && form.reset());
