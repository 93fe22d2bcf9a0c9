// Small helpers for building the page. Strings only ever become text nodes, so a user's text cannot become markup.

function fill(node, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const show = (node, ...children) => node.replaceChildren(...present(children));

/** `h("div.card.wide", {title: "..."}, ...children)`. Class names get the prefix `vk-`. */
function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.className = classes.map((name) => `vk-${name}`).join(" ");
  return fill(node, properties, children);
}

const svg = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

const count = (number) => number.toLocaleString("en-US");
const percent = (fraction, digits = 0) => `${(100 * fraction).toFixed(digits)}%`;
const spaced = (name) => name.replaceAll("_", " ");
const option = (value, label = value) => h("option", { value }, label);
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const section = (title, ...children) => h("section", {}, h("h4", {}, title), children);
const hasFocus = (node) => node.getRootNode().activeElement === node;

/** Set a control's value, unless the user is typing in it. */
function sync(input, value) {
  if (!hasFocus(input) || input.tagName === "SELECT") input.value = value ?? "";
}

/** Call `draw` only when `value` differs from the last time, outside the `ignored` keys, so that an update leaves focus and open menus alone. */
function whenChanged(draw, ignored = []) {
  let last;
  return (value) => {
    const text = JSON.stringify(value, (key, part) => (ignored.includes(key) ? null : part));
    if (text !== last) draw(value);
    last = text;
  };
}

/** Scroll `pane` just enough to show `node`. scrollIntoView would move the notebook too. */
function reveal(pane, node) {
  const [outer, inner] = [pane.getBoundingClientRect(), node.getBoundingClientRect()];
  pane.scrollTop += Math.min(inner.top - outer.top - 4, Math.max(0, inner.bottom - outer.bottom + 4));
}

function onResize(node, signal, draw) {
  const observer = new ResizeObserver(() => draw());
  observer.observe(node);
  signal.addEventListener("abort", () => observer.disconnect());
}

function onEnter(action) {
  return (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    action(event.target);
  };
}

function listen(model, event, signal, handler) {
  model.on(event, handler);
  signal.addEventListener("abort", () => model.off(event, handler));
}

/** Call `draw` now and whenever the trait changes, until `signal` aborts. */
function follow(model, trait, signal, draw) {
  const redraw = () => draw(model.get(trait));
  listen(model, `change:${trait}`, signal, redraw);
  redraw();
}
