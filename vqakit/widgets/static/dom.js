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

/** Set a control's value, unless the user is typing in it. */
function sync(input, value) {
  if (input.getRootNode().activeElement !== input || input.tagName === "SELECT") input.value = value ?? "";
}

function onEnter(action) {
  return (event) => {
    if (event.key === "Enter" && !event.isComposing) action(event.target);
  };
}

/** Call `draw` now and whenever the trait changes, until `signal` aborts. */
function follow(model, trait, signal, draw) {
  const redraw = () => draw(model.get(trait));
  model.on(`change:${trait}`, redraw);
  signal.addEventListener("abort", () => model.off(`change:${trait}`, redraw));
  redraw();
}
