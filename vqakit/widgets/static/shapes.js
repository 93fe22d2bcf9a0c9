// Boxes and points over a picture, and spans of time under it. A reference is solid, and each run has its own dashes.

const RUN_COLOURS = ["#ff4fa3", "#ffb020", "#4fc3ff", "#c58bff", "#ff7043"];
const RUN_DASHES = ["6 4", "2 3", "10 3 2 3", "12 6", "2 3 2 8"];
const REFERENCE_STYLE = { colour: "#19d36b", dashes: "none" };
const REPLACED_STYLE = { colour: "#9aa3ad", dashes: "none" };
const POINT_RADIUS = 0.03; // of the longer side of what is shown
const LEAST_DRAG = 3;

const runStyle = (run) => ({ colour: RUN_COLOURS[run % RUN_COLOURS.length], dashes: RUN_DASHES[run % RUN_DASHES.length] });

/** Each shape with its `style`, and `run` if it is an answer. */
const styledShapes = ({ references, replaced, answers }) => [
  ...replaced.map((shape) => ({ shape, style: REPLACED_STYLE })),
  ...references.map((shape) => ({ shape, style: REFERENCE_STYLE })),
  ...answers.flatMap((shape, run) => (shape ? [{ shape, style: runStyle(run), run }] : [])),
];

/** A dark casing keeps the line in sight on any picture. */
const casedLine = (d, { colour, dashes }, more = {}) =>
  svg("g", more, svg("path", { d, class: "vk-casing", "stroke-dasharray": dashes }), svg("path", { d, stroke: colour, "stroke-dasharray": dashes }));

/** It fills its parent as the picture does. `window` is the corner and side of a square to show, in pixels. */
function shapesLayer(shapes, window) {
  if (!shapes?.size) return null;
  const [width, height] = shapes.size;
  const view = window ? [...window, window[2]] : [0, 0, width, height];
  const r = POINT_RADIUS * Math.max(view[2], view[3]);
  function outline([x, y, right, bottom]) {
    const [left, top] = [x * width, y * height];
    if (right !== undefined) return `M${left} ${top}H${right * width}V${bottom * height}H${left}Z`;
    return `M${left - r} ${top}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0M${left - r / 3} ${top}h${(2 * r) / 3}M${left} ${top - r / 3}v${(2 * r) / 3}`;
  }
  return svg("svg", { class: "vk-shapes", viewBox: view.join(" ") },
    styledShapes(shapes).map(({ shape, style, run }) => casedLine(outline(shape), style, { "data-run": run ?? "reference" })));
}

function shapesLegend({ shapes, answers }) {
  if (!shapes?.size) return null;
  const entry = (label, style) => h("span", {}, svg("svg", { class: "vk-shapes vk-swatch", viewBox: "0 0 26 8" }, casedLine("M1 4H25", style)), label);
  return h("div.legend.shapes-legend", {}, entry(shapes.replaced.length ? "corrected" : "reference", REFERENCE_STYLE), shapes.replaced.length > 0 && entry("earlier reference", REPLACED_STYLE),
    shapes.answers.map((shape, run) => entry(answers[run].label + (shape ? "" : ": no shape"), runStyle(run))));
}

/** A bar for the references and one for each run, from 0 to `seconds` or to the last end. */
function spanBars({ shapes, answers }, seconds = 0) {
  if (shapes?.kind !== "span") return null;
  const end = Math.max(seconds, ...styledShapes(shapes).map(({ shape }) => shape[1]), 1e-9);
  const line = (label, spans, { colour }, border) => [h("span.role", {}, label), h("div.track", {}, spans.map(([first, last]) =>
    h("i", { title: `${first} to ${last} s`, style: `left:${(100 * first) / end}%;width:${(100 * (last - first)) / end}%;--hue:${colour};border-style:${border}` })))];
  return h("div.spans", {}, line("ref.", shapes.references, REFERENCE_STYLE, "solid"),
    shapes.answers.map((span, run) => line(answers[run].label, span ? [span] : [], runStyle(run), "dashed")));
}

/** A layer over the picture, on which a drag draws a box, or a click a point. `onDrawn` gets fractions of the picture. */
function drawingLayer(kind, onDrawn) {
  const band = h("i", { hidden: true });
  const node = h("div.drawing", {}, band);
  let start = null;
  function at({ clientX, clientY }) {
    const box = node.getBoundingClientRect();
    return [clamp((clientX - box.left) / box.width, 0, 1), clamp((clientY - box.top) / box.height, 0, 1)];
  }
  const corners = (a, b) => [Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[0], b[0]), Math.max(a[1], b[1])];
  function onpointerdown(event) {
    event.stopPropagation();
    node.setPointerCapture(event.pointerId);
    start = at(event);
  }
  function onpointermove(event) {
    if (!start || kind === "point") return;
    const [left, top, right, bottom] = corners(start, at(event));
    band.hidden = false;
    band.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  }
  function onpointerup(event) {
    const from = start;
    start = null;
    if (!from) return;
    if (kind === "point") return onDrawn(at(event));
    if (Math.min(band.offsetWidth, band.offsetHeight) > LEAST_DRAG) onDrawn(corners(from, at(event)));
    band.hidden = true;
  }
  return fill(node, { onpointerdown, onpointermove, onpointerup }, []);
}
