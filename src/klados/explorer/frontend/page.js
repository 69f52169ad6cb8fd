// The entry point of the HTML file.

import { createExplorer, decompressContent } from "./explorer.js";
import { Store } from "./store.js";

const pageContent = await decompressContent(
  Uint8Array.fromBase64(document.getElementById("content")?.textContent ?? ""),
);
document.body.append(createExplorer(new Store(pageContent, pageContent.selection)));
