// The choropleth: the shapes of each tip, in the colour of its cluster.

import { svg } from "./dom.js";
import { createDots } from "./dots.js";

/** @import { Store } from "./store.js" */

const SHAPE_PADDING = 6;

/** @param {Store} store @param {Choropleth} map @returns {MapView} */
export function createChoropleth(store, { size, polygons, lines, points }) {
  const titles = polygons.map(() => svg("title", {}, "No data"));
  const groups = titles.map((title, tip) =>
    svg(
      "g",
      { class: "shapes" },
      title,
      svg("path", { class: "polygons", d: polygons[tip] }),
      svg("path", { class: "lines", d: lines[tip] }),
    ),
  );
  const dots = createDots(store, points);
  const element = svg("g", {}, ...groups, dots.element);

  /** @param {number} width @param {number} height */
  function update(width, height) {
    const scale = Math.min((width - 2 * SHAPE_PADDING) / (size[0] || 1), (height - 2 * SHAPE_PADDING) / (size[1] || 1));
    const [x, y] = [(width - scale * size[0]) / 2, (height - scale * size[1]) / 2];
    element.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    for (const { node, color, heading } of store.clusters) {
      for (const tip of store.tree.tips[node]) {
        groups[tip].dataset.node = String(node);
        groups[tip].style.color = color;
        titles[tip].textContent = heading;
      }
    }
    dots.update(scale);
  }

  return { name: "Choropleth", pointCount: points.flat().length, element, update };
}
