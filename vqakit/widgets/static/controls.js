// What filters the gallery: the controls above it, the chips that show what is active, and the side pane's plots.

const TYPING_PAUSE = 50;
const OUTCOME_HINTS = { changed: "Another answer with the same score", same: "The same score" };

const columnTitle = (name, { model_labelled }) => spaced(name) + (model_labelled.includes(name) ? " (model-labelled)" : "");

function filterControls(link, home) {
  const set = (key, value) => link.send({ action: "set", key, value });
  const number = (input) => (input.value === "" ? null : Number(input.value));
  const picker = (key, name, values) =>
    h("select", { "aria-label": name, "data-key": key, onchange: (event) => set(key, event.target.value) }, option("", name), values.map((value) => option(value)));
  /** A box that applies on Enter, and on leaving it. */
  const box = (properties, apply) => h("input.number", { type: "number", ...properties, onchange: apply, onkeydown: onEnter(apply) });

  let typing = null;
  const search = h("input.search", { type: "search", placeholder: "Search questions and answers", "aria-label": "Search", onkeydown: onEnter(home), oninput: () => {
    clearTimeout(typing);
    // The text is taken now, since an update may reset the field during the pause.
    typing = setTimeout(set, TYPING_PAUSE, "text", search.value);
  } });
  const outcomes = h("div.segments");
  const sort = h("select", { "aria-label": "Sort", onchange: () => {
    const [by, direction] = sort.value.split(" ");
    link.send({ action: "sort", by: by || null, descending: direction === "down" });
  } });
  const jump = h("input.jump", { type: "text", placeholder: "Go to id", "aria-label": "Go to id",
    onkeydown: onEnter((input) => input.value.trim() && link.send({ action: "jump", id: input.value }).then(({ problem }) => problem || (hasFocus(input) && openMenu(false)))) });
  const tag = picker("tag", "tag", []);
  const bounds = ["from", "to"].map((name) => box({ step: 0.1, placeholder: name, "aria-label": `Confidence ${name}` },
    () => set("confidence", bounds.some((input) => input.value) ? bounds.map(number) : null)));
  const batch = box({ min: 0, placeholder: "any", "aria-label": "Batch" }, () => set("column batch", number(batch)));
  const kinds = picker("column error_kind", "error kind", []);
  const chips = h("div.chips");
  const message = h("p.problem.refusal", { role: "alert" });
  const more = h("div.pickers");
  const menu = h("div.menu", { hidden: true, role: "group", "aria-label": "Filters" }, more, h("div.pickers", {}, sort, jump));
  const menuButton = h("button", { "aria-label": "Filters", "aria-expanded": "false", onclick: () => openMenu(menu.hidden) }, "Filters ▾");
  const node = h("div.controls", {}, search, outcomes, menuButton, menu);

  function openMenu(open) {
    if (!open && menu.matches(":focus-within")) home();
    menu.hidden = !open;
    menuButton.ariaExpanded = open;
  }

  const build = whenChanged((setup) => {
    outcomes.hidden = !setup.outcomes.length;
    show(outcomes, ["", ...setup.outcomes].map((outcome) => h("button", { "data-outcome": outcome, "aria-label": outcome || "all", title: OUTCOME_HINTS[outcome], onclick: () => set("outcome", outcome) }, outcome || "all", h("span.tally"))));
    show(sort, option("", "file order"), setup.sorts.map((by) => [option(`${by} up`, `lowest ${spaced(by)}`), option(`${by} down`, `highest ${spaced(by)}`)]));
    const pickers = setup.columns.map(([name, values]) => picker(`column ${name}`, columnTitle(name, setup), values));
    show(more, setup.alone.length > 0 && picker("outcome", "only one right", setup.alone),
      pickers, setup.sorts.includes("score") && kinds,
      setup.reviews.length > 0 && [picker("review", "review", setup.reviews), tag],
      setup.sorts.includes("confidence") && h("span.field", {}, "confidence", bounds),
      setup.has_batches && h("span.field", {}, "batch", batch));
  });
  const drawTags = whenChanged((tags) => show(tag, option("", "tag"), tags.map((name) => option(name))));
  const drawKinds = whenChanged((found) => show(kinds, option("", "error kind"), found.map(([kind, number]) => option(kind, `${kind} (${count(number)})`))));
  const drawChips = whenChanged(([labels, canGoBack]) => show(chips,
    canGoBack && h("button.link.back", { title: "Back to where you were (Backspace)", onclick: () => link.send({ action: "back" }) }, "← Back"),
    labels.length > 0 && h("button.link.clear", { onclick: () => link.send({ action: "clear" }) }, "Clear filters"),
    labels.map(([key, label]) => h("button.chip", { title: `Remove ${label}`, onclick: () => set(key, null) }, h("span", {}, label), "×"))));

  function update({ filters, changes, tags, kinds: found, sort: [by, descending], message: words, can_go_back }, { outcomes: names, alone, columns, sorts, reviews, has_batches, model_labelled }) {
    build({ outcomes: names, alone, columns, sorts, reviews, has_batches, model_labelled });
    const value = (key) => filters[key]?.value;
    sync(search, value("text"));
    for (const button of outcomes.children) button.setAttribute("aria-pressed", button.dataset.outcome === (filters.outcome ? value("outcome") : ""));
    for (const button of outcomes.children) button.lastChild.textContent = button.dataset.outcome in changes ? count(changes[button.dataset.outcome]) : "";
    sync(sort, by ? `${by} ${descending ? "down" : "up"}` : "");
    menuButton.classList.toggle("vk-active", Boolean(by) || Object.keys(filters).some((key) => !["text", "outcome"].includes(key)));
    drawTags(tags);
    drawKinds(found ?? []);
    [tag.disabled, kinds.disabled, message.textContent, message.hidden] = [!tags.length, !found?.length, words, !words];
    for (const select of more.querySelectorAll("select")) {
      sync(select, value(select.dataset.key));
      select.selectedIndex = Math.max(select.selectedIndex, 0);
      select.classList.toggle("vk-active", select.selectedIndex > 0);
    }
    bounds.forEach((input, i) => sync(input, value("confidence")?.[i]));
    sync(batch, value("column batch"));
    drawChips([Object.entries(filters).map(([key, { label }]) => [key, label]), can_go_back]);
  }

  /** Close the menu, unless `target` is in the controls, and say whether it was open. */
  function closeMenu(target) {
    const wasOpen = !menu.hidden;
    if (!node.contains(target)) openMenu(false);
    return wasOpen;
  }

  return { node, chips, message, search, update, closeMenu };
}

function plotsPane(link, signal) {
  const column = h("select", { "aria-label": "Group by", onchange: () => link.send({ action: "bars", column: column.value }) });
  const [groups, chartTitle, groupsTitle] = [h("div"), h("h4"), h("span")];
  const chart = batchChart(signal, (first, last) => link.send({ action: "batches", first, last }));
  const [charted, grouped] = [h("section", {}, chartTitle, chart.node), h("section", {}, h("h4.row", {}, groupsTitle, column), groups)];
  const [reviewed, nothing] = [h("div"), h("p.empty", {}, "There are no batches or categories to plot.")];
  const drawReviewed = whenChanged(([title, figures]) => show(reviewed, figures.length > 0 && section(title, figures.map(({ name, value, about, explanation }) =>
    h("p.estimate", { title: explanation }, name, " ", h("b", {}, value), " ", h("span.faint", {}, about))))));

  const drawColumns = whenChanged((names) => show(column, h("option", { value: "", hidden: true }, "choose"), names.map(([name, title]) => option(name, title))));
  const drawChart = whenChanged(([table, picked]) => chart.update(table, picked));
  const drawBars = whenChanged(([table, chosen]) => show(groups, table && bars(table.labels.map((label, i) => {
    const [accuracy, size, active] = [table.accuracy?.[i] ?? null, table.sizes[i], chosen === label];
    const note = [accuracy !== null && h("b", {}, percent(accuracy, 1)), h("span.size", {}, count(size))];
    return { label, active, note, share: accuracy ?? size / table.sizes[0], onclick: () => link.send({ action: "set", key: `column ${table.column}`, value: active ? null : label }) };
  }))));

  function update({ bars: table, filters, review }, setup) {
    const whose = setup.labels.length > 1 ? ` of ${setup.labels[setup.run]}` : "";
    [charted.hidden, grouped.hidden] = [!setup.batches, !setup.groupings.length];
    drawReviewed([setup.choices ? "Shares of the labels" : "After review", review?.figures ?? []]);
    nothing.hidden = !(charted.hidden && grouped.hidden);
    chartTitle.textContent = `Click a batch${whose} to see its questions`;
    groupsTitle.textContent = table?.column === "error_kind" ? `Errors${whose} by` : setup.scored && table?.accuracy !== null ? `Accuracy${whose} by` : "Questions by";
    drawColumns(setup.groupings.map((name) => [name, columnTitle(name, setup)]));
    sync(column, table?.column);
    drawChart([setup.batches, filters["column batch"]?.value && Number(filters["column batch"].value)]);
    drawBars([table, table && filters[`column ${table.column}`]?.value]);
  }
  return { node: h("div.plots", {}, reviewed, charted, grouped, nothing), update };
}
