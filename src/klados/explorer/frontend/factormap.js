// The factor map: sampled rows, the clusters' centres, and the strongest columns and levels.

import { svg } from "./dom.js";
import { createDots } from "./dots.js";
import { CHARACTER_WIDTH, truncateText } from "./format.js";

/** @import { Store } from "./store.js" */
/** @typedef {{x: number, y: number, halfWidth: number}} TextBox */

const MAP_PADDING = 32;
const LABEL_HEIGHT = 15;
const MAX_LABELLED_CLUSTERS = 24;

/** Draw each of `marks` whose label avoids `boxes` and the stronger marks. @param {FactorMap["marks"]} marks @param {(point: number[]) => number[]} project @param {TextBox[]} boxes @param {number} width */
function drawMarks(marks, project, boxes, width) {
  const [x0, y0] = project([0, 0]);
  return marks.flatMap(({ text, position, isArrow }) => {
    const [[x, y], halfWidth] = [project(position), (0.9 * CHARACTER_WIDTH * text.length) / 2];
    const boxX = Math.min(Math.max(x + (x < x0 ? -1 : 1) * (halfWidth + 3), halfWidth), width - halfWidth);
    const box = { x: boxX, y: y + (y < y0 ? -8 : 8), halfWidth };
    const overlaps = (/** @type {TextBox} */ other) =>
      Math.abs(other.y - box.y) < LABEL_HEIGHT && Math.abs(other.x - box.x) < other.halfWidth + halfWidth;
    if (boxes.some(overlaps)) return [];
    boxes.push(box);
    return svg(
      "g",
      { class: "mark" },
      svg("path", { d: `${isArrow ? `M${x0} ${y0}L${x} ${y}` : ""}M${x - 2} ${y - 2}h4v4h-4z` }),
      svg("text", { class: "middle halo", x: box.x, y: box.y + 4 }, text),
    );
  });
}

/** Draw the centre of `cluster` at x and y, and add what it covers to `boxes`. @param {Cluster} cluster @param {number[]} position @param {TextBox[]} boxes */
function drawCenter({ node, index, name, color }, [x, y], boxes) {
  const text = truncateText(name ?? "", 20);
  boxes.push({ x, y, halfWidth: 11 });
  if (text) boxes.push({ x, y: y - 19, halfWidth: (CHARACTER_WIDTH * text.length) / 2 });
  return svg(
    "g",
    { "data-node": node, transform: `translate(${x} ${y})` },
    svg("circle", { class: "center", r: 10, stroke: color }),
    svg("text", { class: "strong middle", y: 4 }, `${index}`),
    svg("text", { class: "strong middle halo", y: -15 }, text),
  );
}

/** @param {Store} store @param {FactorMap} map @returns {MapView} */
export function createFactorMap(store, { axes, points, centers, marks }) {
  const positions = [[0, 0], ...points.flat(), ...marks.map(({ position }) => position)];
  const [xs, ys] = [0, 1].map((axis) => positions.map((position) => position[axis]));
  const [left, right, bottom, top] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const [grid, dots, labels] = [svg("path", { class: "grid" }), createDots(store, points), svg("g")];

  /** @param {number} width @param {number} height */
  function update(width, height) {
    const scale = Math.min(
      (width - 2 * MAP_PADDING) / (right - left || 1),
      (height - 2 * MAP_PADDING) / (top - bottom || 1),
    );
    const [x0, y0] = [(width - scale * (left + right)) / 2, (height + scale * (top + bottom)) / 2];
    const project = (/** @type {number[]} */ [x, y]) => [x0 + scale * x, y0 - scale * y];
    /** @type {TextBox[]} */
    const boxes = [];
    const drawnCenters = (store.clusters.length > MAX_LABELLED_CLUSTERS ? [] : store.clusters).flatMap((cluster) => {
      const center = centers[cluster.node];
      return center ? drawCenter(cluster, project(center), boxes) : [];
    });
    grid.setAttribute("d", `M0 ${y0}H${width}M${x0} 0V${height}`);
    dots.element.setAttribute("transform", `translate(${x0} ${y0}) scale(${scale} ${-scale})`);
    dots.update(scale);
    labels.replaceChildren(
      svg("text", { class: "muted end", x: width, y: height - 4 }, `${axes[0]} →`),
      svg("text", { class: "muted", x: 0, y: 12 }, `↑ ${axes[1]}`),
      ...drawMarks(marks, project, boxes, width),
      ...drawnCenters,
    );
  }

  return {
    name: "Factor map",
    pointCount: points.flat().length,
    element: svg("g", {}, grid, dots.element, labels),
    update,
  };
}
