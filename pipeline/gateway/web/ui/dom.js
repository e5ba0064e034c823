/** Making elements. A string is always a text node, so no name from the network is read as markup. */

/** @typedef {Node | string | null | false | undefined} Child */

/**
 * A property with a dash in its name, such as `aria-label`, is set as an attribute.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> & Record<`${string}-${string}`, string>} [properties]
 * @param {Child[]} children
 */
export function el(tag, properties, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name.includes("-") || name === "role") element.setAttribute(name, String(value));
    else Reflect.set(element, name, value);
  }
  element.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return element;
}

/** @param {string} className @param {Child[]} children */
export function div(className, ...children) {
  return el("div", { className }, ...children);
}

/** @param {string} className @param {Child[]} children */
export function span(className, ...children) {
  return el("span", { className }, ...children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text @param {(event: MouseEvent) => unknown} onclick @param {string} [title] */
export function button(text, onclick, title = "") {
  return el("button", { type: "button", onclick, title }, text);
}

/**
 * A button that shows only a symbol.
 * @param {string} symbol @param {string} name @param {(event: MouseEvent) => unknown} onclick
 */
export function iconButton(symbol, name, onclick) {
  return Object.assign(button(symbol, onclick, name), { className: "icon", ariaLabel: name });
}

/** @param {HTMLElement} element @param {boolean} isPressed */
export function setPressed(element, isPressed) {
  element.setAttribute("aria-pressed", String(isPressed));
}

/**
 * Unchanged text is left alone, so that it can be selected and copied.
 * @param {Node} node @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @type {WeakMap<Element, string>} */
const builtFrom = new WeakMap();

/**
 * Rebuilds an element's children only when what they show has changed: rebuilding loses a click under way.
 * The focus goes to the control that takes the place of the one that had it.
 * @param {HTMLElement} element @param {unknown} shown Anything that JSON can hold. @param {() => Child[]} build
 */
export function rebuild(element, shown, build) {
  const signature = JSON.stringify(shown) ?? "";
  if (builtFrom.get(element) === signature) return;
  builtFrom.set(element, signature);
  const controls = () => /** @type {HTMLElement[]} */ ([...element.querySelectorAll("button, input")]);
  const focused = controls().indexOf(/** @type {HTMLElement} */ (document.activeElement));
  element.replaceChildren(...build().filter((child) => typeof child === "string" || child instanceof Node));
  if (focused >= 0) (controls()[focused] ?? controls().at(-1))?.focus();
}

/** With its head, and an empty body for `fillRows`. @param {string[]} titles */
export function emptyTable(titles) {
  const head = el("tr", {}, ...titles.map((title) => el("th", {}, title)));
  return el("table", {}, el("thead", {}, head), el("tbody"));
}

/**
 * Fills a table's body in place, so that figures which change do not disturb a selection or the scroll.
 * @param {HTMLTableSectionElement} body @param {string[][]} rows
 */
export function fillRows(body, rows) {
  while (body.rows.length > rows.length) body.deleteRow(-1);
  rows.forEach((texts, number) => {
    const row = body.rows[number] ?? body.insertRow();
    while (row.cells.length > texts.length) row.deleteCell(-1);
    for (const [column, text] of texts.entries()) setText(row.cells[column] ?? row.insertCell(), text);
  });
}
