// The Python call and the command that reproduce the clusters.

import { createButton, createPanel, html } from "./dom.js";

/** @import { Store } from "./store.js" */

/** Each cluster's name in Python, or none if all are unnamed. @param {Cluster[]} clusters */
function listClusterNames(clusters) {
  return clusters.some(({ name }) => name) ? clusters.map(({ name, index }) => name ?? String(index)) : [];
}

/** The ids of the clusters' nodes, or null if k suffices. Names need the ids, which no reordering of the tree changes. @param {Store} store */
function listNodeIds({ content, clusters, snapshot, tree }) {
  const hasIslands = content.minK > 1; // a cut by k may link them
  const isPlain = !hasIslands && tree.isLevel(snapshot.nodes) && !listClusterNames(clusters).length;
  return isPlain ? null : snapshot.nodes.map((node) => content.ids[node]);
}

/** @param {Store} store */
function formatScript(store) {
  const [ids, names] = [listNodeIds(store), listClusterNames(store.clusters)];
  const call = ids ? `cut_nodes([${ids.join(", ")}])` : `cut(k=${store.clusters.length})`;
  const literals = names.map((name) => JSON.stringify(name)); // a JSON string is also a Python one
  return `${store.content.script}\nresult = tree.${call}${names.length ? `\nresult = result.named([${literals.join(", ")}])` : ""}`;
}

/** Quote `word` for a POSIX shell. @param {string} word */
function quoteWord(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}

/** @param {Store} store @param {string[]} command */
function formatCommand(store, command) {
  const ids = listNodeIds(store);
  const cut = ids ? ["--nodes", ids.join(",")] : ["-k", String(store.clusters.length)];
  const names = listClusterNames(store.clusters).flatMap((name) => ["--names", name]);
  return [...command, ...cut, ...names, "-o", "clusters.csv"].map(quoteWord).join(" ");
}

/** @param {string} name @param {() => string} formatText @returns {View} */
function createCodeBlock(name, formatText) {
  const block = html("pre", { "aria-label": name });
  const copyText = () => {
    block.ownerDocument.getSelection()?.selectAllChildren(block); // so that Ctrl+C works where the clipboard is denied
    navigator.clipboard?.writeText(formatText()).then(() => button.replaceChildren("Copied"));
  };
  const button = createButton("Copy", copyText, { "aria-label": `Copy: ${name}` });

  function update() {
    button.textContent = "Copy";
    block.textContent = formatText();
  }

  return { element: html("div", {}, html("header", {}, html("h3", {}, name), button), block), update };
}

/** @param {Store} store @returns {View} */
export function createCode(store) {
  const { command, placeholderName } = store.content;
  const formatCommandText = () =>
    command ? formatCommand(store, command) : "# This tree has an argument that only Python takes.";
  const blocks = [
    createCodeBlock("Python", () => formatScript(store)),
    createCodeBlock("Command line", formatCommandText),
  ];
  if (placeholderName) {
    blocks[1].element.append(
      html("p", { class: "caption aside" }, `Replace ${placeholderName} with the table's file.`),
    );
  }
  const grid = html("div", { class: "blocks" }, ...blocks.map(({ element }) => element));

  function update() {
    for (const block of blocks) block.update();
  }

  return { element: createPanel("code", "Reproduce these clusters", [], grid), update };
}
