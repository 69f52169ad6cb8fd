// The panel that shows the choropleth or the factor map.

import { createChoropleth } from "./choropleth.js";
import { createButton, createPanel, findTargetNode, html, observeWidth, setPictureSize, svg } from "./dom.js";
import { createPictureButton } from "./downloads.js";
import { createFactorMap } from "./factormap.js";
import { formatInteger } from "./format.js";

/** @import { Store } from "./store.js" */

const MAP_HEIGHT = 390;

/** Return no view if the content has neither map. @param {Store} store @returns {View[]} */
export function createMaps(store) {
  const { choropleth, factorMap } = store.content;
  const maps = [
    choropleth && createChoropleth(store, choropleth),
    factorMap && createFactorMap(store, factorMap),
  ].filter((map) => map !== null);
  if (!maps.length) return [];
  let [shownMap, width] = [maps[0], 480];
  const picture = svg("svg", { role: "img" });
  const tabs = maps.map((map) =>
    createButton(map.name, () => {
      shownMap = map;
      update();
    }),
  );
  const caption = html("p", { class: "caption aside" });

  picture.addEventListener("click", ({ target }) => {
    const node = findTargetNode(target);
    if (node !== null) store.selectNode(store.findCluster(node)?.node ?? node);
  });

  function update() {
    setPictureSize(picture, width, MAP_HEIGHT);
    picture.ariaLabel = `${shownMap.name} of the clusters`;
    if (picture.firstChild !== shownMap.element) picture.replaceChildren(shownMap.element);
    shownMap.update(width, MAP_HEIGHT);
    for (const [index, tab] of tabs.entries()) tab.ariaPressed = String(maps[index] === shownMap);
    const greyNote = picture.querySelector('[stroke="grey"]') ? " The clusters of grey ones are withheld." : "";
    caption.textContent = shownMap.pointCount
      ? `Dots: ${formatInteger(shownMap.pointCount)} unnamed rows.${greyNote}`
      : "";
  }

  const frame = html("div", { class: "frame" }, picture);
  observeWidth(frame, (newWidth) => {
    width = newWidth;
    update();
  });
  const controls = [...(maps.length > 1 ? tabs : []), createPictureButton("map", picture)];
  return [{ element: createPanel("map", maps.length > 1 ? "Map" : maps[0].name, controls, frame, caption), update }];
}
