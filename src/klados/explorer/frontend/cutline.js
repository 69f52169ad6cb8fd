// The line that cuts the zoomed branch, which is dragged or moved with the arrow keys.

import { svg } from "./dom.js";
import { formatCount } from "./format.js";
import { MARGIN } from "./layout.js";

/** @import { DendrogramLayout } from "./layout.js" */
/** @import { Store } from "./store.js" */

/** @type {Record<string, number>} */
const COUNT_STEPS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, Home: -Infinity, End: Infinity };

/** @param {Store} store @param {SVGSVGElement} picture @param {() => DendrogramLayout} getLayout @returns {View} */
export function createCutLine(store, picture, getLayout) {
  const element = svg("g", { class: "cut-line control", role: "slider", tabindex: 0, "aria-label": "Cut" });
  /** The pointer's y, during a drag. @type {number | null} */
  let dragY = null;

  const countClusters = () => Math.max(store.snapshot.nodes.filter((node) => getLayout().points.has(node)).length, 1);
  const getMaxCount = () => getLayout().levelSplits.length + 1;

  /** @param {number} count */
  function cutZoomedBranch(count) {
    const clampedCount = Math.min(Math.max(count, 1), getMaxCount());
    return store.tree.cutBranch(store.snapshot.nodes, getLayout().root, clampedCount);
  }

  element.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false }); // or the page scrolls
  element.addEventListener("pointerdown", (event) => element.setPointerCapture(event.pointerId));
  element.addEventListener("pointermove", (event) => {
    if (!element.hasPointerCapture(event.pointerId)) return;
    const y = event.clientY - picture.getBoundingClientRect().top;
    dragY = Math.min(Math.max(y, MARGIN.top / 2), getLayout().baseline);
    const nodes = cutZoomedBranch(getLayout().countClustersAt(dragY));
    if (String(nodes) === String(store.snapshot.nodes)) update();
    else store.preview({ nodes });
  });
  element.addEventListener("lostpointercapture", () => {
    dragY = null;
    store.commit({});
  });
  element.addEventListener("keydown", (event) => {
    if (!(event.key in COUNT_STEPS)) return;
    event.preventDefault();
    store.commit({ nodes: cutZoomedBranch(countClusters() + COUNT_STEPS[event.key]) });
  });

  function update() {
    const layout = getLayout();
    const count = countClusters();
    const isLevel = String(cutZoomedBranch(count)) === String(store.snapshot.nodes);
    const y = dragY ?? layout.getCutY(Math.min(count, getMaxCount()));
    element.classList.toggle("is-uneven", !isLevel);
    element.setAttribute("transform", `translate(0 ${y})`);
    element.ariaValueMin = String(layout.root ? 1 : store.content.minK);
    element.ariaValueMax = String(getMaxCount());
    element.ariaValueNow = String(count);
    element.ariaValueText = formatCount(count, "cluster");
    element.replaceChildren(
      svg("title", {}, "Drag to cut the tree"),
      svg("path", { class: "target", d: `M${MARGIN.left} 0H${layout.right}` }),
      svg("path", { class: "line", d: `M${MARGIN.left} 0H${layout.right + 8}` }),
      svg("rect", { x: layout.right + 8, y: -12, width: MARGIN.right - 12, height: 24, rx: 12 }),
      svg("text", { x: layout.right + 2 + MARGIN.right / 2, y: 4 }, `↕ ${layout.root ? "cut into" : "k ="} ${count}`),
    );
  }

  return { element, update };
}
