// The clickable plots: cost and error per batch, and labelled bars.

/** Arrows, Home and End move over a chart's points, and Enter picks one. `where` gives the current one and their number. */
function chartKeys(where, point, pick) {
  return (event) => {
    const [at, size] = where();
    const by = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[event.key];
    if (!size || !(by || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    if (by) point(clamp((at ?? 0) + by, 0, size - 1), event);
    else pick();
  };
}

function roundStep(span, ticks) {
  const power = 10 ** Math.floor(Math.log10(span / ticks));
  return power * [1, 2, 5, 10].find((factor) => factor * power * ticks >= span);
}

/** A plot that fills its node. `onPick(first, last)` gets the batches under a click. */
function batchChart(signal, onPick) {
  let [table, picked, at, point] = [null, null, null, () => {}];
  const pick = () => at !== null && onPick(table.first[at], table.last[at]);
  const node = h("div.chart", { tabindex: 0, role: "group", "aria-label": "Cost and error per batch. The arrow keys choose a batch, and Enter opens it.",
    onfocus: () => table && point(at ?? 0), onblur: () => point(null), onkeydown: chartKeys(() => [at, table?.first.length], (i) => point(i), pick) });

  function draw() {
    const [width, height] = [node.clientWidth, node.clientHeight];
    const names = Object.keys(table?.series ?? {});
    if (!names.length || !width) return show(node, h("p.empty", {}, table ? "There is no cost or error to plot." : "The plot grows here."));
    const [left, right, top, bottom] = [38, 10, 20, 20];
    const [start, end] = [table.first[0], table.first.at(-1)];
    const x = (batch) => left + ((batch - start + 0.5) / (end - start + 1)) * (width - left - right);
    const band = (height - bottom) / names.length;
    const radius = Math.max(1.1, 3.4 - Math.log10(table.first.length) * 0.7);
    const label = (properties, text) => svg("text", properties, text);

    const panels = names.map((name, row) => {
      const { values, means } = table.series[name];
      const format = (value, digits) => (name === "error" ? percent(value, digits) : `${+value.toFixed(digits + 2)}`);
      const highest = Math.max(...values.filter((value) => value > 0), 0.02);
      const step = roundStep(highest, 3);
      const lines = Math.ceil(highest / step - 1e-9);
      const y = (value) => (row + 1) * band - 4 - (Math.max(value, 0) / (lines * step)) * (band - top - 6);
      const points = (series) => series.flatMap((value, i) => (value === null ? [] : [`${x(table.first[i]).toFixed(1)} ${y(value).toFixed(1)}`]));
      const last = means.findLast((value) => value !== null);
      return svg("g", { class: `vk-${name}` },
        Array.from({ length: lines + 1 }, (_, i) => [
          svg("line", { x1: left, x2: width - right, y1: y(i * step), y2: y(i * step), class: "vk-rule" }),
          label({ x: left - 5, y: y(i * step) + 3.5, "text-anchor": "end" }, format(i * step, step < 0.01 ? 1 : 0)),
        ]),
        label({ x: left, y: row * band + 13, class: "vk-series" }, name + (last === undefined ? "" : `, running mean ${format(last, 1)}`)),
        svg("path", { class: "vk-dots", "stroke-width": 2 * radius, d: points(values).map((point) => `M${point}h0`).join("") }),
        svg("polyline", { points: points(means).join(" ") }),
      );
    });

    const pitch = Math.max(1, roundStep(end - start + 1, (width - left) / 60));
    const ticks = [];
    for (let batch = Math.ceil(start / pitch) * pitch; batch <= end; batch += pitch) {
      ticks.push(label({ x: x(batch), y: height - 6, "text-anchor": "middle" }, `${batch}`));
    }
    const mark = (kind, batch) => svg("line", { class: kind, x1: x(batch), x2: x(batch), y1: top - 2, y2: height - bottom });
    const nearest = (event) => {
      const at = event.clientX - node.getBoundingClientRect().left;
      return table.first.reduce((best, batch, i) => (Math.abs(x(batch) - at) < Math.abs(x(table.first[best]) - at) ? i : best), 0);
    };
    const hover = svg("g");
    point = (i) => {
      if ((at = i) === null || !(i in table.first)) return show(hover);
      const name = table.first[i] === table.last[i] ? `batch ${table.first[i]}` : `batches ${table.first[i]} to ${table.last[i]}`;
      show(hover, mark("vk-hover", table.first[i]), label({ x: width - right, y: 13, "text-anchor": "end" }, name));
    };
    // On press, not on click: a growing plot may be redrawn before the button is released.
    const onpointerdown = (event) => (point(nearest(event)), pick());
    point(at);
    show(node, svg("svg", { width, height, onpointermove: (event) => point(nearest(event)), onpointerdown, onpointerleave: () => point(null) },
      picked !== null && mark("vk-picked", picked), hover, panels, ticks, label({ x: 0, y: height - 6 }, "batch")));
  }

  onResize(node, signal, draw);
  return {
    node,
    update(newTable, newPicked) {
      [table, picked] = [newTable, newPicked ?? null];
      draw();
    },
  };
}

/** The 95% interval against the number of questions. `target` is the half width at which the run stops. */
function intervalChart(signal) {
  const node = h("div.chart.closing");
  let [steps, target] = [[], null];

  function draw() {
    const [width, height] = [node.clientWidth, node.clientHeight];
    if (!steps.length || !width) return show(node, h("p.empty", {}, "The interval closes here."));
    const [left, right, top, bottom] = [38, 10, 20, 20];
    const [most, low, high] = steps.at(-1);
    // The first intervals are so wide that the last ones would be a line.
    const reach = Math.max(4 * target, high - low);
    const [floor, ceiling] = [Math.max((low + high) / 2 - reach, 0), Math.min((low + high) / 2 + reach, 1)];
    const x = (done) => left + (done / most) * (width - left - right);
    const y = (value) => height - bottom - ((clamp(value, floor, ceiling) - floor) / (ceiling - floor)) * (height - top - bottom);
    const edge = (side) => [[0, 0, 1], ...steps].map((step) => `${x(step[0]).toFixed(1)} ${y(step[side]).toFixed(1)}`);
    const rule = (value, kind) => svg("line", { x1: left, x2: width - right, y1: y(value), y2: y(value), class: kind });
    const multiples = (step, from, to) => Array.from({ length: Math.floor(to / step + 1e-9) + 1 }, (_, i) => i * step).filter((value) => value >= from);
    const step = roundStep(ceiling - floor, 4);
    show(node, svg("svg", { width, height, role: "img", "aria-label": "The interval of the accuracy", class: "vk-cost" },
      multiples(step, floor, ceiling).map((value) => [rule(value, "vk-rule"), svg("text", { x: left - 5, y: y(value) + 3.5, "text-anchor": "end" }, percent(value, step < 0.01 ? 1 : 0))]),
      svg("polygon", { class: "vk-band", points: [...edge(1), ...edge(2).reverse()].join(" ") }),
      [-target, target].map((offset) => rule((low + high) / 2 + offset, "vk-hover")),
      svg("text", { x: left, y: 13, class: "vk-series" }, "95% interval; it stops within the dashes"),
      multiples(Math.max(1, roundStep(most, (width - left) / 80)), most / 12, most * 0.97).map((done) => svg("text", { x: x(done), y: height - 6, "text-anchor": "middle" }, count(done))),
      svg("text", { x: 0, y: height - 6 }, "questions")));
  }

  onResize(node, signal, draw);
  return {
    node,
    update(newSteps, newTarget) {
      [steps, target] = [newSteps, newTarget];
      draw();
    },
  };
}

/** Each row is `{label, share, note}`, with `onclick` and `active` if it can be picked. */
function bars(rows) {
  return h("div.bars", {}, rows.map(({ label, share, note, onclick, active }) =>
    h(onclick ? "button.bar" : "div.bar", { title: label, ...(onclick && { onclick, "aria-pressed": `${active}` }) },
      h("span.fill", { style: `width:${100 * Math.min(Math.max(share ?? 0, 0), 1)}%` }),
      h("span.label", {}, label || "(empty)"),
      h("span.value", {}, note),
    )));
}

const shareBars = (pairs) => bars(pairs.map(([label, share]) => ({ label, share, note: share === null ? "" : percent(share, 1) })));
