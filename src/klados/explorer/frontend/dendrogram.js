// The dendrogram's panel, in which a node is selected, and then split, merged, rotated or zoomed into.

import { drawBranches, drawClusterBand, drawHeightAxis, drawSuggestion } from "./branches.js";
import { createCutLine } from "./cutline.js";
import {
  createButton,
  createPanel,
  findTargetNode,
  html,
  observeWidth,
  setEnabled,
  setPictureSize,
  svg,
} from "./dom.js";
import { createPictureButton } from "./downloads.js";
import { formatCount, formatHeight } from "./format.js";
import { DENDROGRAM_HEIGHT, DendrogramLayout } from "./layout.js";

/** @import { Store } from "./store.js" */

/** The commands on the selected node, each with the key that runs it. @param {Store} store */
function listNodeCommands(store) {
  const { tree } = store;
  const isZoomed = () => store.snapshot.zoomedNode > 0;
  /** @type {[string, string, (node: number) => boolean, (node: number) => void][]} */
  const commands = [
    ["Split", "s", (node) => store.canSplit(node), (node) => store.splitNode(node)],
    ["Merge", "m", (node) => store.canMerge(node), (node) => store.mergeNode(node)],
    ["Rotate", "r", (node) => tree.isSplit(node), (node) => store.rotateNode(node)],
    [
      "Zoom in",
      "z",
      (node) => tree.isSplit(node) && node !== store.snapshot.zoomedNode,
      (node) => store.zoomToNode(node),
    ],
    ["Zoom out", "o", isZoomed, () => store.zoomToNode(0)],
  ];
  return commands.map(([text, key, isEnabled, run]) => {
    const attributes = { title: `Key: ${key.toUpperCase()}`, "aria-keyshortcuts": key };
    return { key, isEnabled, button: createButton(text, () => run(store.selectedNode), attributes) };
  });
}

/** The node that the arrow `key` moves the selection to. @param {Store} store @param {DendrogramLayout} layout @param {string} key */
function findNeighbor({ selectedNode, tree }, layout, key) {
  const children = layout.getChildren(selectedNode);
  const parent = selectedNode === layout.root ? selectedNode : tree.parents[selectedNode];
  const [left, right] = layout.getChildren(parent);
  return { ArrowUp: parent, ArrowDown: children[0] ?? selectedNode, ArrowLeft: left, ArrowRight: right }[key];
}

/** @param {Store} store @param {number} node */
function describeNode(store, node) {
  const cluster = store.findCluster(node);
  const name = cluster ? `${cluster.node === node ? "" : "Part of "}${cluster.heading}` : "Above the cut";
  const height = store.tree.isSplit(node)
    ? `height ${formatHeight(store.content.heights[node])}`
    : "not divided in this page";
  return `${name} · ${formatCount(store.content.sizes[node], "row")} · ${height}`;
}

/** @param {Store} store @param {DendrogramLayout} layout */
function drawNodeTargets(store, layout) {
  return [...layout.points].map(([node, { x, y }]) => {
    const state = node === store.selectedNode ? "is-selected" : store.snapshot.nodes.includes(node) ? "is-cluster" : "";
    const attributes = { class: `node ${state}`, "data-node": node, cx: x, cy: y, r: state === "is-selected" ? 7 : 4 };
    return svg("circle", attributes, svg("title", {}, describeNode(store, node)));
  });
}

/** @param {Store} store @returns {View} */
export function createDendrogram(store) {
  let width = 720;
  let layout = new DendrogramLayout(store, width);
  const picture = svg("svg");
  const drawing = svg("g");
  const nodeLayer = svg("g", { class: "nodes control", tabindex: 0, role: "application", "aria-label": "Nodes" });
  const cutLine = createCutLine(store, picture, () => layout);
  const status = html("span", { role: "status" });
  const commands = listNodeCommands(store);
  picture.append(drawing, cutLine.element, nodeLayer);

  picture.addEventListener("click", ({ target, detail }) => {
    const node = findTargetNode(target);
    if (node === null) return;
    store.selectNode(node);
    nodeLayer.focus({ preventScroll: true });
    if (detail === 2) commands[store.findCluster(node) ? 0 : 1].button.click();
  });
  nodeLayer.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const neighbor = findNeighbor(store, layout, event.key);
    const command = commands.find(({ key }) => key === event.key.toLowerCase());
    if (neighbor !== undefined) store.selectNode(neighbor);
    command?.button.click();
    if (neighbor !== undefined || command) event.preventDefault();
  });

  function update() {
    layout = new DendrogramLayout(store, width);
    setPictureSize(picture, width, DENDROGRAM_HEIGHT);
    drawing.replaceChildren(
      ...drawHeightAxis(layout),
      ...drawSuggestion(store, layout),
      ...drawBranches(store, layout),
      ...drawClusterBand(store, layout),
    );
    nodeLayer.replaceChildren(...drawNodeTargets(store, layout));
    cutLine.update();
    status.textContent = describeNode(store, store.selectedNode);
    for (const { button, isEnabled } of commands) setEnabled(button, isEnabled(store.selectedNode));
  }

  const frame = html("div", { class: "frame" }, picture);
  observeWidth(frame, (newWidth) => {
    width = newWidth;
    update();
  });
  const hint = html("span", { class: "aside" }, "Click a node; double-click to split or merge.");
  const controls = [...commands.map(({ button }) => button), createPictureButton("dendrogram", picture)];
  const caption = html("p", { class: "caption" }, status, hint);
  return { element: createPanel("dendrogram", "Tree", controls, frame, caption), update };
}
