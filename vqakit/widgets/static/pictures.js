// Images with attention laid over them: small in the detail pane, and with zoom and pan in the focus view.

const MOST_ZOOM = 16;
const SURROUNDINGS = 2; // how many times the side of an inset is in view after a zoom to it

/** An image may still be loading from the address, and would fail if that went at once. */
const release = (url) => url && setTimeout(() => URL.revokeObjectURL(url), 5000);

/** Dim what the model did not attend to, and warm what it did. Dimming alone is lost on a dark picture. */
function attentionLayer(map) {
  const canvas = h("canvas.attention", { width: map[0].length, height: map.length });
  const pixels = new ImageData(canvas.width, canvas.height);
  map.flat().forEach((weight, i) => {
    const heat = Math.sqrt(weight);
    pixels.data.set([20 + 235 * heat, 20 + 170 * heat ** 2, 70 - 30 * heat, 150 - 70 * heat], 4 * i);
  });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

/** What can be laid over a question's image, as `[name, map]`. */
function layersOf({ attention, occlusion }) {
  const maps = attention?.maps ?? [];
  return [...maps.map((map, i) => [maps.length > 1 ? `attention ${i + 1}` : "attention", map]), ...(occlusion?.map ? [["occlusion", occlusion.map]] : [])];
}

/** An overlay and its switch. `choice.layer` is -1 for the plain image, and lasts from one question to the next. */
function attentionSwitch(layers, choice) {
  const overlay = h("div");
  const buttons = ["image", ...layers.map(([name]) => name)].map((name, i) => h("button", { title: "Switch with A", onclick: () => choose(i - 1) }, name));
  const shown = () => (choice.layer < layers.length ? choice.layer : -1);
  function choose(index) {
    choice.layer = index;
    show(overlay, shown() >= 0 && attentionLayer(layers[shown()][1]));
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i - 1 === shown()));
  }
  choose(choice.layer);
  return { overlay, node: layers.length > 0 && h("div.segments.small", {}, buttons), next: () => layers.length && choose(shown() + 1 < layers.length ? shown() + 1 : -1) };
}

function figure({ url, problem, inset }, layers, onclick, shapes) {
  if (!url && !layers.node) return problem && h("div.figure.placeholder", {}, problem);
  const picture = url ? h("img", { src: url, alt: "The image" }) : h("div.blank", { title: problem });
  return [h("div.figure", onclick ? { onclick, "data-opens": "true", title: "Enlarge (Enter)" } : {}, h("div.frame", {}, picture, layers.overlay, url && shapesLayer(shapes, { enlarged: inset?.window }))), layers.node];
}

/** The first of the chosen run's images, or of a document's pages the first with evidence. */
function ownPicture({ pictures, run }) {
  const evidence = pictures.findIndex((picture) => picture.run === run && picture.evidence);
  return evidence >= 0 ? evidence : Math.max(pictures.findIndex((picture) => picture.run === run), 0);
}

/** The focus view's image. The shrunk copy shows at once, and the kernel is then asked for the whole one. */
function imageViewer(link, choice, signal, onDrawn) {
  const [image, level, empty, switches] = [h("img", { alt: "The image", draggable: "false" }), h("span.level"), h("p.empty"), h("div.row")];
  const sheet = h("div.sheet");
  const [outlines, drawingSlot, insetSlot] = [h("div"), h("div"), h("div")];
  const drawButton = h("button", { title: "Drag a box, or click a point, to correct the reference", onclick: () => drawShapes(drawButton.ariaPressed !== "true") }, "Draw the reference");
  const shapeTools = h("div.row");
  const stage = h("div.stage", { tabindex: 0, "aria-label": "The image, with zoom and pan" }, sheet, insetSlot, empty);
  let [detail, index, layers, size, whole] = [null, 0, null, null, null];
  let view = { zoom: 1, x: 0, y: 0 }; // zoom 1 fits the stage; x and y are the offset of the centre, in pixels
  const fitting = () => Math.min(stage.clientWidth / size[0], stage.clientHeight / size[1]);

  function place() {
    if (!size || !stage.clientWidth) return;
    const [width, height] = size.map((side) => side * fitting() * view.zoom);
    const within = (offset, extent, room) => clamp(offset, -Math.max(extent - room, 0) / 2, Math.max(extent - room, 0) / 2);
    [view.x, view.y] = [within(view.x, width, stage.clientWidth), within(view.y, height, stage.clientHeight)];
    Object.assign(sheet.style, { width: `${width}px`, height: `${height}px`, left: `${(stage.clientWidth - width) / 2 + view.x}px`, top: `${(stage.clientHeight - height) / 2 + view.y}px` });
    stage.dataset.zoomed = view.zoom > 1;
    drawOutlines([shownShapes(), detail.pictures[index]?.inset?.window, view.zoom]);
    level.textContent = whole ? `${size[0]} × ${size[1]}, at ${percent(width / size[0])}` : "";
  }

  function zoom(factor, event) {
    if (!size) return;
    const box = stage.getBoundingClientRect();
    const [x, y] = event ? [event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2] : [0, 0];
    const next = clamp(view.zoom * factor, 1, Math.max(MOST_ZOOM / fitting(), 4));
    view = { zoom: next, x: x + ((view.x - x) * next) / view.zoom, y: y + ((view.y - y) * next) / view.zoom };
    place();
  }

  function pan(x, y) {
    [view.x, view.y] = [view.x + x, view.y + y];
    place();
  }

  /** Those on the image that is open. A picture that one run alone saw has its own. */
  const shownShapes = () => detail.pictures[index]?.shapes ?? (index === ownPicture(detail) ? detail.shapes : null);
  const drawOutlines = whenChanged(([shapes, enlarged, zoom]) => show(outlines, shapesLayer(shapes, { enlarged: zoom === 1 && enlarged, zoom })));

  /** `window` is a square's corner and side, in the pixels of an image of this `width` and `height`. */
  function zoomTo([left, top, side], [width, height]) {
    if (!size) return;
    zoom(Math.min(stage.clientWidth, stage.clientHeight) / (SURROUNDINGS * side * fitting() * (size[0] / width) * view.zoom));
    const [shownWidth, shownHeight] = size.map((length) => length * fitting() * view.zoom);
    [view.x, view.y] = [(0.5 - (left + side / 2) / width) * shownWidth, (0.5 - (top + side / 2) / height) * shownHeight];
    place();
  }

  function drawShapes(drawing = false) {
    const shapes = shownShapes();
    const inset = detail.pictures[index]?.inset;
    const canDraw = index === ownPicture(detail) && shapes?.size;
    const keepHere = (event) => event.stopPropagation();
    function finish(fractions) {
      onDrawn(fractions);
      drawShapes();
    }
    drawButton.ariaPressed = drawing;
    drawOutlines([shapes, inset?.window, view.zoom]);
    show(drawingSlot, canDraw && drawing && drawingLayer(shapes.kind, finish));
    show(insetSlot, !drawing && insetView(inset, shapes, { title: "The target, enlarged. Click to zoom to it", onpointerdown: keepHere, onclick: () => zoomTo(inset.window, shapes.size) }));
    show(shapeTools, canDraw && h("div.segments.small", {}, drawButton), shapesLegend({ ...detail, shapes }));
  }

  let wanted = null;
  async function open(number) {
    const hadFocus = switches.matches(":focus-within");
    index = number;
    const { url, problem, run, later, place: nth } = detail.pictures[index] ?? {};
    const mine = (wanted = {});
    release(whole);
    [view, size, whole, level.textContent] = [{ zoom: 1, x: 0, y: 0 }, null, null, ""];
    layers = attentionSwitch(url && !nth && (run ?? detail.run) === detail.run ? layersOf(detail) : [], choice);
    show(switches, layers.node, needsTurner(detail.pictures) ? pageTurner(detail.pictures, index, open) : detail.pictures.length > 1 && h("div.segments.small", {}, detail.pictures.map(({ label }, i) =>
      h("button", { "aria-pressed": `${i === index}`, title: "Turn with [ and ]", onclick: () => open(i) }, label ?? `image ${i + 1}`))));
    drawShapes();
    // The button that turned the page has been drawn anew.
    if (hadFocus) stage.focus({ preventScroll: true });
    // The last question's image must not stay beside this one's words.
    show(sheet);
    empty.textContent = url || later ? "" : (problem ?? ("id" in detail ? detail.no_image : "No question is selected."));
    stage.dataset.empty = !url && !later;
    if ((!url && !later) || detail.has_clip) return;
    const display = async (source) => {
      const loaded = h("img", { src: source });
      await loaded.decode().catch(() => {});
      if (wanted !== mine || !loaded.naturalWidth || (whole && source !== whole)) return;
      [image.src, size] = [source, [loaded.naturalWidth, loaded.naturalHeight]];
      show(sheet, image, layers.overlay, outlines, drawingSlot);
      place();
    };
    if (url) display(url);
    if (detail.early) return;
    // Somebody who holds an arrow key down wants none of the images on the way.
    await new Promise((resolve) => setTimeout(resolve, 60));
    const reply = wanted === mine && (await link.fetch({ action: "image", id: detail.id, index: nth, run }));
    if (wanted === mine && reply.problem) empty.textContent = reply.problem;
    if (wanted === mine && reply.buffers?.length) display((whole = URL.createObjectURL(new Blob(reply.buffers, { type: reply.type }))));
  }

  // The wheel zooms only once the image has the focus, so that scrolling down a notebook does not stop here.
  stage.addEventListener("wheel", (event) => {
    if (!size || !stage.closest(".vk-browser").matches(":focus-within")) return;
    event.preventDefault();
    zoom(2 ** (-event.deltaY / (event.deltaMode ? 10 : 300)), event);
  }, { passive: false });
  let grip = null;
  fill(stage, {
    ondblclick: (event) => zoom(view.zoom > 1 ? 0 : 3, event),
    onpointerdown: (event) => stage.setPointerCapture((grip = event).pointerId),
    onpointermove: (event) => stage.hasPointerCapture(event.pointerId) && (pan(event.clientX - grip.clientX, event.clientY - grip.clientY), (grip = event)),
  }, []);
  onResize(stage, signal, place);
  signal.addEventListener("abort", () => release(whole));

  const button = (label, name, key, factor) => h("button", { "aria-label": name, title: `${name} (${key})`, onclick: () => zoom(factor) }, label);
  const tools = h("div.tools", {}, h("div.segments.small", {}, button("−", "Zoom out", "-", 1 / 1.5), button("fit", "Fit", "0", 0), button("+", "Zoom in", "+", 1.5)), switches, shapeTools, level);
  return {
    node: h("div.viewer", {}, stage, tools), stage, zoom, pan,
    nextLayer: () => layers?.next(),
    turn: (by) => detail.pictures.length > 1 && open((index + by + detail.pictures.length) % detail.pictures.length),
    /** `number` picks the image; without it, the same question stays as it is zoomed. */
    update(next, number) {
      const moved = next.id !== detail?.id || next.run !== detail?.run || next.early !== detail?.early;
      const mapped = !moved && next.occlusion && !detail.occlusion;
      const redrawn = JSON.stringify(next.shapes) !== JSON.stringify(detail?.shapes);
      detail = { pictures: [], ...next };
      if (moved || mapped || number !== undefined) open(number ?? ownPicture(detail));
      else if (redrawn) drawShapes();
    },
  };
}
