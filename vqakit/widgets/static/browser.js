// The browser: a header, controls, a gallery, and a side pane with plots or one question.

function plotsPane(setup, send, signal) {
  const columns = Object.keys(setup.columns);
  const column = h("select", { "aria-label": "Group by", onchange: () => send({ action: "bars", column: column.value }) },
    h("option", { value: "", hidden: true }, "choose"), columns.map((name) => option(name, spaced(name))));
  const groups = h("div");
  const chart = setup.batches && batchChart(signal, (first, last) => send({ action: "batches", first, last }));
  const node = h("div.plots", {},
    chart && h("section", {}, h("h4", {}, "Click a batch to see its questions"), chart.node),
    columns.length > 0 && h("section", {}, h("h4.row", {}, setup.protocol ? "Accuracy by" : "Questions by", column), groups),
    !chart && !columns.length && h("p.empty", {}, "There are no batches or categories to plot."));

  function update({ bars: table, filters }) {
    chart?.update(setup.batches, filters["column batch"]?.value && Number(filters["column batch"].value));
    sync(column, table?.column);
    if (!table) return;
    const key = `column ${table.column}`;
    show(groups, bars(table.labels.map((label, i) => {
      const [accuracy, size, active] = [table.accuracy[i], table.sizes[i], filters[key]?.value === label];
      const note = [accuracy !== null && h("b", {}, percent(accuracy, 1)), h("span.size", {}, count(size))];
      return { label, active, note, share: accuracy ?? size / table.sizes[0], onclick: () => send({ action: "set", key, value: active ? null : label }) };
    })));
  }
  return { node, update };
}

function mountBrowser(model, setup, send, signal) {
  const [counter, accuracy, range] = [h("span.count"), h("span.accuracy"), h("span.range")];
  const turn = (by) => send({ action: "turn", by });
  const back = h("button", { "aria-label": "Previous page", onclick: () => turn(-1) }, "‹");
  const forward = h("button", { "aria-label": "Next page", onclick: () => turn(1) }, "›");
  const [controls, detail, plots] = [filterControls(setup, send), detailPane(setup, send), plotsPane(setup, send, signal)];

  const panes = { Plots: plots.node, Question: detail.node };
  const tabs = Object.keys(panes).map((name) => h("button", { role: "tab", onclick: () => open(name) }, name));
  function open(name) {
    for (const tab of tabs) {
      tab.setAttribute("aria-selected", tab.textContent === name);
      panes[tab.textContent].hidden = tab.textContent !== name;
    }
  }

  const gallery = h("div.gallery", { tabindex: 0, role: "listbox", "aria-label": "Questions", "aria-multiselectable": "true", onkeydown: (event) => {
    const columns = getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    const pages = { PageUp: -1, PageDown: 1, Home: -1e9, End: 1e9 }[event.key];
    if (!step && !pages) return;
    event.preventDefault();
    if (step) send({ action: "step", by: step });
    else turn(pages);
  } });

  let shownStart = null;
  let shownChoice = null;
  follow(model, "page", signal, (page) => {
    counter.textContent = page.count;
    accuracy.textContent = page.accuracy;
    range.textContent = page.size ? `${count(page.start + 1)}–${count(page.start + page.cards.length)} of ${count(page.size)}` : "";
    back.disabled = page.start === 0;
    forward.disabled = page.start + page.page_size >= page.size;
    controls.update(page);
    plots.update(page);
    const scrolled = page.start === shownStart ? gallery.scrollTop : 0;
    show(gallery, page.cards.map((card) => cardView(card, { role: "option", "aria-selected": `${page.selected.includes(card.position)}`, onclick: (event) => {
      open("Question");
      send({ action: "select", position: card.position, toggle: event.ctrlKey || event.metaKey, extend: event.shiftKey });
    } })), !page.size && h("p.empty", {}, Object.keys(page.filters).length ? "No question passes these filters." : "There are no questions."));
    [gallery.scrollTop, shownStart] = [scrolled, page.start];
    if (page.selected.at(-1) === shownChoice) return;
    shownChoice = page.selected.at(-1);
    const chosen = gallery.children[page.cards.findIndex((card) => card.position === shownChoice)];
    // scrollIntoView would move the notebook too.
    if (chosen) gallery.scrollTop = Math.min(chosen.offsetTop - 4, Math.max(scrolled, chosen.offsetTop + chosen.offsetHeight + 4 - gallery.clientHeight));
  });

  const hasPlots = setup.batches || model.get("page").bars;
  let shownPosition;
  open(hasPlots ? "Plots" : "Question");
  follow(model, "detail", signal, (next) => {
    if (next.position !== shownPosition) open("position" in next || !hasPlots ? "Question" : "Plots");
    shownPosition = next.position;
    detail.update(next);
  });

  return h("div.browser", { "data-images": `${setup.images}` },
    h("header", {}, h("span.title", { title: setup.title }, setup.title), counter, accuracy),
    controls.node,
    h("div.body", {},
      h("div.main", {}, h("div.strip", {}, controls.chips, h("div.pager", {}, range, back, forward)), gallery),
      h("aside", {}, h("div.tabs", { role: "tablist" }, tabs), plots.node, detail.node)));
}
