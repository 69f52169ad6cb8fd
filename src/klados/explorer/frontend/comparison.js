// The lines on which two clusters differ most.

import { createPanel, html, observeWidth, setPictureSize, svg } from "./dom.js";
import { createPictureButton } from "./downloads.js";
import { CHARACTER_WIDTH, truncateText } from "./format.js";

/** @import { Store } from "./store.js" */

const MAX_COMPARED_LINES = 12;
const LINE_PITCH = 38;
const VALUE_WIDTH = 76;

/** The clusters that the user chose, or the first with figures in place of any that are gone. @param {Store} store */
function getComparedClusters({ clusters, comparedNodes }) {
  const chosen = [0, 1].map((side) => clusters.find(({ node }) => node === comparedNodes[side]));
  const others = clusters
    .filter((cluster) => !chosen.includes(cluster))
    .sort((a, b) => Number(!a.profile) - Number(!b.profile));
  return chosen.map((cluster) => cluster ?? others.shift() ?? clusters[0]);
}

/** Whether line `index` repeats another, as a rating's box or the first level of two does. @param {Line[]} lines @param {number} index */
function isRedundant(lines, index) {
  const hasSameHeading = (/** @type {number} */ offset) => lines[index + offset]?.heading === lines[index].heading;
  const isFirstOfTwo = lines[index].isShare && hasSameHeading(1) && !hasSameHeading(-1) && !hasSameHeading(2);
  return lines[index].isBox || isFirstOfTwo;
}

/** @param {Line[]} lines @param {Profile[]} profiles */
function listDifferences(lines, [first, second]) {
  return first.effects
    .flatMap((effect, line) => {
      const otherEffect = second.effects[line];
      if (effect === null || otherEffect === null || isRedundant(lines, line)) return [];
      return { line, effects: [effect, otherEffect], gap: Math.abs(effect - otherEffect) };
    })
    .sort((a, b) => b.gap - a.gap)
    .slice(0, MAX_COMPARED_LINES);
}

/** @param {Content} content @param {Cluster[]} pair @param {number} width */
function drawComparison({ lines }, pair, width) {
  const profiles = pair.map(({ profile }) => profile).filter((profile) => profile !== null);
  if (profiles.length < 2) return [svg("text", { class: "muted", y: 20 }, "A withheld cluster cannot be compared.")];
  const differences = listDifferences(lines, profiles);
  const [left, right] = [0.42 * width, width - 2 * VALUE_WIDTH];
  const maxEffect = Math.max(0.5, ...differences.flatMap(({ effects }) => effects.map(Math.abs)));
  const scaleEffect = (/** @type {number} */ effect) => (left + right + (effect / maxEffect) * (right - left - 14)) / 2;
  const getValueX = (/** @type {number} */ side) => right + (side + 1) * VALUE_WIDTH;
  const header = svg(
    "g",
    {},
    svg("text", { class: "muted middle", x: scaleEffect(0), y: 14 }, "all rows"),
    svg("path", { class: "suggested-line", d: `M${scaleEffect(0)} 24v${LINE_PITCH * differences.length + 4}` }),
    ...pair.flatMap(({ heading, color }, side) => [
      svg("text", { class: "strong end", x: getValueX(side), y: 14 }, truncateText(heading, 10)),
      svg("rect", { x: getValueX(side) - VALUE_WIDTH + 8, y: 21, width: VALUE_WIDTH - 8, height: 4, fill: color }),
    ]),
  );
  const rows = differences.map(({ line, effects }, position) =>
    svg(
      "g",
      { class: "difference", transform: `translate(0 ${LINE_PITCH * (position + 1.45)})` },
      svg("title", {}, `${lines[line].heading}: ${lines[line].label}`),
      svg(
        "text",
        { class: "strong halo", y: -13 },
        truncateText(lines[line].heading, Math.floor(width / CHARACTER_WIDTH)),
      ),
      svg("text", { class: "muted", y: 4 }, truncateText(lines[line].label, Math.floor(left / CHARACTER_WIDTH))),
      svg("path", { class: "grid", d: `M0 11H${width}` }),
      svg("path", { class: "branch trunk", d: `M${scaleEffect(effects[0])} 0H${scaleEffect(effects[1])}` }),
      ...pair.flatMap(({ color }, side) => [
        svg("circle", { cx: scaleEffect(effects[side]), r: 5.5, fill: color }),
        svg("text", { class: "end", x: getValueX(side), y: 4 }, profiles[side].texts[line]),
      ]),
    ),
  );
  return [header, ...rows];
}

/** @param {Store} store @returns {View} */
export function createComparison(store) {
  let width = 480;
  const picture = svg("svg");
  const selects = ["First cluster", "Second cluster"].map((label) => html("select", { "aria-label": label }));
  for (const select of selects) {
    select.addEventListener("change", () => {
      store.comparedNodes = selects.map(({ value }) => Number(value));
      update();
    });
  }

  function update() {
    const pair = getComparedClusters(store);
    for (const [side, select] of selects.entries()) {
      select.replaceChildren(...store.clusters.map(({ node, heading }) => html("option", { value: node }, heading)));
      select.value = String(pair[side].node);
    }
    picture.replaceChildren(...drawComparison(store.content, pair, width));
    setPictureSize(picture, width, LINE_PITCH * picture.childElementCount);
  }

  const frame = html("div", { class: "frame" }, picture);
  observeWidth(frame, (newWidth) => {
    width = newWidth;
    update();
  });
  const caption = html("p", { class: "caption aside" }, "The largest differences, by effect size.");
  const controls = [...selects, createPictureButton("comparison", picture)];
  return { element: createPanel("comparison", "Compare", controls, frame, caption), update };
}
