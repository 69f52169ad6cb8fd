// The sampled rows of a map.

import { svg } from "./dom.js";

/** @import { Store } from "./store.js" */

/** A path of round dots for each node, which takes its cluster's colour, or grey above the cut. @param {Store} store @param {number[][][]} pointsByNode */
export function createDots(store, pointsByNode) {
  const size = Math.min(Math.max(150 / Math.sqrt(pointsByNode.flat().length), 3.2), 7);
  const paths = pointsByNode.flatMap((points, node) => {
    const d = points.map(([x, y]) => `M${x} ${y}h.01`).join("");
    return d ? { node, path: svg("path", { d, "data-node": node }) } : [];
  });
  const element = svg("g", { class: "dots" }, ...paths.map(({ path }) => path));

  /** @param {number} scale That of the map, which must not change the size of a dot. */
  function update(scale) {
    element.setAttribute("stroke-width", String(size / scale));
    for (const { node, path } of paths) {
      const color = store.findCluster(node)?.color ?? "grey";
      if (path.getAttribute("stroke") !== color) path.setAttribute("stroke", color);
    }
  }

  return { element, update };
}
