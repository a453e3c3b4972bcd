// Builds and updates the page. Text only ever becomes text nodes: nothing here parses markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "g", "path", "rect", "line", "circle", "text", "title"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown"];
// Controls, and characters that hide or reorder text, could make one call look like another.
const UNSEEN = /(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\u2028\u2029]/gu;

export function legible(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text)
    .replaceAll("\r\n", "\n")
    .replace(UNSEEN, (found) => found.split("").map(escape).join(""));
}

const absent = (value) => value === null || value === undefined || value === false || value === "";

/** h("a.button", {href}, "text"). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "key" || HANDLERS.includes(name)) node[name] = value;
    else if (name === "style") Object.assign(node.style, value);
    else if (name === "class") classes.push(value);
    else if (!absent(value)) node.setAttribute(name, value === true ? "" : value);
  }
  if (classes.some(Boolean)) node.setAttribute("class", classes.filter(Boolean).join(" "));
  for (const child of children.flat(Infinity)) {
    if (!absent(child)) node.append(child instanceof Node ? child : legible(child));
  }
  return node;
}

/** Makes `parent` hold `children`, keeping the focus, selection and typing in what is there. */
export function update(parent, ...children) {
  adopt(parent, [...h("div", ...children).childNodes]);
}

function adopt(parent, wanted) {
  const spare = [...parent.childNodes];
  const pairs = wanted.map((node) => {
    const place = spare.findIndex((old) => alike(old, node));
    return [place < 0 ? null : spare.splice(place, 1)[0], node];
  });
  spare.forEach((old) => old.remove());
  pairs.forEach(([old, node], place) => {
    if (old) patch(old, node);
    // Moving a node takes the focus out of it, so those in its way move instead.
    if (old?.contains(document.activeElement)) {
      while (parent.childNodes[place] !== old) parent.append(parent.childNodes[place]);
    }
    const next = parent.childNodes[place] ?? null;
    if (next !== (old ?? node)) parent.insertBefore(old ?? node, next);
  });
}

const alike = (old, node) => old.nodeName === node.nodeName && old.key === node.key;

function patch(old, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = node[name];
  // A field that mirrors the address always shows the filter in force.
  if (node.hasAttribute("data-mirror") && old.value !== node.value) old.value = node.value;
  adopt(old, [...node.childNodes]);
}
