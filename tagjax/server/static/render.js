// Elements for items and their tags. Users' text is only ever assigned to `textContent`.

const ACTION_LABELS = { add: "", remove: "Remove", rename: "Rename" };
const STATE_LABELS = { undecided: "", accepted: "✓ Accepted", rejected: "✕ Rejected" };

function cloneTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

/** Return a list item with the name, score and reason of a suggestion, and no buttons. */
export function createSuggestion(suggestion) {
  const element = cloneTemplate("entry-template");
  fillSummary(element, suggestion);
  element.querySelector(".choices").remove();
  return element;
}

/** Return the list item for one row of the change list. */
export function createEntry(entry) {
  const element = cloneTemplate("entry-template");
  const { action, tag } = entry.change;
  const name = action === "rename" ? `${entry.name} → ${entry.new_name}` : entry.name;
  fillSummary(element, { ...entry, tag, name });
  element.querySelector(".action").textContent = ACTION_LABELS[action];
  for (const button of element.querySelectorAll("[data-state]")) {
    button.ariaLabel = `${button.textContent}: ${action} ${name}`;
  }
  element.tabIndex = -1;
  renderState(element, entry);
  return element;
}

/** Show the stored decision of `entry`, or that one is being saved. */
export function renderState(element, entry, isSaving = false) {
  element.dataset.state = entry.state;
  element.ariaBusy = String(isSaving);
  element.querySelector(".state").textContent = isSaving ? "Saving…" : STATE_LABELS[entry.state];
  for (const button of element.querySelectorAll("[data-state]")) {
    button.ariaPressed = String(button.dataset.state === entry.state);
  }
}

/** Return the block for an item, or for a change to every item, with an empty list of entries. */
export function createGroup({ id, title, text, tags }) {
  const element = cloneTemplate("group-template");
  element.tabIndex = -1;
  element.querySelector("h2").textContent = id === null ? "All items" : title || `Item ${id}`;
  element.querySelector(".text").textContent = text;
  element.querySelector(".item-id").textContent = title ? `Item ${id}` : "";
  element.querySelector(".item-id").hidden = !title;
  element.querySelector("[data-command=add]").hidden = id === null;
  const chips = tags.map((tag) => Object.assign(document.createElement("li"), { textContent: tag }));
  element.querySelector(".chips").append(...chips);
  return element;
}

/** Offer to expand only those of `groups`, which are laid out, whose text is cut off. */
export function updateExpandButtons(groups) {
  const isClipped = (element) => element.scrollHeight > element.clientHeight + 1;
  const needsButton = groups.map(
    (group) => group.matches(".expanded") || [...group.querySelectorAll("h2, .text")].some(isClipped),
  );
  for (const [index, group] of groups.entries()) {
    group.querySelector("[data-command=expand]").hidden = !needsButton[index];
  }
}

function fillSummary(element, { tag, name, score, reason }) {
  Object.assign(element.querySelector(".name"), { textContent: name, title: tag });
  element.querySelector(".score").textContent = score?.toFixed(2) ?? "";
  element.querySelector(".reason").textContent = reason;
}
