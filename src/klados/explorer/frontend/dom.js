// Element builders. Text is only ever set as text nodes and attributes, so users' text is never parsed as markup.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */
/** @typedef {Node | string | false | null} Child */

/** @template {Element} T @param {T} element @param {Attributes} attributes @param {Child[]} children */
function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(name, String(value));
  }
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {...Child} children */
export function html(tag, attributes = {}, ...children) {
  return fillElement(document.createElement(tag), attributes, children);
}

/** @template {keyof SVGElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {...Child} children */
export function svg(tag, attributes = {}, ...children) {
  return fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} text @param {() => void} onClick @param {Attributes} attributes */
export function createButton(text, onClick, attributes = {}) {
  const button = html("button", { type: "button", ...attributes }, text);
  button.addEventListener("click", () => button.ariaDisabled !== "true" && onClick());
  return button;
}

/** Unlike `disabled`, this leaves the keyboard's focus on `button`. @param {Element} button @param {boolean} isEnabled */
export function setEnabled(button, isEnabled) {
  button.ariaDisabled = String(!isEnabled);
}

/** @param {string} name @param {string} heading @param {Child[]} controls @param {...Child} children */
export function createPanel(name, heading, controls, ...children) {
  const header = html("header", {}, html("h2", {}, heading), html("div", { class: "controls" }, ...controls));
  return html("section", { class: `panel ${name}`, "aria-label": heading }, header, ...children);
}

/** Call `redraw` with the width of `element` whenever it changes. @param {Element} element @param {(width: number) => void} redraw */
export function observeWidth(element, redraw) {
  let lastWidth = 0;
  new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width && contentRect.width !== lastWidth) {
      lastWidth = contentRect.width;
      redraw(lastWidth);
    }
  }).observe(element);
}

/** @param {SVGSVGElement} picture @param {number} width @param {number} height */
export function setPictureSize(picture, width, height) {
  fillElement(picture, { width, height, viewBox: `0 0 ${width} ${height}` }, []);
}

/** The node of the tree that an event's `target` depicts, if any. @param {EventTarget | null} target */
export function findTargetNode(target) {
  const element = target instanceof Element ? target.closest("[data-node]") : null;
  return element && Number(element.getAttribute("data-node"));
}
