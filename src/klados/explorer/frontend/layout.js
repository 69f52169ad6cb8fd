// The coordinates of the dendrogram of the zoomed branch.

/** @import { Store } from "./store.js" */

export const MARGIN = { top: 16, right: 96, bottom: 58, left: 48 };
export const DENDROGRAM_HEIGHT = 390;
const MIN_TIP_PITCH = 17;

export class DendrogramLayout {
  /** By drawn node, with each node after its children. @type {Map<number, {x: number, y: number, left: number, right: number}>} */
  points = new Map();

  /** @param {Store} store @param {number} width */
  constructor({ tree, content, snapshot }, width) {
    this.content = content;
    this.rotatedNodes = snapshot.rotatedNodes;
    this.root = snapshot.zoomedNode;
    this.right = width - MARGIN.right;
    this.baseline = DENDROGRAM_HEIGHT - MARGIN.bottom;
    const branchSplits = [...content.children.keys()].filter((split) => tree.isWithin(split, this.root));
    this.maxHeight = Math.max(...branchSplits.map((split) => content.heights[split]), 0) || 1;
    this.levelSplits = tree.listLevelSplits(this.root);
    // The top splits that fit, and any others that the cut has made.
    const fittingSplits = branchSplits.slice(0, Math.floor((this.right - MARGIN.left) / MIN_TIP_PITCH));
    this.drawnSplits = new Set(fittingSplits).union(tree.findSplits(snapshot.nodes));
    this.pitch = (this.right - MARGIN.left) / tree.findNodes(this.drawnSplits, this.root).length;
    this.#placeNode(this.root, MARGIN.left);
  }

  /** The drawn children of `node`, from left to right. @param {number} node */
  getChildren(node) {
    const children = this.drawnSplits.has(node) ? this.content.children[node] : [];
    return this.rotatedNodes.includes(node) ? children.toReversed() : children;
  }

  /** @param {number} node @param {number} left @returns {{x: number, y: number, left: number, right: number}} */
  #placeNode(node, left) {
    const [first, second] = this.getChildren(node);
    let point = { x: left + this.pitch / 2, y: this.baseline, left, right: left + this.pitch };
    if (first !== undefined) {
      const firstPoint = this.#placeNode(first, left);
      const { x, right } = this.#placeNode(second, firstPoint.right);
      point = { x: (firstPoint.x + x) / 2, y: this.scaleHeight(this.content.heights[node]), left, right };
    }
    this.points.set(node, point);
    return point;
  }

  /** @param {number} height */
  scaleHeight(height) {
    return this.baseline - (Math.max(height, 0) / this.maxHeight) * (this.baseline - MARGIN.top);
  }

  /** The y of the line that cuts the branch into `count` clusters. @param {number} count */
  getCutY(count) {
    // After an inversion, a merge counts as high as the highest of those before it.
    const getTopY = (/** @type {number} */ rank) =>
      this.scaleHeight(Math.max(0, ...this.levelSplits.slice(rank).map((split) => this.content.heights[split])));
    return count === 1 ? getTopY(0) - MARGIN.top / 2 : (getTopY(count - 2) + getTopY(count - 1)) / 2;
  }

  /** The number of clusters in the branch when it is cut at `y`. @param {number} y */
  countClustersAt(y) {
    return this.levelSplits.findLastIndex((split) => this.scaleHeight(this.content.heights[split]) < y) + 2;
  }

  /** Round heights for the axis. */
  listTicks() {
    const magnitude = 10 ** Math.floor(Math.log10(this.maxHeight / 6));
    const step = magnitude * ([1, 2, 5].find((factor) => this.maxHeight / (factor * magnitude) < 7) ?? 10);
    return Array.from({ length: Math.floor(this.maxHeight / step) + 1 }, (_, index) => index * step);
  }
}
