// The clusters' sizes, and a card for each with its name and its profile.

import { createButton, createPanel, html, setEnabled } from "./dom.js";
import { formatCount, formatPagingNote, formatShare, formatWithheldReason } from "./format.js";

/** @import { Store } from "./store.js" */

const MAX_BAR_EFFECT = 1.5;
const ROW_NAMES_NOTE = "To see withheld profiles, write the page with row_names=True (--row-names).";

/** @param {Content} content @param {Profile} profile @param {number} index */
function createProfileRow({ lines }, { texts, effects }, index) {
  const { heading, label, total, isShare, isIllustrative } = lines[index];
  const effect = effects[index] ?? 0;
  const width = 50 * Math.min(Math.abs(effect) / MAX_BAR_EFFECT, 1);
  return html(
    "tr",
    {
      class: isIllustrative && "illustrative",
      title: isIllustrative && "Illustrative: it had no part in making the clusters.",
    },
    html("th", { scope: "row" }, heading, html("span", { class: "aside" }, ` ${isShare ? label : "mean"}`)),
    html(
      "td",
      {},
      html("div", { class: "effect" }, html("i", { style: `width:${width}%;left:${effect < 0 ? 50 - width : 50}%` })),
    ),
    html("td", { class: "value" }, texts[index]),
    html("td", { class: "aside" }, total),
  );
}

/** @param {Content} content @param {number} node */
function createProfileTable(content, node) {
  const profile = content.profiles[node];
  if (!profile) return html("p", { class: "aside" }, formatWithheldReason(content, node));
  if (!profile.distinctiveLines.length)
    return html("p", { class: "aside" }, content.lines.length ? "Nothing sets it apart." : "");
  const headings = ["", "", "Here", "All"].map((text) => html(text ? "th" : "td", { scope: text && "col" }, text));
  const rows = profile.distinctiveLines.map((index) => createProfileRow(content, profile, index));
  return html("table", {}, html("thead", {}, html("tr", {}, ...headings)), html("tbody", {}, ...rows));
}

/** A card is kept while its node is a cluster, so that it keeps the keyboard's focus. @param {Store} store @param {number} node @param {() => void} focusSelectedCard */
function createCard(store, node, focusSelectedCard) {
  const { content } = store;
  const input = html("input", { type: "text", spellcheck: "false", title: "Name this cluster" });
  const number = html("span", { class: "number" });
  const splitButton = createButton("Split", () => {
    store.splitNode(node);
    store.selectNode(content.children[node][0]);
    focusSelectedCard();
  });
  const mergeButton = createButton(
    "Merge",
    () => {
      store.mergeNode(node);
      focusSelectedCard();
    },
    { title: "Merge with the neighbouring branch" },
  );
  setEnabled(splitButton, store.canSplit(node));
  setEnabled(mergeButton, store.canMerge(node));

  const getName = () =>
    input.value
      .toWellFormed()
      .replace(/\p{Cc}/gu, " ")
      .trim();
  input.addEventListener("input", () => {
    const isDuplicate = store.clusters.some((cluster) => cluster.node !== node && cluster.name === getName());
    input.setCustomValidity(isDuplicate ? "Another cluster has this name." : "");
  });
  input.addEventListener("change", () => input.reportValidity() && store.nameCluster(node, getName()));

  const size = [formatCount(content.sizes[node], "row"), formatShare(content, node)].filter(Boolean).join(" · ");
  const element = html(
    "article",
    { class: "card" },
    html("header", {}, number, input),
    html("div", { class: "controls" }, html("span", { class: "size" }, size), splitButton, mergeButton),
    createProfileTable(content, node),
  );

  /** @param {Cluster} cluster */
  function update({ index, name, heading, color }) {
    element.ariaLabel = heading;
    element.style.setProperty("--color-cluster", color);
    element.classList.toggle("is-selected", store.findCluster(store.selectedNode)?.node === node);
    number.textContent = name ? String(index) : "";
    Object.assign(input, { value: name ?? "", placeholder: `Cluster ${index}`, ariaLabel: `Name of cluster ${index}` });
    input.setCustomValidity("");
  }

  return { element, update, splitButton };
}

/** @param {Store} store @param {Cluster} cluster */
function createSizeSegment({ content }, { node, heading, color, profile }) {
  const share = profile?.share ?? content.sizes[node] / content.sizes[0];
  const title = `${heading}: ${formatCount(content.sizes[node], "row")}`;
  return html(
    "div",
    { title, style: `flex:${1000 * share};border-color:${color}` },
    share >= 0.06 && formatShare(content, node),
  );
}

/** @param {Store} store @returns {View} */
export function createCards(store) {
  /** @type {Map<number, ReturnType<typeof createCard>>} */
  const cardByNode = new Map();
  const sizeBar = html("div", { class: "sizes", "aria-hidden": "true" });
  const grid = html("div", { class: "cards" });
  const caption = html("p", { class: "caption aside" });
  const focusSelectedCard = () => cardByNode.get(store.selectedNode)?.splitButton.focus();

  function update() {
    const clusters = store.listDetailedClusters();
    const notes = [
      formatPagingNote(clusters, store.clusters),
      clusters.some(({ profile }) => !profile) && ROW_NAMES_NOTE,
    ];
    caption.textContent = notes.filter(Boolean).join(" ");
    sizeBar.replaceChildren(...store.clusters.map((cluster) => createSizeSegment(store, cluster)));
    for (const [node, { element }] of cardByNode) {
      if (clusters.some((cluster) => cluster.node === node)) continue;
      cardByNode.delete(node);
      element.remove();
    }
    for (const [position, cluster] of clusters.entries()) {
      const card = cardByNode.get(cluster.node) ?? createCard(store, cluster.node, focusSelectedCard);
      cardByNode.set(cluster.node, card);
      card.update(cluster);
      if (grid.children[position] !== card.element) grid.insertBefore(card.element, grid.children[position] ?? null);
    }
  }

  return { element: createPanel("profiles", "Sizes and profiles", [sizeBar], grid, caption), update };
}
