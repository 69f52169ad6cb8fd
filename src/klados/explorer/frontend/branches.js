// The static parts of the dendrogram: its axis, its branches, and the band of clusters beneath it.

import { svg } from "./dom.js";
import { CHARACTER_WIDTH, formatCount, formatHeight, formatInteger, truncateText } from "./format.js";
import { MARGIN } from "./layout.js";

/** @import { DendrogramLayout } from "./layout.js" */
/** @import { Store } from "./store.js" */

const MAX_TIP_RADIUS = 7;

/** @param {DendrogramLayout} layout */
export function drawHeightAxis(layout) {
  return layout.listTicks().flatMap((height) => {
    const y = layout.scaleHeight(height);
    return [
      svg("path", { class: "grid", d: `M${MARGIN.left} ${y}H${layout.right}` }),
      svg("text", { class: "muted end", x: MARGIN.left - 6, y: y + 4 }, formatHeight(height)),
    ];
  });
}

/** @param {Store} store @param {DendrogramLayout} layout */
export function drawSuggestion({ content }, layout) {
  if (layout.root || content.suggestedK > content.maxK) return [];
  const y = layout.getCutY(content.suggestedK);
  return [
    svg("path", { class: "suggested-line", d: `M${MARGIN.left} ${y}H${layout.right + 8}` }),
    svg("text", { class: "muted", x: layout.right + 12, y: y + 4 }, `suggested: ${content.suggestedK}`),
  ];
}

/** Each node's stem and its bar or, for a tip, a circle whose area is its size. @param {Store} store @param {DendrogramLayout} layout */
export function drawBranches(store, layout) {
  const { sizes } = store.content;
  const tipSizes = [...layout.points.keys()].flatMap((node) => (layout.getChildren(node).length ? [] : [sizes[node]]));
  const radiusScale = Math.min(MAX_TIP_RADIUS, layout.pitch / 2) / Math.sqrt(Math.max(...tipSizes));
  return [...Map.groupBy(layout.points, ([node]) => store.findCluster(node)?.color)].flatMap(([color, points]) => {
    let [lines, circles] = ["", ""];
    for (const [node, { x, y }] of points) {
      const [first, second] = layout.getChildren(node).map((child) => layout.points.get(child)?.x);
      const radius = Math.max(radiusScale * Math.sqrt(sizes[node]), 1.5);
      lines += `M${x} ${y}V${layout.points.get(store.tree.parents[node])?.y ?? y}`;
      if (first === undefined) circles += `M${x} ${y - radius}a${radius} ${radius} 0 1 0 .01 0z`;
      else lines += `M${first} ${y}H${second}`;
    }
    return [
      svg("path", { class: color ? "branch" : "branch trunk", stroke: color, d: lines }),
      svg("path", { fill: color, d: circles }),
    ];
  });
}

/** @param {Store} store @param {DendrogramLayout} layout */
export function drawClusterBand(store, layout) {
  const y = layout.baseline + 12;
  return store.clusters.flatMap(({ node, index, name, heading, color }) => {
    const isZoomedInto = store.tree.isWithin(layout.root, node);
    const point = layout.points.get(isZoomedInto ? layout.root : node);
    if (!point) return [];
    const [x, width] = [(point.left + point.right) / 2, point.right - point.left];
    const maxLength = Math.floor(width / CHARACTER_WIDTH);
    const rowCount = store.content.sizes[isZoomedInto ? layout.root : node];
    const size = formatCount(rowCount, "row");
    const sizeLabel = [size, formatInteger(rowCount)].find((text) => text.length <= maxLength);
    const label =
      heading.length <= maxLength ? heading : name && maxLength > 3 ? truncateText(name, maxLength) : `${index}`;
    return svg(
      "g",
      { "data-node": isZoomedInto ? layout.root : node },
      svg("title", {}, `${heading}, ${size}`),
      svg("rect", { x: point.left + 1, y, width: Math.max(width - 2, 1), height: 7, rx: 2, fill: color }),
      label.length <= maxLength && svg("text", { class: "strong middle", x, y: y + 23 }, label),
      sizeLabel !== undefined && svg("text", { class: "muted middle", x, y: y + 39 }, sizeLabel),
    );
  });
}
