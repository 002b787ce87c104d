// Sending decisions in order, and undoing them. The page shows only what the server has stored.

import { hideError, postJson, showError } from "./api.js";
import { renderState } from "./render.js";
import * as list from "./review-list.js";

const CONFLICT = 409;
const undoButton = document.getElementById("undo");
const undoStack = [];
let queue = Promise.resolve();
let pendingCount = 0;
let failedElement;

/** Run `task` after all earlier ones, and show its error, if any. */
export function enqueue(task) {
  pendingCount++;
  queue = queue
    .then(task)
    .catch((error) => showError(error.message))
    .finally(() => pendingCount--);
  return queue;
}

/** Store `state` as the decision on the entry that `element` shows. */
export function decide(element, state) {
  const entry = list.getEntry(element);
  const groupIndex = list.getGroup(element).index;
  renderState(element, entry, true);
  return enqueue(async () => {
    const previous = entry.state;
    try {
      await sendDecision(entry.change, groupIndex, state, previous);
    } catch (error) {
      failedElement = element;
      renderState(element, entry);
      throw error;
    }
    // A failure stays on display while the user goes on with other tags.
    if (element === failedElement) hideError();
    if (previous !== state) pushUndo({ groupIndex, change: entry.change, state, previous });
  });
}

/** Give the tag `text` to the item of `group`. `onStored` receives the new entry's element. */
export function addTag(group, text, onStored) {
  hideError();
  return enqueue(async () => {
    const outcome = await postJson("review/additions", { id: group.id, tag: text });
    const { entry: { change, state }, previous } = outcome;
    if (previous !== state) pushUndo({ groupIndex: group.index, change, state, previous });
    onStored(showOutcome(outcome, group.index));
  });
}

/** Take back this tab's latest decision, and show its item. */
export function undoDecision() {
  hideError();
  return enqueue(async () => {
    if (!undoStack.length) return;
    const step = undoStack.pop();
    undoButton.disabled = !undoStack.length;
    try {
      await sendDecision(step.change, step.groupIndex, step.previous, step.state);
    } catch (error) {
      if (error.status !== CONFLICT) pushUndo(step);
      throw error;
    }
    if (!list.findGroupElement(step.groupIndex)) await list.loadPage(step.groupIndex);
    list.moveCursor(list.findEntryElement(step.change) ?? list.getCursor());
  });
}

export function renderProgress({ undecided, accepted, rejected, added }) {
  const format = list.formatNumber;
  const total = undecided + accepted + rejected;
  Object.assign(document.getElementById("progress"), { max: total || 1, value: total - undecided });
  document.getElementById("progress-text").textContent =
    `${format(total - undecided)} of ${format(total)} decided`;
  document.getElementById("progress-detail").textContent =
    `${format(accepted)} accepted · ${format(rejected)} rejected · ${format(added)} added`;
}

async function sendDecision(change, groupIndex, state, previous) {
  try {
    showOutcome(await postJson("review/decisions", { ...change, state, previous }), groupIndex);
  } catch (error) {
    if (error.status === CONFLICT) {
      showOutcome(error.body, groupIndex);
      const { entry } = error.body;
      error.message = `“${entry.name}” was changed in another tab, and stays ${entry.state}.`;
    } else {
      error.message = `The decision on “${change.tag}” was not confirmed. ${error.message}`;
    }
    throw error;
  }
}

/** Show an entry as the server stored it. Return its element, unless that is not on the page. */
function showOutcome({ entry: stored, counts }, groupIndex) {
  renderProgress(counts);
  document.getElementById("review-status").textContent = `${stored.name}: ${stored.state}`;
  const element = list.findEntryElement(stored.change);
  if (stored.is_added && stored.state === "undecided") {
    if (element) list.removeEntry(element);
    return undefined;
  }
  if (element) {
    renderState(element, Object.assign(list.getEntry(element), stored));
    return element;
  }
  const groupElement = list.findGroupElement(groupIndex);
  return groupElement && list.appendEntry(groupElement, stored);
}

function pushUndo(step) {
  undoStack.push(step);
  undoButton.disabled = false;
}

addEventListener("beforeunload", (event) => {
  if (pendingCount) event.preventDefault();
});
