// One page of the items under review, and the cursor that moves through their tags.

import { getJson } from "./api.js";
import { createEntry, createGroup, updateExpandButtons } from "./render.js";

const container = document.getElementById("groups");
const filters = document.getElementById("filters");
const addForm = document.getElementById("add-form");
const groupsByElement = new WeakMap();
const entriesByElement = new WeakMap();
let page = { groups: [], offset: 0, total: 0 };
let cursor = null;

export const formatNumber = (number) => number.toLocaleString("en");
export const getCursor = () => cursor;
export const getEntry = (element) => entriesByElement.get(element);
export const getGroup = (element) => groupsByElement.get(element.closest(".group"));
export const hasPage = (step) =>
  step < 0 ? page.offset > 0 : page.offset + page.groups.length < page.total;

/** Show the filtered groups from the index `start` on, or those before it. Return the counts. */
export async function loadPage(start, backward = false) {
  const parameters = { ...Object.fromEntries(new FormData(filters)), start, backward };
  page = await getJson("review/groups", parameters);
  if (!page.groups.length && page.total && start > 0) return loadPage(0);
  addForm.hidden = true;
  container.after(addForm);
  container.replaceChildren(...page.groups.map(createGroupWithEntries));
  refreshLayout();
  renderPager();
  const stops = listStops();
  cursor = null;
  const undecided = stops.find((stop) => stop.dataset.state === "undecided");
  moveCursor(backward ? stops.at(-1) : (undecided ?? stops[0]), { focus: false });
  return page.counts;
}

/** Show the next page if `step` is 1, or the previous one if it is -1. Return the counts. */
export function loadAdjacentPage(step) {
  return step < 0 ? loadPage(page.groups[0].index, true) : loadPage(page.groups.at(-1).index + 1);
}

export function refreshLayout() {
  updateExpandButtons([...container.children]);
}

/** Return the elements that the cursor visits: each entry, and each item that has none. */
export function listStops() {
  return [...container.querySelectorAll(".entry, .group:not(:has(.entry))")];
}

/** Make `stop` the current element, and with `focus` also focus it and scroll to it. */
export function moveCursor(stop, { focus = true } = {}) {
  if (!stop) return;
  cursor?.classList.remove("current");
  cursor?.setAttribute("tabindex", "-1");
  cursor = stop;
  cursor.classList.add("current");
  cursor.tabIndex = 0;
  if (!focus) return;
  cursor.focus({ preventScroll: true });
  // A tag is judged by its item's title, so the whole item comes into view where it fits.
  cursor.closest(".group").scrollIntoView({ block: "nearest" });
  cursor.scrollIntoView({ block: "nearest" });
}

/** Return the element of the row that makes `change`, if it is on this page. */
export function findEntryElement(change) {
  const key = JSON.stringify(change);
  return listStops().find((stop) => JSON.stringify(getEntry(stop)?.change) === key);
}

/** Return the block of the group with `index`, if it is on this page. */
export function findGroupElement(index) {
  return [...container.children].find((element) => getGroup(element).index === index);
}

/** Append an element for `entry` to the block `groupElement`, and return it. */
export function appendEntry(groupElement, entry) {
  const element = createEntry(entry);
  entriesByElement.set(element, entry);
  groupElement.querySelector(".entries").append(element);
  return element;
}

/** Remove the element of an entry. If it has the cursor, that stays within its item. */
export function removeEntry(element) {
  const neighbor = element.previousElementSibling ?? element.nextElementSibling;
  if (element === cursor) moveCursor(neighbor ?? element.closest(".group"));
  element.remove();
}

function createGroupWithEntries(group) {
  const element = createGroup(group);
  groupsByElement.set(element, group);
  for (const entry of group.entries) appendEntry(element, entry);
  return element;
}

function renderPager() {
  const { groups, offset, total, counts } = page;
  const [first, last] = [offset + 1, offset + groups.length].map(formatNumber);
  document.getElementById("page-range").textContent = `${first}–${last} of ${formatNumber(total)}`;
  document.getElementById("previous-page").disabled = !hasPage(-1);
  document.getElementById("next-page").disabled = !hasPage(1);
  document.getElementById("pager").hidden = !total;
  const isComplete = !counts.undecided && filters.elements.show.value === "undecided";
  Object.assign(document.getElementById("no-groups"), {
    hidden: total > 0,
    textContent: isComplete
      ? "No proposal is undecided. Download the tagged copy, or show all items to add tags."
      : "No proposal matches these filters.",
  });
}
