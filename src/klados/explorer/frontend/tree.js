// The shape of the top of the tree, and the cuts of it. A cut is a list of nodes, and node 0 is the root.

export class TreeTop {
  /** @param {Content} content */
  constructor(content) {
    this.content = content;
    this.splitCount = content.children.length;
    /** By node; −1 for the root. */
    this.parents = content.ids.map(() => -1);
    /** By node, its tips from 0, from left to right. */
    this.tips = content.ids.map((_, node) => [node - this.splitCount]);
    for (let split = this.splitCount - 1; split >= 0; split--) {
      this.tips[split] = content.children[split].flatMap((child) => this.tips[child]);
      for (const child of content.children[split]) this.parents[child] = split;
    }
  }

  /** @param {number} node */
  isSplit(node) {
    return node < this.splitCount;
  }

  /** Whether `node` is `ancestor` or lies below it. @param {number} node @param {number} ancestor @returns {boolean} */
  isWithin(node, ancestor) {
    return node === ancestor || (node > ancestor && this.isWithin(this.parents[node], ancestor));
  }

  /** The splits above the cut `nodes`. @param {number[]} nodes */
  findSplits(nodes) {
    const splits = new Set(/** @type {number[]} */ ([]));
    for (const node of nodes) {
      for (let split = this.parents[node]; split >= 0 && !splits.has(split); split = this.parents[split]) {
        splits.add(split);
      }
    }
    return splits;
  }

  /** The cut below `splits`, from left to right. @param {Set<number>} splits @returns {number[]} */
  findNodes(splits, node = 0) {
    return splits.has(node) ? this.content.children[node].flatMap((child) => this.findNodes(splits, child)) : [node];
  }

  /** The splits of `branch` that a horizontal line can cut, from the top down. @param {number} branch */
  listLevelSplits(branch) {
    const count = branch ? this.splitCount : this.content.maxK - 1;
    return [...Array(count).keys()].filter((split) => this.isWithin(split, branch));
  }

  /** The cut `nodes` with `branch` divided into its top `count` clusters. @param {number[]} nodes @param {number} branch @param {number} count */
  cutBranch(nodes, branch, count) {
    const outside = [...this.findSplits([...nodes, branch])].filter((split) => !this.isWithin(split, branch));
    const islandJoins = Array(this.content.minK - 1).keys();
    const inside = this.listLevelSplits(branch).slice(0, count - 1);
    return this.findNodes(new Set([...outside, ...islandJoins, ...inside]));
  }

  /** Whether `nodes` are those of Python's `cut(k=...)`, in its order. @param {number[]} nodes */
  isLevel(nodes) {
    return String(nodes) === String(this.cutBranch([0], 0, nodes.length));
  }
}
