// The map of descriptors, in which a lasso filters the gallery.

const MAP_SIDE = 65535;
const MAP_MARGIN = 8;

function mapPane(link, signal) {
  const [dots, ink] = [h("canvas"), h("canvas", { role: "img", "aria-label": "Map of descriptors" })];
  const [legend, message, bar] = [h("div.legend"), h("p.empty"), h("progress", { max: 1, hidden: true })];
  const colour = h("select", { "aria-label": "Colour by", onchange: refresh });
  const field = h("div.map", {}, dots, ink, h("div.making", {}, message, bar));
  const node = h("div.mapping", {}, h("h4.row", {}, "Colour by", colour), field, legend,
    h("p.faint", {}, "Draw around points to see their questions, or click one."));
  let [points, codes, passing, colours, page, chosen, loop, asked] = [null, null, null, [], {}, null, null, null];
  const bytes = (view) => new Uint8Array(view.buffer ?? view, view.byteOffset, view.byteLength).slice();
  const span = () => [field.clientWidth - 2 * MAP_MARGIN, field.clientHeight - 2 * MAP_MARGIN];
  const toScreen = ([x, y]) => [MAP_MARGIN + x * span()[0], MAP_MARGIN + (1 - y) * span()[1]];
  const toMap = (event) => {
    const box = field.getBoundingClientRect();
    return [(event.clientX - box.left - MAP_MARGIN) / span()[0], 1 - (event.clientY - box.top - MAP_MARGIN) / span()[1]];
  };

  function fitted(canvas) {
    [canvas.width, canvas.height] = [field.clientWidth, field.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    return canvas.getContext("2d");
  }

  /** Pixel by pixel, since a canvas takes a second for 200,000 circles. What the filters hide is a pale ground. */
  function drawDots() {
    if (!points || !field.clientWidth || !field.clientHeight) return;
    const pen = fitted(dots);
    const image = new ImageData(dots.width, dots.height);
    const pixels = new Uint32Array(image.data.buffer);
    const radius = devicePixelRatio * clamp(4.6 - 0.8 * Math.log10(codes.length), 0.5, 4);
    const stamp = [];
    for (let y = -Math.floor(radius); y <= radius; y++) for (let x = -Math.floor(radius); x <= radius; x++) if (Math.hypot(x, y) <= radius) stamp.push(y * dots.width + x);
    const palette = colours.map((hex) => parseInt(`ff${hex.slice(5, 7)}${hex.slice(3, 5)}${hex.slice(1, 3)}`, 16));
    const [across, down] = span().map((side) => (side * devicePixelRatio) / MAP_SIDE);
    const margin = MAP_MARGIN * devicePixelRatio;
    for (const shown of [0, 1]) {
      for (let i = 0; i < codes.length; i++) {
        if (((passing[i >> 3] >> (7 - (i & 7))) & 1) !== shown) continue;
        const at = Math.round(margin + (MAP_SIDE - points[2 * i + 1]) * down) * dots.width + Math.round(margin + points[2 * i] * across);
        for (const offset of stamp) pixels[at + offset] = shown ? palette[codes[i]] : 0x38a09890;
      }
    }
    pen.putImageData(image, 0, 0);
  }

  function drawInk() {
    if (!points || !field.clientWidth) return;
    const pen = fitted(ink);
    pen.scale(devicePixelRatio, devicePixelRatio);
    [pen.strokeStyle, pen.lineWidth] = [getComputedStyle(field).color, 1.5];
    const outline = loop ?? page.filters?.lasso?.value;
    if (outline) pen.stroke(new Path2D(`M${outline.map((corner) => toScreen(corner).join(" ")).join("L")}Z`));
    if (chosen === null || chosen >= codes.length) return;
    pen.lineWidth = 2;
    pen.beginPath();
    pen.arc(...toScreen([points[2 * chosen] / MAP_SIDE, points[2 * chosen + 1] / MAP_SIDE]), 7, 0, 2 * Math.PI);
    pen.stroke();
  }

  /** The kernel sends the points once, and then only their colours and which of them pass the filters. */
  async function refresh() {
    const wanted = JSON.stringify([colour.value, page.filtering]);
    if (node.hidden || wanted === asked) return;
    asked = wanted;
    if (!points && bar.hidden) message.textContent = "Making the map…";
    const reply = await link.fetch({ action: "map", colour: colour.value, with_points: !points });
    if (asked !== wanted) return;
    message.textContent = reply.problem ?? (reply.stage ? `Making the map: ${reply.stage}` : "");
    [bar.hidden, bar.value] = [!reply.stage, reply.share ?? 0];
    if (!reply.labels) {
      asked = null;
      if (reply.stage && !signal.aborted) setTimeout(refresh, 300);
      return;
    }
    [codes, passing, colours] = [bytes(reply.buffers[0]), bytes(reply.buffers[1]), reply.colours];
    if (reply.buffers[2]) points = new Uint16Array(bytes(reply.buffers[2]).buffer);
    show(legend, reply.labels.map((label, i) => h("span", { title: label }, h("i", { style: `background:${colours[i]}` }), label)));
    drawDots();
    drawInk();
  }

  fill(ink, {
    onpointerdown: (event) => {
      if (!points || event.button) return;
      ink.setPointerCapture(event.pointerId);
      loop = [toMap(event)];
    },
    onpointermove: (event) => loop && (loop.push(toMap(event)), drawInk()),
    onpointercancel: () => ((loop = null), drawInk()),
    onpointerup: async () => {
      if (!loop) return;
      const drawn = loop;
      loop = null;
      const reach = Math.max(...drawn.map(([x, y]) => Math.hypot((x - drawn[0][0]) * span()[0], (y - drawn[0][1]) * span()[1])));
      await link.send(reach > 5 && drawn.length > 2 ? { action: "set", key: "lasso", value: drawn } : { action: "point", at: drawn[0] });
      drawInk();
    },
  }, []);
  onResize(field, signal, () => (drawDots(), drawInk()));

  const drawChoices = whenChanged(([, names]) => {
    [points, asked] = [null, null];
    show(colour, names.map((name) => option(name, spaced(name))));
  });
  return {
    node, refresh,
    update(nextPage, detail, setup) {
      [page, chosen] = [nextPage, detail.position ?? null];
      drawChoices([setup.run, setup.map_colours]);
      refresh();
      drawInk();
    },
  };
}
