// Many runs: a results table, and the curves of a training. Python puts a browser below them after a click.

const OPENS = { cell: "See these questions", change: "See the questions that broke", column: "See all models side by side" };

/** Give each column's last heading a button that sorts the rows by their figures: the highest first, the lowest, and as they were. */
function makeSortable(table) {
  const rows = [...table.tBodies[0].rows];
  const headings = [...table.tHead.rows[table.tHead.rows.length - 1].cells];
  const directions = { none: ["descending", "↓", -1], descending: ["ascending", "↑", 1], ascending: ["none", "↕", 0] };
  function sort(column) {
    const [direction, arrow, sign] = directions[headings[column].ariaSort];
    const value = (row) => parseFloat(row.cells[column].textContent.replace("−", "-").replaceAll(",", ""));
    const order = (a, b) => Number.isNaN(value(a)) - Number.isNaN(value(b)) || sign * (value(a) - value(b)) || 0;
    table.tBodies[0].append(...(sign ? rows.toSorted(order) : rows));
    headings.forEach((heading, i) => {
      if (!heading.ariaSort) return;
      heading.ariaSort = i === column ? direction : "none";
      heading.lastChild.textContent = i === column ? arrow : "↕";
    });
  }
  headings.forEach((heading, column) => {
    if (rows.length < 2 || rows[0].cells[column]?.tagName !== "TD") return;
    heading.ariaSort = "none";
    heading.append(h("button.sorter", { "aria-label": `Sort by ${heading.textContent}`, onclick: () => sort(column) }, "↕"));
  });
}

/** Each column of names stays in view to the right of the one before. */
function pinNames(table) {
  const lefts = [0];
  for (const cell of table.tBodies[0].rows[0]?.querySelectorAll("th") ?? []) lefts.push(lefts.at(-1) + cell.offsetWidth);
  for (const row of table.rows) row.querySelectorAll("th.vk-row").forEach((cell, i) => (cell.style.left = `${lefts[i]}px`));
}

function mountResults(model, link, signal) {
  const [table, state] = [h("div.scrolling"), h("p.hint", { role: "status" })];
  table.innerHTML = model.get("above").html;
  const buttons = [...table.querySelectorAll("button")];
  const change = buttons.some(({ dataset }) => dataset.kind === "change") ? ", a change for those that broke" : "";
  const hint = `Click a figure for its questions${change}, or a heading for all models side by side.`;
  state.textContent = hint;
  for (const button of buttons) {
    const { kind, row, column } = button.dataset;
    fill(button, { title: OPENS[kind], onclick: async () => {
      for (const other of buttons) other.ariaPressed = other === button;
      state.textContent = "Opening…";
      const { problem } = await link.send({ action: "open", kind, row: Number(row), column: Number(column) });
      [state.textContent, state.className] = [problem ?? hint, problem ? "vk-hint vk-problem" : "vk-hint"];
    } }, []);
  }
  const grid = table.querySelector("table");
  const caption = h("details.caption", {}, h("summary", {}, "How to read the table"), h("p", {}, grid.caption.textContent));
  const caveats = model.get("above").caveats.map((text) => h("p.table-caveat", {}, text));
  grid.deleteCaption();
  makeSortable(grid);
  const pane = grid.parentNode;
  const markOverflow = () => (table.dataset.more = pane.scrollLeft + pane.clientWidth < pane.scrollWidth - 1);
  pane.addEventListener("scroll", markOverflow);
  onResize(grid, signal, () => pinNames(grid));
  for (const part of [pane, grid]) onResize(part, signal, markOverflow);
  return h("div.table", {}, table, caveats, caption, model.get("above").failures.map((text) => h("p.problem", {}, text)), state);
}

/** A group's clear decline: a wide stroke from its peak to the last step. */
function declineMark({ steps, value, peak, colour }, x, y) {
  const points = steps.flatMap((step, i) => (step >= peak && value[i] !== null ? [`${x(step)} ${y(value[i])}`] : []));
  return svg("g", { class: "vk-decline", style: `color:${colour}` }, svg("polyline", { points: points.join(" ") }),
    svg("text", { x: x(steps.at(-1)) - 6, y: y(value.at(-1)) + 18, "text-anchor": "end", class: "vk-series" }, `worse since step ${count(peak)}`));
}

/** `onPick(first, last, line)` gets the step under a click twice, or the two ends of a drag. */
function curvesChart(signal, onPick) {
  let [curves, steps, at, from, near, point] = [{ lines: [] }, [], null, null, 0, () => {}];
  function pick() {
    if (at === null) return;
    const line = curves.lines[near];
    // Trainings need not have been validated at the same steps.
    const own = (step) => line.steps.reduce((best, each) => (Math.abs(each - step) < Math.abs(best - step) ? each : best));
    onPick(...[from ?? at, at].sort((a, b) => a - b).map((i) => own(steps[i])), line);
    from = null;
  }
  const along = chartKeys(() => [at, steps.length], (i, { shiftKey }) => ((from = shiftKey ? (from ?? at) : null), point(i)), pick);
  function onkeydown(event) {
    const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!by || !steps.length) return along(event);
    event.preventDefault();
    near = clamp(near + by, 0, curves.lines.length - 1);
    point(at);
  }
  const node = h("div.chart", { tabindex: 0, role: "group", "aria-label": "The curves. The arrow keys choose a step and a line, Shift a range, and Enter opens it.",
    onkeydown, onfocus: () => steps.length && point(at ?? steps.length - 1), onblur: () => ((from = null), point(null)) });

  function draw() {
    const [width, height, { lines }] = [node.clientWidth, node.clientHeight, curves];
    const known = lines.flatMap(({ value, low, high }) => [...value, ...low, ...high]).filter((value) => value !== null);
    if (!known.length || !width) return show(node, h("p.empty", {}, "The curves grow here, as steps are validated."));
    const [left, right, top, bottom] = [44, 22, 22, 22];
    const [least, most] = [Math.min, Math.max].map((end) => known.reduce((a, b) => end(a, b)));
    const pitch = roundStep(most - least || 0.1, 5);
    const floor = Math.floor(least / pitch) * pitch;
    const rules = Math.max(Math.ceil((most - floor) / pitch - 1e-9), 1);
    const x = (step) => left + 10 + (steps.length > 1 ? (step - steps[0]) / (steps.at(-1) - steps[0]) : 0.5) * (width - left - right - 10);
    const y = (value) => height - bottom - ((value - floor) / (rules * pitch)) * (height - top - bottom);
    const format = (value, digits) => (curves.percent ? percent(value, digits) : `${+value.toFixed(digits + 2)}`);
    const path = (line, name) => line.steps.flatMap((step, i) => (line[name][i] === null ? [] : [`${x(step).toFixed(1)} ${y(line[name][i]).toFixed(1)}`]));
    const span = (first, last) => svg("rect", { class: "vk-span", x: x(Math.min(first, last)) - 4, width: Math.abs(x(last) - x(first)) + 8, y: top, height: height - top - bottom });
    let taken = -Infinity;
    const ticks = steps.filter((step) => x(step) - taken > 56 && (taken = x(step))).map((step) => svg("text", { x: x(step), y: height - 6, "text-anchor": "middle" }, count(step)));

    const hover = svg("g");
    point = (i) => {
      const line = lines[near];
      if ((at = i) === null || !line || !(i in steps)) return show(hover);
      const k = line.steps.indexOf(steps[i]);
      const said = (line.value[k] ?? null) !== null && `${line.label}: ${format(line.value[k], 1)}${line.low[k] === null ? "" : ` (${format(line.low[k], 1)} to ${format(line.high[k], 1)})`}`;
      const words = from !== null && from !== i ? `between steps ${count(steps[Math.min(from, i)])} and ${count(steps[Math.max(from, i)])}` : [`step ${count(steps[i])}`, said].filter(Boolean).join(", ");
      show(hover, span(steps[from ?? i], steps[i]), said && svg("circle", { cx: x(steps[i]), cy: y(line.value[k]), r: 5, fill: line.colour }), svg("text", { x: width - right, y: 13, "text-anchor": "end" }, words));
    };
    function follow(event) {
      const box = node.getBoundingClientRect();
      const closest = (size, distance) => Array.from({ length: size }, (_, i) => i).reduce((best, i) => (distance(i) < distance(best) ? i : best));
      const i = closest(steps.length, (k) => Math.abs(x(steps[k]) - event.clientX + box.left));
      const heightOf = ({ steps: own, value }) => y(value[own.indexOf(steps[i])] ?? Infinity);
      if (from === null) near = closest(lines.length, (k) => Math.abs(heightOf(lines[k]) - event.clientY + box.top));
      point(i);
    }
    node.onpointermove = follow;
    node.onpointerdown = (event) => event.button || (node.setPointerCapture(event.pointerId), (from = null), follow(event), (from = at));
    node.onpointerup = () => from !== null && pick();
    node.onpointerleave = () => point(null);
    point(at);
    show(node, svg("svg", { width, height },
      Array.from({ length: rules + 1 }, (_, i) => floor + i * pitch).map((value) => [
        svg("line", { x1: left, x2: width - right, y1: y(value), y2: y(value), class: "vk-rule" }),
        svg("text", { x: left - 5, y: y(value) + 3.5, "text-anchor": "end" }, format(value, pitch < 0.01 ? 1 : 0))]),
      curves.picked.length > 0 && span(...curves.picked),
      curves.best !== null && [svg("line", { class: "vk-hover", x1: x(curves.best), x2: x(curves.best), y1: top, y2: height - bottom }),
        svg("text", { x: x(curves.best) - 6, y: height - bottom - 5, "text-anchor": "end" }, "best")],
      lines.filter(({ peak }) => peak !== null).map((line) => declineMark(line, x, y)),
      lines.map((line) => svg("g", { style: `color:${line.colour}` },
        svg("polygon", { class: "vk-band", style: `opacity:${lines.length > 4 ? 0.07 : 0.16}`, points: [...path(line, "low"), ...path(line, "high").reverse()].join(" ") }),
        svg("polyline", { points: path(line, "value").join(" ") }),
        svg("path", { class: "vk-dots", style: "opacity:1", "stroke-width": steps.length > 40 ? 3 : 6, d: path(line, "value").map((dot) => `M${dot}h0`).join("") }))),
      hover, ticks, svg("text", { x: 0, y: height - 6 }, "step")));
  }

  onResize(node, signal, draw);
  return {
    node,
    update(next) {
      curves = next;
      steps = [...new Set(curves.lines.flatMap((line) => line.steps))].sort((a, b) => a - b);
      near = clamp(near, 0, Math.max(curves.lines.length - 1, 0));
      draw();
    },
  };
}

function mountCurves(model, link, signal) {
  const [title, legend, facts, state] = [h("span.title"), h("div.legend"), h("div.facts"), h("p.message", { role: "status" })];
  const hint = "Click a step to see its questions, or drag between two to see what was learned and forgotten.";
  const tell = ({ problem }) => ([state.textContent, state.className] = [problem ?? hint, `vk-message vk-${problem ? "problem" : "faint"}`]);
  const plot = () => link.send({ action: "plot", metric: metric.value, by: by.value || null }).then(tell);
  const [metric, by] = ["Metric", "Curves by"].map((name) => h("select", { "aria-label": name, onchange: plot }));
  const chart = curvesChart(signal, (first, last, { name, group }) => link.send({ action: "open", first, last, name, group }).then(tell));
  const drawChoices = whenChanged(([metrics, columns]) => {
    show(metric, metrics.map((name) => option(name, spaced(name))));
    show(by, option("", "all questions"), columns.map((name) => option(name, `by ${spaced(name)}`)));
    metric.hidden = by.hidden = !metrics.length;
  });
  tell({});
  follow(model, "above", signal, (curves) => {
    title.textContent = title.title = curves.title;
    drawChoices([curves.metrics, curves.columns]);
    [metric.value, by.value] = [curves.metric, curves.by ?? ""];
    show(legend, curves.lines.length > 1 && curves.lines.map(({ label, colour }) => h("span", { title: label }, h("i", { style: `background:${colour}` }), label)),
      curves.left_out > 0 && h("span.faint", {}, `${counted(curves.left_out, "smaller group")} not drawn`));
    show(facts, Object.entries(curves.facts).map(([name, text]) => [h("span.faint", {}, name), h("span", {}, text)]));
    chart.update(curves);
  });
  const node = h("div.monitor.curves", {}, h("header", {}, title, h("div.row", {}, metric, by)), chart.node, legend, facts, state);
  whileVisible(node, link, signal, () => link.fetch({ action: "follow" }).then((reply) => reply.problem && tell(reply)));
  return node;
}
