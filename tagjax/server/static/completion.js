// Tag completion for a text input, as an ARIA combobox.

import { getJson } from "./api.js";

let listCount = 0;

/**
 * List completions below `input`, which is inside an element of the class "combobox".
 * `onSelect` receives the {tag, name} that the user selects with Enter or a click.
 */
export function attachCompletion(input, project, onSelect) {
  const list = document.createElement("ul");
  Object.assign(list, { id: `completions-${++listCount}`, className: "card options", hidden: true });
  Object.assign(list, { role: "listbox", ariaLabel: "Completions" });
  input.closest(".combobox").append(list);
  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: "false" });
  Object.assign(input, { autocomplete: "off", autocapitalize: "none", spellcheck: false });
  input.setAttribute("aria-controls", list.id);
  let completions = [];
  let selectedIndex = -1;
  let latestRequest = 0;

  function render(newCompletions) {
    completions = newCompletions;
    list.replaceChildren(...completions.map(createOption));
    list.hidden = completions.length === 0;
    input.ariaExpanded = String(!list.hidden);
    highlight(-1);
    list.scrollIntoView({ block: "nearest" });
  }

  function createOption(completion, index) {
    const { tag, name, label } = completion;
    const option = document.createElement("li");
    Object.assign(option, { id: `${list.id}-${index}`, role: "option", dir: "auto", textContent: name });
    // The id tells apart vocabulary entries that have the same name.
    const details = [label, tag].filter((detail) => detail !== name).join(" · ");
    if (details) {
      const note = document.createElement("span");
      option.append(Object.assign(note, { className: "muted", textContent: details }));
    }
    option.addEventListener("click", () => select(completion));
    return option;
  }

  function highlight(index) {
    selectedIndex = index;
    for (const option of list.children) option.ariaSelected = String(option === list.children[index]);
    if (index < 0) input.removeAttribute("aria-activedescendant");
    else input.setAttribute("aria-activedescendant", list.children[index].id);
  }

  function close() {
    latestRequest++;
    render([]);
  }

  function select(completion) {
    close();
    onSelect(completion);
  }

  input.addEventListener("input", async () => {
    const request = ++latestRequest;
    highlight(-1);
    const parameters = { project, text: input.value };
    const found = input.value ? await getJson("page/completions", parameters).catch(() => []) : [];
    if (request === latestRequest) render(found);
  });
  input.addEventListener("keydown", (event) => {
    if (list.hidden || event.isComposing) return;
    const count = completions.length;
    if (event.key === "ArrowDown") highlight((selectedIndex + 1) % count);
    else if (event.key === "ArrowUp") highlight(selectedIndex > 0 ? selectedIndex - 1 : count - 1);
    else if (event.key === "Enter" && selectedIndex >= 0) select(completions[selectedIndex]);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  input.addEventListener("blur", close);
  input.form.addEventListener("submit", close);
  list.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus in `input`
}
