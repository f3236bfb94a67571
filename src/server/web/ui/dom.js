// DOM and formatting helpers. Strings are inserted only as text nodes, which prevents HTML injection.

/** @param {string} id */
export function $(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function getInput(id) {
  return /** @type {HTMLInputElement} */ ($(id));
}

/** @param {Element} node @param {Child[]} children */
export function setChildren(node, ...children) {
  node.replaceChildren(...children.filter((child) => typeof child === "string" || child instanceof Node));
}

/** @template {Element} T @param {T} node @param {Record<string, string | number>} attributes @param {Child[]} children */
function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  setChildren(node, ...children);
  return node;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function createElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function createSvgElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} text @param {Role} role @param {() => unknown} action */
export function createButton(text, role, action) {
  const node = createElement("button", { type: "button", "data-role": role }, text);
  node.addEventListener("click", action);
  return node;
}

/** @param {string} id @param {() => unknown} action */
export function bindAction(id, action) {
  $(id).addEventListener($(id) instanceof HTMLFormElement ? "submit" : "click", (event) => {
    event.preventDefault();
    action();
  });
}

/** @type {WeakMap<Element, string>} */
const renderKeys = new WeakMap();

/**
 * Replaces the children of `node` only if `dependencies` changed, so that no button is replaced during a press.
 * @param {Element} node @param {unknown} dependencies @param {() => Child[]} createChildren
 */
export function renderIfChanged(node, dependencies, createChildren) {
  const key = JSON.stringify(dependencies);
  if (renderKeys.get(node) !== key) setChildren(node, ...createChildren());
  renderKeys.set(node, key);
}

/**
 * Records whether the line's state allows control `id`. `enableControlsForRole` also checks the user's role.
 * @param {string} id @param {boolean} allowed
 */
export function setAllowed(id, allowed) {
  $(id).toggleAttribute("data-barred", !allowed);
}

/** @param {Role} role */
export function enableControlsForRole(role) {
  const roles = ["viewer", "operator", "engineer"];
  for (const node of document.querySelectorAll("[data-role]")) {
    const requiresHigherRole = roles.indexOf(node.getAttribute("data-role") ?? "") > roles.indexOf(role);
    node.toggleAttribute("disabled", requiresHigherRole || node.hasAttribute("data-barred"));
  }
}

/** @param {[string, Child][]} pairs */
export function createDefinitions(pairs) {
  return pairs.flatMap(([term, value]) => [createElement("dt", {}, term), createElement("dd", {}, value)]);
}

/** @param {string} text @param {boolean} isAbnormal */
export function createValueSpan(text, isAbnormal) {
  return createElement("span", { class: isAbnormal ? "abnormal" : "" }, text);
}

/** @param {number | null} fraction */
export function formatPercent(fraction, digits = 1) {
  return fraction === null || Number.isNaN(fraction) ? "–" : `${(100 * fraction).toFixed(digits)}%`;
}

/** @param {number} number */
export function formatCount(number) {
  return Math.round(number).toLocaleString();
}

/** @param {string | number} time */
export function formatTime(time) {
  return new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
}

/** @param {string} text */
export function capitalize(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {ErrorDetails} details */
export function formatError({ place, cause, remedy }) {
  return `${place ? `${place}: ${cause}` : capitalize(cause)}. ${capitalize(remedy)}.`;
}
