// The controls of the review: keys, buttons, filters and the download.

import { hideError, sendRequest, showError } from "./api.js";
import { attachCompletion } from "./completion.js";
import { addTag, decide, enqueue, renderProgress, undoDecision } from "./review-decisions.js";
import * as list from "./review-list.js";

const FILTER_DELAY_MS = 200;
const byId = (id) => document.getElementById(id);
const [section, filters, addForm] = ["review", "filters", "add-form"].map(byId);
let pendingLoadCount = 0;
let filterTimer;

const MOVEMENT_KEYS = new Map(Object.entries({
  ArrowDown: () => moveByEntry(1),
  j: () => moveByEntry(1),
  ArrowUp: () => moveByEntry(-1),
  k: () => moveByEntry(-1),
  ArrowRight: () => moveByItem(1),
  l: () => moveByItem(1),
  ArrowLeft: () => moveByItem(-1),
  h: () => moveByItem(-1),
}));
const COMMAND_KEYS = new Map(Object.entries({
  y: () => decideCurrent("accepted"),
  n: () => decideCurrent("rejected"),
  c: () => decideCurrent("undecided"),
  t: () => openAddForm(list.getCursor()?.closest(".group")),
  e: () => toggleText(list.getCursor()?.closest(".group")),
  u: undoDecision,
  f: () => filters.elements.tag.focus(),
}));

/** Set up the review of `file`, which is stored in `changes`, with the tags of `project`. */
export function initializeReview({ file, changes }, project) {
  byId("file-name").textContent = file;
  byId("changes-name").textContent = changes;
  byId("undo").addEventListener("click", undoDecision);
  byId("download").addEventListener("click", downloadCopy);
  byId("previous-page").addEventListener("click", () => turnPage(-1));
  byId("next-page").addEventListener("click", () => turnPage(1));
  byId("groups").addEventListener("click", handleClick);
  byId("groups").addEventListener("focusin", ({ target }) => {
    const stop = target.closest(".entry") ?? findNearestStop(target.closest(".group"));
    list.moveCursor(stop, { focus: false });
  });
  addEventListener("keydown", handleKey);
  new ResizeObserver(list.refreshLayout).observe(filters);

  attachCompletion(filters.elements.tag, project, ({ name }) => {
    filters.elements.tag.value = name;
    filters.requestSubmit();
  });
  filters.addEventListener("input", () => {
    clearTimeout(filterTimer);
    filterTimer = setTimeout(() => applyFilters({ focus: false }), FILTER_DELAY_MS);
  });
  filters.addEventListener("submit", (event) => {
    event.preventDefault();
    applyFilters({ focus: true });
  });

  attachCompletion(addForm.elements.tag, project, ({ tag }) => submitTag(tag));
  addForm.addEventListener("submit", (event) => {
    event.preventDefault();
    submitTag(addForm.elements.tag.value);
  });
  addForm.addEventListener("input", hideError);
  addForm.addEventListener("reset", () => {
    addForm.hidden = true;
    list.moveCursor(list.getCursor());
  });
  applyFilters({ focus: false });
}

function handleKey(event) {
  if (section.hidden || event.altKey || event.isComposing) return;
  const isInField = event.target.matches("input, select");
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (key === "Escape") {
    hideError();
    if (!addForm.hidden) addForm.reset();
    else list.moveCursor(list.getCursor());
    return;
  }
  let command = MOVEMENT_KEYS.get(key) ?? COMMAND_KEYS.get(key);
  if (event.ctrlKey || event.metaKey) command = key === "z" && !event.shiftKey && undoDecision;
  if (isInField || !command) return;
  event.preventDefault();
  // Neither a held key nor one that is pressed while a page loads may decide an unseen tag.
  if (event.repeat && !MOVEMENT_KEYS.has(key)) return;
  if (!pendingLoadCount || command === undoDecision) command();
}

function handleClick({ target }) {
  const button = target.closest("button");
  const group = target.closest(".group");
  if (button?.dataset.command === "add") openAddForm(group);
  if (button?.dataset.command === "expand") toggleText(group);
  if (button?.dataset.state) {
    decide(button.closest(".entry"), button.ariaPressed === "true" ? "undecided" : button.dataset.state);
  }
}

function decideCurrent(state) {
  const cursor = list.getCursor();
  if (!cursor?.matches(".entry")) return;
  decide(cursor, state);
  if (state === "undecided") return;
  const stops = list.listStops();
  const following = stops.slice(stops.indexOf(cursor) + 1);
  const skipsDecided = filters.elements.show.value === "undecided";
  moveOrTurnPage(following.find((stop) => !skipsDecided || stop.dataset.state === "undecided"), 1);
}

function moveByEntry(step) {
  const stops = list.listStops();
  moveOrTurnPage(stops[stops.indexOf(list.getCursor()) + step], step);
}

function moveByItem(step) {
  const group = list.getCursor()?.closest(".group");
  const sibling = step > 0 ? group?.nextElementSibling : group?.previousElementSibling;
  moveOrTurnPage(sibling && findNearestStop(sibling), step);
}

function moveOrTurnPage(stop, step) {
  if (stop) list.moveCursor(stop);
  else turnPage(step);
}

function findNearestStop(group) {
  return group.querySelector(".current") ?? group.querySelector(".entry") ?? group;
}

function turnPage(step) {
  if (list.hasPage(step) && !pendingLoadCount) load(() => list.loadAdjacentPage(step), true);
}

function applyFilters({ focus }) {
  clearTimeout(filterTimer);
  load(() => list.loadPage(0), focus);
}

/** Load a page once the decisions that are under way are stored, so that it includes them. */
async function load(loadPage, focus) {
  pendingLoadCount++;
  await enqueue(async () => {
    renderProgress(await loadPage());
    if (focus) list.moveCursor(list.getCursor());
  });
  pendingLoadCount--;
}

function toggleText(group) {
  if (!group) return;
  const isExpanded = group.classList.toggle("expanded");
  Object.assign(group.querySelector("[data-command=expand]"), {
    ariaExpanded: String(isExpanded),
    textContent: isExpanded ? "Collapse" : "Expand",
  });
}

function openAddForm(group) {
  if (!group || list.getGroup(group).id === null) return;
  group.querySelector(".facts").after(addForm);
  addForm.hidden = false;
  addForm.elements.tag.value = "";
  addForm.elements.tag.focus();
}

function submitTag(text) {
  addTag(list.getGroup(addForm), text, (element) => {
    addForm.hidden = true;
    list.moveCursor(element);
  });
}

async function downloadCopy() {
  const button = byId("download");
  button.disabled = true;
  hideError();
  try {
    await enqueue(() => {}); // the copy includes the decisions that are under way
    const response = await sendRequest("review/copy");
    const encodedName = response.headers.get("Content-Disposition").split("''").at(-1);
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: decodeURIComponent(encodedName) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    showError(error.message);
  } finally {
    button.disabled = false;
  }
}
