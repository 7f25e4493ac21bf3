// Keeps a HIT's unsent choices and step times in localStorage, so that they survive a reload.

const FIELD_NAMES = ["uts_label", "utsb_label", "benefit", "highlights", "marked_images", "views_used", "reason", "note"];

// Storage can be full or disabled, which must not stop the judging.
function accessStorage(operation) {
  try { return operation(localStorage); } catch { return null; }
}

// FormData would omit disabled controls, such as the highlights while "Not needed" is chosen.
function readFields(form) {
  return Object.fromEntries(FIELD_NAMES.filter((name) => form.elements[name]).map((name) => [name, form.elements[name].value]));
}

function writeFields(form, fields) {
  for (const control of form.elements) {
    if (!Object.hasOwn(fields, control.name)) continue;
    if (control.type === "radio") control.checked = control.value === fields[control.name];
    else control.value = fields[control.name];
  }
}

export function openDraft(draftId, form) {
  const key = `draft:${draftId}`;
  const loadDraft = () => accessStorage((storage) => JSON.parse(storage.getItem(key)));
  const storeDraft = (draft) => accessStorage((storage) => storage.setItem(key, JSON.stringify(draft)));
  return {
    // Fills the form. `isChanged` is true if the draft differs from what the server rendered.
    restore() {
      const draft = loadDraft(), renderedFields = JSON.stringify(readFields(form));
      writeFields(form, draft?.fields ?? {});
      return { ...draft, isChanged: JSON.stringify(readFields(form)) !== renderedFields };
    },
    save: (times, wasSubmitted = false) => storeDraft({ fields: readFields(form), times, wasSubmitted }),
    // Leaves the stored fields as they are, since another tab may have written newer ones.
    saveTimes(times) {
      const draft = loadDraft();
      storeDraft({ ...draft, times: Object.fromEntries(Object.entries(times).map(([step, ms]) => [step, Math.max(ms, draft?.times?.[step] ?? 0)])) });
    },
    remove: () => accessStorage((storage) => storage.removeItem(key)),
  };
}
