// Text with formatting, and the marking of search hits.

const MATHML = "http://www.w3.org/1998/Math/MathML";
const SEARCHED = ".vk-question, .vk-text, .vk-reference, .vk-reply, h3";

/** A tree is text, or `[tag, attributes, ...children]`. The kernel allows only tags and attributes that fetch nothing. */
function richNode(tree, inMath = false) {
  if (typeof tree === "string") return tree;
  const [tag, attributes, ...children] = tree;
  const isMath = inMath || tag === "math";
  const node = isMath ? document.createElementNS(MATHML, tag) : document.createElement(tag);
  return fill(node, attributes, children.map((child) => richNode(child, isMath)));
}

/** Wrap each occurrence of `text`, in any case, in a mark. */
function markHits(root, text) {
  const wanted = text?.trim();
  if (!wanted) return root;
  const pattern = new RegExp(`(${wanted.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i");
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const found = [];
  while (walker.nextNode()) {
    const { parentElement: parent, data } = walker.currentNode;
    if (parent.closest(SEARCHED) && !parent.closest("math, .vk-hit") && pattern.test(data)) found.push(walker.currentNode);
  }
  for (const node of found) node.replaceWith(...node.data.split(pattern).map((part, i) => (i % 2 ? h("mark.hit", {}, part) : part)));
  return root;
}
