// The page of questions, as cards of three sizes or as a table.

const LAYOUTS = [["large", "L", "Large cards"], ["medium", "M", "Medium cards"], ["small", "S", "Small cards"], ["table", "Table", "Table"]];

function galleryView(link, selection, signal, onPick, onEnlarge) {
  const prefix = `vk-${Math.random().toString(36).slice(2)}-`;
  const node = h("div.gallery", { tabindex: 0, role: "listbox", "aria-label": "Questions", "aria-multiselectable": "true" });
  const head = h("div.table-head");
  const frame = h("div.sheet-of-cards", {}, head, node);
  const buttons = LAYOUTS.map(([layout, short, name]) => h("button", { "aria-label": name, title: name, onclick: () => link.send({ action: "layout", layout }) }, short));
  const drawHead = whenChanged(([columns, sort]) => {
    frame.style.setProperty("--columns", columns.map(({ width }) => width).join(" "));
    show(head, tableHead(columns, sort, (by, descending) => link.send({ action: "sort", by, descending })));
  });
  let [start, cursor] = [null, null];
  let drawn = []; // what each of the node's children shows, since a verdict changes only one

  function drawCards({ cards, layout, filters }, setup, pictures, empty) {
    const search = filters.text?.value;
    const wanted = cards.map((card) => JSON.stringify([card, selection.run(), layout, search]) + pictures[card.id]?.map(({ url, code, inset, shapes }) => (url ?? code) + JSON.stringify([inset?.window, shapes])));
    function view(card, i) {
      const onclick = (event) => {
        onPick();
        selection.click(card.id, { toggle: event.ctrlKey || event.metaKey, extend: event.shiftKey });
      };
      const properties = { id: prefix + i, role: "option", ondblclick: onEnlarge, onclick };
      const run = selection.run();
      return markHits(layout === "table" ? tableRow(card, run, setup, properties) : cardView(card, run, pictures[card.id], properties), search);
    }
    if (!cards.length || cards.length !== drawn.length) show(node, cards.map(view), !cards.length && h("p.empty", {}, empty));
    else cards.forEach((card, i) => wanted[i] === drawn[i] || node.children[i].replaceWith(view(card, i)));
    drawn = wanted;
  }

  function update(page, setup, pictures) {
    const scrolled = page.start === start ? node.scrollTop : 0;
    frame.dataset.layout = page.layout;
    buttons.forEach((button, i) => (button.ariaPressed = LAYOUTS[i][0] === page.layout));
    drawHead([tableColumns(setup), page.sort]);
    drawCards(page, setup, pictures, Object.keys(page.filters).length ? "No question passes these filters." : "There are no questions.");
    page.cards.forEach((card, i) => {
      node.children[i].ariaSelected = page.selected.includes(card.id);
      node.children[i].dataset.cursor = card.id === page.cursor;
    });
    const current = node.querySelector('[data-cursor="true"]');
    node.setAttribute("aria-activedescendant", current?.id ?? "");
    node.scrollTop = scrolled;
    if (current && (page.cursor !== cursor || page.start !== start)) {
      // The notebook moves too, but only for somebody who is working in the gallery.
      if (hasFocus(node)) current.scrollIntoView({ block: "nearest" });
      reveal(node, current);
    }
    [start, cursor] = [page.start, page.cursor];
  }
  // A wider side pane, or the return from the focus view, lays the cards out anew.
  onResize(node, signal, () => node.querySelectorAll('[data-cursor="true"]').forEach((current) => reveal(node, current)));
  return { node, frame, layouts: h("div.segments.layouts", {}, buttons), update };
}
