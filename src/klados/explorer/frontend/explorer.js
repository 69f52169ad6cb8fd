// Assemble the views, for the page and for the widget.

import { createCards } from "./cards.js";
import { createCode } from "./code.js";
import { createComparison } from "./comparison.js";
import { createCrosstab } from "./crosstab.js";
import { createDendrogram } from "./dendrogram.js";
import { html } from "./dom.js";
import { createMaps } from "./maps.js";
import { createToolbar } from "./toolbar.js";

/** @import { Store } from "./store.js" */

/** @param {BlobPart} bytes Gzipped JSON. @returns {Promise<Content>} */
export function decompressContent(bytes) {
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** @param {Store} store */
export function createExplorer(store) {
  const code = createCode(store);
  const toolbar = createToolbar(store, code.element);
  const rows = [
    [createDendrogram(store), ...createMaps(store)],
    [createCards(store)],
    store.content.lines.length ? [createCrosstab(store), createComparison(store)] : [],
    [code],
  ].filter((views) => views.length);
  const rowElements = rows.map((views) => html("div", { class: "row" }, ...views.map(({ element }) => element)));
  const element = html("div", { class: "explorer", tabindex: -1 }, toolbar.element, ...rowElements);

  function update() {
    for (const view of [toolbar, ...rows.flat()]) view.update();
  }

  element.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement && event.target.type === "text";
    const step = { z: event.shiftKey ? 1 : -1, y: 1 }[event.key.toLowerCase()];
    if (!step || isTyping || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    store.moveInHistory(step);
  });
  store.addEventListener("update", update);
  update();
  return element;
}
