// Starts the page, and shows the section that the URL's fragment names.

import { getJson, hideError, showError } from "./api.js";
import { initializeReview } from "./review.js";
import { initializeSuggestions } from "./suggest.js";

function showSection(hasReview) {
  const current = hasReview && location.hash !== "#suggest" ? "review" : "suggest";
  for (const name of ["review", "suggest"]) {
    document.getElementById(name).hidden = name !== current;
    document.getElementById(`${name}-link`).ariaCurrent = name === current ? "page" : null;
  }
  hideError();
  scrollTo(0, 0);
}

try {
  const { projects, review } = await getJson("page/settings");
  document.getElementById("review-link").hidden = !review;
  showSection(Boolean(review));
  addEventListener("hashchange", () => showSection(Boolean(review)));
  initializeSuggestions(projects);
  if (review) initializeReview(review, projects[0].id);
} catch (error) {
  showError(error.message);
}
