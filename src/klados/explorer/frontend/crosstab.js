// The crosstab of the lines by the clusters. A cut changes few columns, so the others keep their cells.

import { createPanel, html } from "./dom.js";
import { CHARACTER_WIDTH, formatInteger, formatPagingNote, formatShare } from "./format.js";

/** @import { Store } from "./store.js" */

const MIN_COLUMN_WIDTH = 78;
const MAX_LABEL_LENGTH = 20; // characters, after which a label wraps

/** The width of a column of `texts`. @param {string[]} texts */
function estimateColumnWidth(texts) {
  return 1.15 * CHARACTER_WIDTH * Math.min(Math.max(5, ...texts.map((text) => text.length)), MAX_LABEL_LENGTH) + 14;
}

/** The rows of the table, with their labels and totals. @param {Content} content */
function createCrosstabRows({ lines, sizes }) {
  const createSizeRow = (/** @type {string} */ label, /** @type {string} */ total) =>
    html("tr", {}, html("th", { scope: "row", colspan: 2 }, label), html("td", {}, total));
  return [
    html("tr", {}, html("td", { colspan: 2 }), html("th", { scope: "col" }, "Total")),
    createSizeRow("Rows", formatInteger(sizes[0])),
    createSizeRow("Share", "100.0%"),
    ...lines.map(({ heading, label, total, isIllustrative }, index) => {
      const isFirst = heading !== lines[index - 1]?.heading;
      return html(
        "tr",
        { class: `${isFirst ? "first" : ""} ${isIllustrative ? "illustrative" : ""}` },
        html("th", { scope: "row" }, html("span", { class: !isFirst && "visually-hidden" }, heading)),
        html("th", { scope: "row", class: "level" }, label),
        html("td", {}, total),
      );
    }),
  ];
}

/** A cell for each row of the table. @param {Content} content @param {Cluster} cluster */
function createCrosstabColumn(content, { node, profile }) {
  return [
    html("th", { scope: "col" }),
    html("td", {}, formatInteger(content.sizes[node])),
    html("td", {}, formatShare(content, node) || "–"),
    ...content.lines.map((_, index) => {
      const shade = profile?.shades[index];
      return html(
        "td",
        shade ? { class: "shaded", style: `--color-shade:${shade}` } : {},
        profile?.texts[index] || "–",
      );
    }),
  ];
}

/** @param {Store} store @returns {View} */
export function createCrosstab(store) {
  const { lines, notes } = store.content;
  const rows = createCrosstabRows(store.content);
  const labelWidths = [lines.map((line) => line.heading), lines.map((line) => line.label)].map(estimateColumnWidth);
  const columnWidth = Math.max(MIN_COLUMN_WIDTH, estimateColumnWidth(lines.map((line) => line.total)));
  const valueColumns = html("col", { style: `width:${columnWidth}px` });
  const columns = html(
    "colgroup",
    {},
    ...labelWidths.map((width) => html("col", { style: `width:${width}px` })),
    valueColumns,
  );
  const table = html(
    "table",
    { style: `--heading-width:${labelWidths[0]}px` },
    columns,
    html("thead", {}, rows[0]),
    html("tbody", {}, ...rows.slice(1)),
  );
  const caption = html("p", { class: "caption aside" });
  /** @type {Map<number, HTMLElement[]>} */
  const cellsByNode = new Map();

  function update() {
    const clusters = store.listDetailedClusters();
    for (const [node, cells] of cellsByNode) {
      if (clusters.some((cluster) => cluster.node === node)) continue;
      cellsByNode.delete(node);
      for (const cell of cells) cell.remove();
    }
    let nextCells = rows.map((row) => row.lastElementChild);
    for (const cluster of clusters.toReversed()) {
      const cells = cellsByNode.get(cluster.node) ?? createCrosstabColumn(store.content, cluster);
      cellsByNode.set(cluster.node, cells);
      if (cells[0].nextSibling !== nextCells[0])
        for (const [index, cell] of cells.entries()) nextCells[index]?.before(cell);
      cells[0].textContent = cluster.heading;
      cells[0].style.setProperty("--color-cluster", cluster.color);
      nextCells = cells;
    }
    valueColumns.span = clusters.length + 1;
    caption.textContent = [
      "Orange is above the total, and blue below it. A stronger shade is a larger effect.",
      lines.some((line) => line.isIllustrative) ? "Columns in italics had no part in making the clusters." : "",
      formatPagingNote(clusters, store.clusters),
      ...notes,
    ].join(" ");
  }

  const scroller = html("div", { class: "scroller", tabindex: 0, role: "group", "aria-label": "Table" }, table);
  return { element: createPanel("crosstab", "Crosstab", [], scroller, caption), update };
}
