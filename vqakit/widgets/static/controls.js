// The filter controls above the gallery, and the chips that show what is active.

const TYPING_PAUSE = 80;

function filterControls(setup, send) {
  const set = (key, value) => send({ action: "set", key, value });
  const number = (input) => (input.value === "" ? null : Number(input.value));
  const picker = (key, name, values) =>
    h("select", { "aria-label": name, "data-key": key, onchange: (event) => set(key, event.target.value) }, option("", name), values.map((value) => option(value)));

  let typing = null;
  const search = h("input.search", { type: "search", placeholder: "Search questions and answers", "aria-label": "Search", oninput: () => {
    clearTimeout(typing);
    // The text is taken now, since an update may reset the field during the pause.
    typing = setTimeout(set, TYPING_PAUSE, "text", search.value);
  } });
  const outcomes = [null, ...setup.outcomes].map((outcome) => h("button", { "data-outcome": outcome ?? "", onclick: () => set("outcome", outcome) }, outcome ?? "all"));
  const sort = h("select", { "aria-label": "Sort", onchange: () => {
    const [by, direction] = sort.value.split(" ");
    send({ action: "sort", by: by || null, descending: direction === "down" });
  } }, option("", "file order"), setup.sorts.map((by) => [option(`${by} up`, `lowest ${by}`), option(`${by} down`, `highest ${by}`)]));
  const jump = h("input.jump", { type: "text", placeholder: "Go to id", "aria-label": "Go to id",
    onkeydown: onEnter((input) => input.value.trim() && send({ action: "jump", question_id: input.value })) });

  const tag = picker("tag", "tag", []);
  const pickers = Object.entries(setup.columns).map(([name, values]) => picker(`column ${name}`, spaced(name), values));
  const bounds = ["from", "to"].map((name) => h("input.number", { type: "number", step: 0.1, placeholder: name, "aria-label": `Confidence ${name}`,
    onchange: () => set("confidence", bounds.some((input) => input.value) ? bounds.map(number) : null) }));
  const batch = h("input.number", { type: "number", min: 0, placeholder: "any", "aria-label": "Batch", onchange: () => set("column batch", number(batch)) });
  const chips = h("div.chips");

  const node = h("div.controls", {},
    h("div.row", {}, search, setup.outcomes.length > 0 && h("div.segments", {}, outcomes), sort, jump),
    h("div.row", {}, pickers, setup.tags && tag,
      setup.sorts.includes("confidence") && h("span.field", {}, "confidence", bounds),
      setup.batches && h("span.field", {}, "batch", batch)));

  function update({ filters, tags, sort: [by, descending], message }) {
    const value = (key) => filters[key]?.value;
    sync(search, value("text"));
    for (const button of outcomes) button.setAttribute("aria-pressed", button.dataset.outcome === (filters.outcome ? value("outcome") : ""));
    sync(sort, by ? `${by} ${descending ? "down" : "up"}` : "");
    show(tag, option("", "tag"), tags.map((name) => option(name)));
    tag.disabled = !tags.length;
    for (const select of [...pickers, tag]) {
      sync(select, value(select.dataset.key));
      select.selectedIndex = Math.max(select.selectedIndex, 0);
      select.classList.toggle("vk-active", select.dataset.key in filters);
    }
    bounds.forEach((input, i) => sync(input, value("confidence")?.[i]));
    sync(batch, value("column batch"));
    show(chips,
      message && h("span.problem", { role: "alert", title: message }, message),
      Object.keys(filters).length > 0 && h("button.link.clear", { onclick: () => send({ action: "clear" }) }, "Clear filters"),
      Object.entries(filters).map(([key, { label }]) => h("button.chip", { title: `Remove ${label}`, onclick: () => set(key, null) }, h("span", {}, label), "×")));
  }

  return { node, chips, update };
}
