// Text for counts and labels. Statistics arrive formatted by Python.

export const CHARACTER_WIDTH = 7; // pixels, on average, in a picture
const MIN_GROUP_SIZE = 5; // as in core/disclosure.py

export const formatInteger = new Intl.NumberFormat("en").format;
const [formatDecimal, formatScientific] = /** @type {const} */ (["standard", "scientific"]).map(
  (notation) => new Intl.NumberFormat("en", { maximumSignificantDigits: 4, notation }).format,
);

/** @param {number} count @param {string} noun */
export function formatCount(count, noun) {
  return `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** The share of `node`, which is empty if it would reveal the weights of a few rows. @param {Content} content @param {number} node */
export function formatShare({ profiles, sizes, isWeighted }, node) {
  const share = profiles[node]?.share ?? (isWeighted ? null : sizes[node] / sizes[0]);
  return share === null ? "" : `${(100 * share).toFixed(1)}%`;
}

/** Why `node` has no profile. @param {Content} content @param {number} node */
export function formatWithheldReason({ sizes }, node) {
  return sizes[node] < MIN_GROUP_SIZE
    ? "Withheld: it has fewer than five rows."
    : "Withheld: its figures would reveal those of fewer than five rows.";
}

/** @param {Cluster[]} shownClusters @param {Cluster[]} clusters */
export function formatPagingNote(shownClusters, clusters) {
  const note = `${shownClusters.length} of ${clusters.length} clusters are shown. Select one in the tree to see those near it.`;
  return shownClusters.length < clusters.length ? note : "";
}

/** @param {number} height */
export function formatHeight(height) {
  const isExtreme = height !== 0 && (Math.abs(height) >= 1e6 || Math.abs(height) < 1e-3);
  return isExtreme ? formatScientific(height) : formatDecimal(height);
}

/** @param {string} text @param {number} maxLength */
export function truncateText(text, maxLength) {
  const characters = [...text];
  return characters.length <= maxLength ? text : `${characters.slice(0, Math.max(maxLength - 1, 0)).join("")}…`;
}
