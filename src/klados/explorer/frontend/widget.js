// The entry point of the notebook widget, which keeps the store and Python's `_selection` equal.

import { html } from "./dom.js";
import { createExplorer, decompressContent } from "./explorer.js";
import { Store } from "./store.js";

/** @typedef {{_content: DataView<ArrayBuffer>, _stylesheet: string, _selection: CutSelection}} WidgetState */

/** @type {import("@anywidget/types").Render<WidgetState>} */
async function renderWidget({ model, el }) {
  const store = new Store(await decompressContent(model.get("_content")), model.get("_selection"));
  const showSelection = () => store.setSelection(model.get("_selection"));
  model.on("change:_selection", showSelection);
  store.addEventListener("commit", () => {
    model.set("_selection", store.selection);
    model.save_changes();
  });
  // The attribute stops JupyterLab from taking keys as commands, and the shadow root keeps the two stylesheets apart.
  const host = html("div", { "data-lm-suppress-shortcuts": "true" });
  const style = html("style", {}, model.get("_stylesheet").replaceAll(":root", ":host"));
  host.attachShadow({ mode: "open" }).append(style, createExplorer(store));
  el.append(host);
  return () => model.off("change:_selection", showSelection);
}

export default { render: renderWidget };
