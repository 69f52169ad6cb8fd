// Files that the page writes: the labels as CSV, and a picture as SVG.

import { createButton, html, svg } from "./dom.js";

/** @import { Store } from "./store.js" */

// As in io/text/formula_escaping.py, whose reader removes the apostrophe.
const FORMULA_PATTERN = /^'*\s*[=+@-]|^'*[\t\r]/;
const SIGNED_NUMBER_OR_DASHES_PATTERN = /^\s*([+-]([0-9.,\s]+([eE][+-]?[0-9]+)?)?[%€]?|-+)\s*$/;
const PICTURE_PROPERTIES = [
  ...["fill", "fill-opacity", "fill-rule", "opacity", "paint-order", "font-family", "font-size", "font-weight"],
  ...["stroke", "stroke-width", "stroke-opacity", "stroke-dasharray", "stroke-linecap", "stroke-linejoin"],
  ...["text-anchor", "vector-effect"],
];

/** @param {string} name @param {string} type @param {string} text */
function downloadFile(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** @param {string} text */
function formatCsvCell(text) {
  const cell = FORMULA_PATTERN.test(text) && !SIGNED_NUMBER_OR_DASHES_PATTERN.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

/** Download each row's number and cluster, which is written as by `to_frame`. @param {Store} store */
export function downloadLabels({ content, clusters, tree }) {
  const cellByTip = new Map([[-1, clusters.some((cluster) => cluster.name) ? "" : "-1"]]);
  for (const { node, name, index } of clusters) {
    for (const tip of tree.tips[node]) cellByTip.set(tip, formatCsvCell(name ?? String(index)));
  }
  const { rowNames, rowTips } = content;
  const lines = rowTips.map(
    (tip, row) => `${row},${rowNames ? `${formatCsvCell(rowNames[row])},` : ""}${cellByTip.get(tip)}\n`,
  );
  downloadFile("clusters.csv", "text/csv", `row,${rowNames ? "name," : ""}cluster\n${lines.join("")}`);
}

/** The text of `picture` as it looks now, without its controls and with no need of the stylesheet. @param {SVGSVGElement} picture */
function serializePicture(picture) {
  const copy = /** @type {SVGSVGElement} */ (picture.cloneNode(true));
  const copies = copy.querySelectorAll("*");
  picture.querySelectorAll("*").forEach((element, index) => {
    const style = getComputedStyle(element);
    for (const name of PICTURE_PROPERTIES) copies[index].setAttribute(name, style.getPropertyValue(name));
  });
  for (const control of copy.querySelectorAll(".control")) control.remove();
  const { x, y, width, height } = picture.viewBox.baseVal;
  copy.prepend(svg("rect", { x, y, width, height, fill: getComputedStyle(picture).backgroundColor }));
  return new XMLSerializer().serializeToString(copy);
}

/** @param {string} name @param {SVGSVGElement} picture */
export function createPictureButton(name, picture) {
  const download = () => downloadFile(`${name.replaceAll(" ", "-")}.svg`, "image/svg+xml", serializePicture(picture));
  return createButton("SVG", download, { "aria-label": `Download the ${name} as SVG`, title: "Download as SVG" });
}
