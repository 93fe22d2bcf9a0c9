// Boxes and points over a picture, and spans of time under it. A reference is solid, and each run has its own dashes.

const RUN_COLOURS = ["#ff4fa3", "#ffb020", "#4fc3ff", "#c58bff", "#ff7043"];
const RUN_DASHES = ["6 4", "2 3", "10 3 2 3", "12 6", "2 3 2 8"];
const REFERENCE_STYLE = { colour: "#19d36b", dashes: "none" };
const REPLACED_STYLE = { colour: "#9aa3ad", dashes: "none" };
const WINDOW_STYLE = { colour: "#ffffff", dashes: "none" };
const POINT_RADIUS = 0.025; // of the longer side of what is shown
const INSET_POINT_RADIUS = 0.09;
const INSET_CORNERS = [["bottom right", 0.85, 0.8], ["bottom left", 0.15, 0.8], ["top right", 0.85, 0.2], ["top left", 0.15, 0.2]];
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

const swatch = (style) => svg("svg", { class: "vk-shapes vk-swatch", viewBox: "0 0 26 8" }, casedLine("M1 4H25", style));

/** It fills its parent as the picture does. `window` is the corner and side of a square to show, and `enlarged` of one to point out, in pixels. */
function shapesLayer(shapes, { window, enlarged, zoom = 1 } = {}) {
  if (!shapes?.size) return null;
  const [width, height] = shapes.size;
  const view = window ? [...window, window[2]] : [0, 0, width, height];
  const r = ((window ? INSET_POINT_RADIUS : POINT_RADIUS) * Math.max(view[2], view[3])) / zoom;
  function outline([x, y, right, bottom], isAnswer) {
    const [left, top] = [x * width, y * height];
    if (right !== undefined) return `M${left} ${top}H${right * width}V${bottom * height}H${left}Z`;
    const radius = isAnswer ? r : 0.7 * r;
    return `M${left - radius} ${top}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;
  }
  // Dashes would break up so small a mark, so the cross at an answer's very point is solid.
  const cross = ([x, y], arm = r / 2.5) => `M${x * width - arm} ${y * height - arm}l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}`;
  return svg("svg", { class: "vk-shapes", viewBox: view.join(" ") },
    enlarged && casedLine(`M${enlarged[0]} ${enlarged[1]}h${enlarged[2]}v${enlarged[2]}h${-enlarged[2]}Z`, WINDOW_STYLE, { class: "vk-window" }),
    styledShapes(shapes).map(({ shape, style, run }) => [
      casedLine(outline(shape, run !== undefined), style, { "data-run": run ?? "reference" }),
      run !== undefined && shape.length === 2 && casedLine(cross(shape), { ...style, dashes: "none" })]));
}

/** A tiny target, enlarged. Over a picture, it takes the corner that is farthest from every shape. */
function insetView(inset, shapes, properties = {}) {
  if (!inset || !shapes?.size) return null;
  const centres = styledShapes(shapes).map(({ shape }) => [(shape[0] + shape.at(-2)) / 2, (shape[1] + shape.at(-1)) / 2]);
  const room = ([, x, y]) => Math.min(...centres.map((centre) => Math.hypot(centre[0] - x, centre[1] - y)));
  const [corner] = INSET_CORNERS.reduce((best, each) => (room(each) > room(best) ? each : best));
  return h("div.inset", { title: "The target, enlarged", "data-corner": corner, ...properties },
    h("img", { src: inset.url, alt: "The target, enlarged", draggable: "false" }), shapesLayer(shapes, { window: inset.window }));
}

function shapesLegend({ shapes, answers }) {
  if (!shapes?.size) return null;
  const entry = (label, style) => h("span", {}, swatch(style), label);
  const isOff = (shape) => shape[0] > 1 || shape[1] > 1 || shape.at(-2) < 0 || shape.at(-1) < 0;
  return h("div.legend.shapes-legend", {}, entry(shapes.replaced.length ? "corrected" : "reference", REFERENCE_STYLE), shapes.replaced.length > 0 && entry("earlier reference", REPLACED_STYLE),
    shapes.answers.map((shape, run) => (shapes.alone ?? run) === run && entry(answers[run].label + (!shape ? ": no shape" : isOff(shape) ? ": outside the image" : ""), runStyle(run))));
}

/** A bar for the references and one for each run, from 0 to `seconds` or to the last end. A line crosses them at `now`. */
function spanBars({ shapes, answers }, seconds = 0, now = undefined) {
  if (shapes?.kind !== "span") return null;
  const end = Math.max(seconds, shapes.seconds, ...styledShapes(shapes).map(({ shape }) => shape[1]), 1e-9);
  const along = (time) => `${(100 * time) / end}%`;
  const bar = ([first, last], colour, border) => h("i", { title: `${first} to ${last} s`, style: `left:${along(first)};width:${along(last - first)};--hue:${colour};border-style:${border}` });
  const line = (label, spans, { colour }, border) => [h("span.role", {}, label),
    h("div.track", {}, spans.map((span) => bar(span, colour, border)), now !== undefined && h("b", { title: "The frame that is shown", style: `left:${along(now)}` }))];
  return h("div.spans", {}, line("ref.", shapes.references, REFERENCE_STYLE, "solid"),
    shapes.answers.map((span, run) => line(answers[run].label, span ? [span] : [], runStyle(run), "dashed")),
    h("div.time-axis", {}, h("span", {}, timeText(0)), h("span", {}, timeText(end))));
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
