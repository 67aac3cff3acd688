// Text reaches the page only through here or a canvas, so none of it is ever read as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export function setText(id, text) {
  // Screen readers repeat a live region that is rewritten, even with the same words.
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export function setValue(field, value) {
  // Rewriting a field that is being typed in would move its caret.
  if (field.value !== value) field.value = value;
}

/** `choices` are pairs of a value and its text. */
export function setOptions(id, choices, chosen) {
  const select = byId(id);
  const present = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(present) !== JSON.stringify(choices.map((pair) => pair.map(String)))) {
    select.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
  }
  select.value = chosen;
}

export function setAvailable(id, isAvailable) {
  byId(id).setAttribute("aria-disabled", !isAvailable);
}

export function onPress(id, act) {
  const button = byId(id);
  button.addEventListener("click", () => button.getAttribute("aria-disabled") === "true" || act());
}

export function showField(id, isShown) {
  byId(id).closest("label").hidden = !isShown;
}
