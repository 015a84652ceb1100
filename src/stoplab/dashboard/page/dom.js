// Building the page. Strings only ever become text nodes, so nothing from a log or a lab is read as markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  fill(node, children);
  return node;
}

/** Replace a node's children. Lists are flattened, and false, null and undefined are left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => (child ?? false) !== false));
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A table. The columns whose indexes are in `numbers` are set to the right. */
export function table(header, rows, numbers = []) {
  const line = (tag, cells) =>
    html("tr", {}, cells.map((cell, at) => html(tag, numbers.includes(at) ? { class: "number" } : {}, cell)));
  return html("table", {}, html("thead", {}, line("th", header)), html("tbody", {}, rows.map((row) => line("td", row))));
}
