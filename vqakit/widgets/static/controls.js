// The filter controls above the gallery, and the chips that show what is active.

const TYPING_PAUSE = 50;
const COLUMNS_AT_FIRST = 3;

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
    onkeydown: onEnter((input) => input.value.trim() && link.send({ action: "jump", id: input.value }).then(({ problem }) => problem || home())) });
  const tag = picker("tag", "tag", []);
  const bounds = ["from", "to"].map((name) => box({ step: 0.1, placeholder: name, "aria-label": `Confidence ${name}` },
    () => set("confidence", bounds.some((input) => input.value) ? bounds.map(number) : null)));
  const batch = box({ min: 0, placeholder: "any", "aria-label": "Batch" }, () => set("column batch", number(batch)));
  const [chips, more] = [h("div.chips"), h("div.row")];
  const node = h("div.controls", {}, h("div.row", {}, search, outcomes, sort, jump), more);

  const build = whenChanged((setup) => {
    outcomes.hidden = !setup.outcomes.length;
    show(outcomes, ["", ...setup.outcomes].map((outcome) => h("button", { "data-outcome": outcome, onclick: () => set("outcome", outcome) }, outcome || "all")));
    show(sort, option("", "file order"), setup.sorts.map((by) => [option(`${by} up`, `lowest ${by}`), option(`${by} down`, `highest ${by}`)]));
    const pickers = setup.columns.map(([name, values]) => picker(`column ${name}`, spaced(name), values));
    // Data with many columns would leave no room for the cards. The last picker is that of error kinds.
    const extra = pickers.length > COLUMNS_AT_FIRST + 2 ? pickers.slice(COLUMNS_AT_FIRST, -1) : [];
    for (const select of extra) select.dataset.extra = "";
    const unfold = h("button.link", { onclick: () => ((node.dataset.all = node.dataset.all !== "true"), name()) });
    const name = () => (unfold.textContent = node.dataset.all === "true" ? "Fewer filters" : `${extra.length} more filters`);
    name();
    show(more, setup.alone.length > 0 && picker("outcome", "only one right", setup.alone),
      pickers,
      setup.reviews.length > 0 && [picker("review", "review", setup.reviews), tag],
      setup.sorts.includes("confidence") && h("span.field", {}, "confidence", bounds),
      setup.has_batches && h("span.field", {}, "batch", batch),
      extra.length > 0 && unfold);
  });
  const drawTags = whenChanged((tags) => show(tag, option("", "tag"), tags.map((name) => option(name))));
  const drawChips = whenChanged(([labels, message, canGoBack]) => show(chips,
    canGoBack && h("button.link.back", { title: "Back to where you were (Backspace)", onclick: () => link.send({ action: "back" }) }, "← Back"),
    message && h("span.problem", { role: "alert", title: message }, message),
    labels.length > 0 && h("button.link.clear", { onclick: () => link.send({ action: "clear" }) }, "Clear filters"),
    labels.map(([key, label]) => h("button.chip", { title: `Remove ${label}`, onclick: () => set(key, null) }, h("span", {}, label), "×"))));

  function update({ filters, tags, sort: [by, descending], message, can_go_back }, { outcomes: names, alone, columns, sorts, reviews, has_batches }) {
    build({ outcomes: names, alone, columns, sorts, reviews, has_batches });
    const value = (key) => filters[key]?.value;
    sync(search, value("text"));
    for (const button of outcomes.children) button.setAttribute("aria-pressed", button.dataset.outcome === (filters.outcome ? value("outcome") : ""));
    sync(sort, by ? `${by} ${descending ? "down" : "up"}` : "");
    drawTags(tags);
    tag.disabled = !tags.length;
    for (const select of more.querySelectorAll("select")) {
      sync(select, value(select.dataset.key));
      select.selectedIndex = Math.max(select.selectedIndex, 0);
      select.classList.toggle("vk-active", select.selectedIndex > 0);
    }
    bounds.forEach((input, i) => sync(input, value("confidence")?.[i]));
    sync(batch, value("column batch"));
    drawChips([Object.entries(filters).map(([key, { label }]) => [key, label]), message, can_go_back]);
  }

  return { node, chips, search, update };
}
