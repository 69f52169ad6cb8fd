// The state of the explorer, the actions that change it, and undo.

import { TreeTop } from "./tree.js";

const MAX_DETAILED_CLUSTERS = 20;

/** It dispatches "update" when views must redraw, and "commit" when an action is complete. */
export class Store extends EventTarget {
  /** @type {Snapshot[]} */
  #history = [];
  #historyIndex = 0;
  /** @type {Cluster[]} */
  #clusterByTip = [];
  /** @type {Cluster[]} */
  clusters = [];

  /** @param {Content} content @param {CutSelection} selection */
  constructor(content, selection) {
    super();
    this.content = content;
    this.tree = new TreeTop(content);
    /** @type {Snapshot} */
    this.snapshot = { ...convertSelection(selection), rotatedNodes: [], zoomedNode: 0 };
    this.#history.push(this.snapshot);
    this.#updateClusters();
    this.selectedNode = selection.nodes[0];
    /** The nodes that the user last chose to compare. @type {number[]} */
    this.comparedNodes = [];
  }

  #updateClusters() {
    const { nodes, names } = this.snapshot;
    const { palette, profiles } = this.content;
    const givenNames = new Set(nodes.map((node) => names[node]));
    this.clusters = nodes.map((node, index) => {
      // Python calls an unnamed cluster by its number, which another one's name must not repeat.
      const name = names[node] ?? (givenNames.has(String(index)) ? `${index} (unnamed)` : null);
      const color = palette[index % palette.length];
      return { index, node, name, heading: name ?? `Cluster ${index}`, color, profile: profiles[node] };
    });
    for (const cluster of this.clusters) {
      for (const tip of this.tree.tips[cluster.node]) this.#clusterByTip[tip] = cluster;
    }
  }

  /** @returns {CutSelection} */
  get selection() {
    return { nodes: this.snapshot.nodes, names: this.clusters.map((cluster) => cluster.name) };
  }

  /** The cluster that holds `node`, unless it is above the cut. @param {number} node */
  findCluster(node) {
    const cluster = this.#clusterByTip[this.tree.tips[node][0]];
    return this.tree.isWithin(node, cluster.node) ? cluster : undefined;
  }

  /** The clusters that get a card and a crosstab column: of many, the page that has the selected one. */
  listDetailedClusters() {
    const selectedIndex = this.findCluster(this.selectedNode)?.index ?? 0;
    return this.clusters.slice(selectedIndex - (selectedIndex % MAX_DETAILED_CLUSTERS)).slice(0, MAX_DETAILED_CLUSTERS);
  }

  /** Show `changes` without recording them, as during a drag. @param {Partial<Snapshot>} changes */
  preview(changes) {
    this.snapshot = { ...this.snapshot, ...changes };
    this.#updateClusters();
    if (!this.tree.isWithin(this.selectedNode, this.snapshot.zoomedNode)) this.selectedNode = this.snapshot.zoomedNode;
    this.dispatchEvent(new Event("update"));
  }

  /** @param {Partial<Snapshot>} changes */
  commit(changes) {
    if (JSON.stringify({ ...this.snapshot, ...changes }) !== JSON.stringify(this.#history[this.#historyIndex])) {
      this.#history.splice(++this.#historyIndex, Infinity, { ...this.snapshot, ...changes });
    }
    this.moveInHistory(0);
  }

  /** @param {number} step −1 to undo, or 1 to redo. */
  canMoveInHistory(step) {
    return this.#historyIndex + step in this.#history;
  }

  /** @param {number} step */
  moveInHistory(step) {
    if (!this.canMoveInHistory(step)) return;
    this.#historyIndex += step;
    this.preview(this.#history[this.#historyIndex]);
    this.dispatchEvent(new Event("commit"));
  }

  /** @param {CutSelection} selection */
  setSelection(selection) {
    if (JSON.stringify([selection.nodes, selection.names]) === JSON.stringify(Object.values(this.selection))) return;
    this.commit({ ...convertSelection(selection), zoomedNode: 0 });
  }

  /** @param {number} k */
  setK(k) {
    this.commit({ nodes: this.tree.cutBranch([0], 0, k), zoomedNode: 0 });
  }

  /** @param {number} node */
  selectNode(node) {
    this.selectedNode = node;
    this.preview(this.tree.isWithin(node, this.snapshot.zoomedNode) ? {} : { zoomedNode: 0 });
  }

  /** @param {number} node */
  canSplit(node) {
    return this.tree.isSplit(node) && this.findCluster(node) !== undefined;
  }

  /** Make clusters of the children of `node`, which is at or below the cut. @param {number} node */
  splitNode(node) {
    if (!this.canSplit(node)) return;
    this.comparedNodes = this.content.children[node];
    this.commit({ nodes: this.tree.findNodes(this.tree.findSplits([...this.snapshot.nodes, ...this.comparedNodes])) });
  }

  /** The node that merging at `node` makes a cluster: a cluster's parent, or a node above the cut. @param {number} node */
  #findMergedNode(node) {
    const cluster = this.findCluster(node);
    return cluster ? this.tree.parents[cluster.node] : node;
  }

  /** @param {number} node */
  canMerge(node) {
    return this.#findMergedNode(node) >= this.content.minK - 1;
  }

  /** @param {number} node */
  mergeNode(node) {
    if (!this.canMerge(node)) return;
    this.selectedNode = this.#findMergedNode(node);
    const zoomedNode = Math.min(this.snapshot.zoomedNode, this.selectedNode);
    const nodes = this.tree.cutBranch(this.snapshot.nodes, this.selectedNode, 1);
    this.commit({ nodes, zoomedNode: this.tree.isWithin(this.selectedNode, zoomedNode) ? zoomedNode : 0 });
  }

  /** @param {number} node */
  rotateNode(node) {
    const rotatedNodes = new Set(this.snapshot.rotatedNodes).symmetricDifference(new Set([node]));
    if (this.tree.isSplit(node)) this.commit({ rotatedNodes: [...rotatedNodes] });
  }

  /** @param {number} node */
  zoomToNode(node) {
    if (this.tree.isSplit(node)) this.commit({ zoomedNode: node });
  }

  /** Name the cluster `node`, or remove its name if `name` is empty. A former cluster loses `name`. @param {number} node @param {string} name */
  nameCluster(node, name) {
    const others = Object.entries(this.snapshot.names).filter(([key, other]) => Number(key) !== node && other !== name);
    this.commit({ names: Object.fromEntries(name ? [...others, [node, name]] : others) });
  }
}

/** @param {CutSelection} selection */
function convertSelection({ nodes, names }) {
  return { nodes, names: Object.fromEntries(names.flatMap((name, index) => (name ? [[nodes[index], name]] : []))) };
}
