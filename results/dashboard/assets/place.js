// Keeps the reader's place through Back and reload. Browsers cannot, as the pages are drawn by scripts.
"use strict";

/** What a reader can open or scroll, in the page's order. Lists that grow have a `place` of their own. */
function placeHolders() {
  const ofDetails = (details) => ({ save: () => details.open, restore: (open) => (details.open = open) });
  const elements = document.querySelectorAll("main :is(details, .growing, .grid)");
  return [...elements].map((element) => element.place ?? ofDetails(element));
}

/** Call once the page is drawn. */
function keepPlace() {
  // A place belongs to one visit, so a new link to a page that was visited before opens at its top.
  if (!history.state) history.replaceState({ visit: Math.random() }, "");
  const key = `place ${document.body.dataset.stamp} ${history.state.visit}`;
  let storage;
  try {
    storage = sessionStorage;
  } catch {
    return; // The reader has blocked it.
  }
  const saved = JSON.parse(storage.getItem(key));
  // A table that had no rows to draw has saved null.
  const isSaved = (at) => (saved?.parts[at] ?? null) !== null;
  placeHolders().forEach((holder, at) => isSaved(at) && holder.restore(saved.parts[at]));
  history.scrollRestoration = "manual";
  scrollTo(0, saved?.top ?? 0);
  addEventListener("pagehide", () => {
    const parts = placeHolders().map((holder) => holder.save());
    storage.setItem(key, JSON.stringify({ top: scrollY, parts }));
  });
}
