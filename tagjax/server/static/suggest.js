// The form that suggests tags for one typed or pasted item.

import { hideError, postJson, showError } from "./api.js";
import { createSuggestion } from "./render.js";

const TYPING_DELAY_MS = 300;
const form = document.getElementById("suggest-form");
const list = document.getElementById("suggestions");
const status = document.getElementById("suggest-status");
let latestRequest = 0;
let timer;

/** Set up the form for `projects`, a list of {id, inputs}. */
export function initializeSuggestions(projects) {
  const select = form.elements.project;
  select.append(...projects.map(({ id }) => new Option(id, id)));
  document.getElementById("project-field").hidden = projects.length === 1;

  function showUsedFields() {
    const { inputs } = projects[select.selectedIndex];
    for (const field of form.querySelectorAll("[data-input]")) {
      field.hidden = field.control.disabled = !inputs.includes(field.dataset.input);
    }
  }

  showUsedFields();
  select.addEventListener("input", showUsedFields);
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(suggestTags, TYPING_DELAY_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    suggestTags();
  });
}

async function suggestTags() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const item = Object.fromEntries(new FormData(form));
  const { project, ...fields } = item;
  const values = Object.values(fields);
  if (values.length && !values.join("").trim()) return render([], "");
  try {
    const result = await postJson("page/suggest", { text: "", ...item }); // the API requires a field
    if (request !== latestRequest) return;
    hideError();
    render(result.is_fallback ? [] : result.suggestions, describeResult(result));
  } catch (error) {
    if (request !== latestRequest) return;
    render([], "");
    showError(error.message);
  }
}

function describeResult({ suggestions, is_fallback, unknown_tags }) {
  const count = suggestions.length;
  let message = `${count} suggested ${count === 1 ? "tag" : "tags"}, best first.`;
  if (is_fallback) message = "The model knows none of these words or tags, so it has no suggestion.";
  return unknown_tags.length ? `${message} Unknown tags: ${unknown_tags.join(", ")}.` : message;
}

function render(suggestions, message) {
  list.replaceChildren(...suggestions.map(createSuggestion));
  list.hidden = suggestions.length === 0;
  status.textContent = message;
}
