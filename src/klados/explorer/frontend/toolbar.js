// The title, the number of clusters, undo, and the export of labels.

import { createButton, html, setEnabled } from "./dom.js";
import { downloadLabels } from "./downloads.js";
import { formatCount } from "./format.js";

/** @import { Store } from "./store.js" */

/** @param {Store} store @param {Element} codePanel @returns {View} */
export function createToolbar(store, codePanel) {
  const { title, subtitle, minK, maxK, suggestedK, isSuggestionClear } = store.content;
  const input = html("input", { type: "number", min: minK, max: maxK, required: true });
  const stepK = (/** @type {number} */ step) => store.setK(Math.min(store.clusters.length + step, maxK));
  const fewerButton = createButton("−", () => stepK(-1), { "aria-label": "Fewer clusters" });
  const moreButton = createButton("+", () => stepK(1), { "aria-label": "More clusters" });
  const suggestionButton = createButton(`Suggested: ${suggestedK}`, () => store.setK(suggestedK), {
    class: "suggestion",
    title: isSuggestionClear ? "The data shows these groups clearly." : "No number of groups is clear in the data.",
  });
  const undoButton = createButton("Undo", () => store.moveInHistory(-1), { title: "Ctrl+Z" });
  const redoButton = createButton("Redo", () => store.moveInHistory(1), { title: "Ctrl+Shift+Z" });
  const status = html("span", { class: "visually-hidden", role: "status" });

  input.addEventListener("input", () => input.validity.valid && store.setK(input.valueAsNumber));
  input.addEventListener("change", () => input.reportValidity());
  input.addEventListener("blur", update);

  function update() {
    const k = store.clusters.length;
    if (input.valueAsNumber !== k) input.valueAsNumber = k;
    setEnabled(fewerButton, k > minK);
    setEnabled(moreButton, k < maxK);
    setEnabled(suggestionButton, suggestedK <= maxK);
    setEnabled(undoButton, store.canMoveInHistory(-1));
    setEnabled(redoButton, store.canMoveInHistory(1));
    suggestionButton.ariaPressed = String(k === suggestedK && store.tree.isLevel(store.snapshot.nodes));
    status.textContent = formatCount(k, "cluster");
  }

  const element = html(
    "header",
    { class: "toolbar" },
    html("div", { class: "titles" }, html("h1", {}, title), html("p", { class: "aside" }, subtitle)),
    html("div", { class: "controls" }, html("label", {}, "Clusters", input), fewerButton, moreButton, suggestionButton),
    html("div", { class: "controls" }, undoButton, redoButton),
    html(
      "div",
      { class: "controls" },
      createButton("Code", () => codePanel.querySelector("button")?.focus()),
      createButton("Download CSV", () => downloadLabels(store), { class: "primary" }),
    ),
    status,
  );
  return { element, update };
}
