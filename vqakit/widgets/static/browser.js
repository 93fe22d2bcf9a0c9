// The browser: a header, controls, a gallery or one large image, and a side pane with plots, a question or the map.

const READING_BEGINS = 80;

function browserHeader(link, onHelp) {
  const [title, counter, accuracy, runs] = [h("span.title"), h("span.count"), h("span.accuracy"), h("div.runs")];
  const drawRuns = whenChanged(([labels, chosen, figures]) => show(runs, labels.length > 1 && labels.map((label, run) =>
    h("button", { "aria-pressed": `${run === chosen}`, title: `Plots, details and review of ${label}`, onclick: () => link.send({ action: "run", run }) },
      h("span.text", {}, label), h("b", {}, figures[run])))));
  function update(page, setup) {
    title.textContent = title.title = setup.title;
    counter.textContent = page.count;
    accuracy.textContent = page.accuracy;
    drawRuns([setup.labels, setup.run, page.accuracies]);
  }
  return { nodes: [h("header", {}, title, counter, accuracy, h("button.keys", { "aria-label": "Keys", title: "Keys (?)", onclick: onHelp }, "?")), runs], update };
}

function galleryView(link, onPick, onEnlarge) {
  const prefix = `vk-${Math.random().toString(36).slice(2)}-`;
  const node = h("div.gallery", { tabindex: 0, role: "listbox", "aria-label": "Questions", "aria-multiselectable": "true" });
  let [start, cursor] = [null, null];
  let drawn = []; // what each of the node's children shows, since a verdict changes only one

  function drawCards(cards, pictures, empty) {
    const wanted = cards.map((card) => JSON.stringify(card) + (pictures[card.id]?.url ?? pictures[card.id]?.code));
    const view = (card, i) => cardView(card, pictures[card.id], { id: prefix + i, role: "option", ondblclick: onEnlarge, onclick: (event) => {
      onPick();
      link.send({ action: "select", id: card.id, toggle: event.ctrlKey || event.metaKey, extend: event.shiftKey });
    } });
    if (!cards.length || cards.length !== drawn.length) show(node, cards.map(view), !cards.length && h("p.empty", {}, empty));
    else cards.forEach((card, i) => wanted[i] === drawn[i] || node.children[i].replaceWith(view(card, i)));
    drawn = wanted;
  }

  function update(page, pictures) {
    const scrolled = page.start === start ? node.scrollTop : 0;
    drawCards(page.cards, pictures, Object.keys(page.filters).length ? "No question passes these filters." : "There are no questions.");
    page.cards.forEach((card, i) => {
      node.children[i].ariaSelected = page.selected.includes(card.id);
      node.children[i].dataset.cursor = card.id === page.cursor;
    });
    const current = node.querySelector('[data-cursor="true"]');
    node.setAttribute("aria-activedescendant", current?.id ?? "");
    node.scrollTop = scrolled;
    if (current && (page.cursor !== cursor || page.start !== start)) reveal(node, current);
    [start, cursor] = [page.start, page.cursor];
  }
  return { node, update };
}

function mountBrowser(model, link, signal) {
  const choice = { layer: Infinity };
  const focused = () => node.dataset.focus === "true";
  const home = () => (focused() ? viewer.stage : gallery.node).focus({ preventScroll: true });
  const help = keyHelp();
  const toggleHelp = () => (help.hidden = !help.hidden);
  const [header, controls, plots, map] = [browserHeader(link, toggleHelp), filterControls(link, home), plotsPane(link, signal), mapPane(link, signal)];
  const [viewer, detail] = [imageViewer(link, choice, signal), detailPane(link, choice, (index) => focus(true, index))];
  const [dock, strip] = [reviewDock(model, link, signal, home), reviewStrip(link, (walking) => focus(walking))];
  const gallery = galleryView(link, () => open("Question"), () => focus(true));

  let tab = null;
  const panes = { Plots: plots.node, Question: detail.node, Map: map.node };
  const tabs = Object.fromEntries(Object.keys(panes).map((name) => [name, h("button", { role: "tab", onclick: () => open(name) }, name)]));
  function open(name) {
    node.dataset.tab = tab = name;
    for (const [other, pane] of Object.entries(panes)) [tabs[other].ariaSelected, pane.hidden] = [other === name, other !== name];
    dock.node.hidden = name !== "Question" || !model.get("page").review || !("id" in model.get("detail"));
    map.refresh();
  }

  async function focus(on, index = 0) {
    // The question that was just clicked may still be on its way.
    if (on) await link.caughtUp();
    if (on && !("id" in model.get("detail"))) await link.send({ action: "step", by: 0 });
    node.dataset.focus = on &&= "id" in model.get("detail");
    if (on) [open("Question"), viewer.update(model.get("detail"), index)];
    else detail.redrawPictures();
    draw();
    home();
  }

  const root = () => node.closest(".vk-root");
  async function fullScreen() {
    if (document.fullscreenElement) return document.exitFullscreen();
    await node.requestFullscreen?.().catch(() => {});
    if (!focused()) focus(true);
    home();
  }

  function leave() {
    if (!help.hidden) toggleHelp();
    else if (document.fullscreenElement) document.exitFullscreen();
    else if (focused()) focus(false);
    else (root().closest(".jp-Cell") ?? root().parentElement.closest("[tabindex]"))?.focus({ preventScroll: true }), gallery.node.blur();
  }

  const ui = {
    link, dock, viewer, home, focus, focused, fullScreen, leave, gallery: gallery.node, help: toggleHelp, sample: strip.begin,
    reviewing: () => Boolean(model.get("page").review),
    columns: () => getComputedStyle(gallery.node).gridTemplateColumns.split(" ").length,
    nextLayer: () => (focused() ? viewer : detail).nextLayer(),
    scroll: (by) => (detail.node.scrollTop += by * 0.8 * detail.node.clientHeight),
    search: () => controls.search.focus(),
    write: (field) => (open("Question"), field.focus({ preventScroll: true })),
  };
  function onkeydown(event) {
    const action = !event.defaultPrevented && keyAction(event, ui);
    if (!action) return;
    event.preventDefault();
    action();
  }

  const move = (by) => () => link.send({ action: focused() ? "step" : "turn", by });
  const [range, back, forward] = [h("span.range"), h("button.turn", { onclick: move(-1) }, "‹"), h("button.turn", { onclick: move(1) }, "›")];
  const focusButton = h("button", { title: "Enter", onclick: () => focus(!focused()) });
  const screenButton = document.fullscreenEnabled && h("button.screen", { title: "F", onclick: fullScreen }, "Full screen");
  const waiting = h("div.link-state", { "aria-hidden": "true" });
  link.watch((state) => (waiting.textContent = LINK_WORDS[state]));
  // A click on plain text must not hand the keys to the notebook, so the browser itself can hold the focus.
  const node = h("div.browser", { tabindex: -1, onkeydown }, waiting, header.nodes, strip.node, controls.node,
    h("div.body", {},
      h("div.main", {}, h("div.strip", {}, controls.chips, h("div.pager", {}, range, back, forward, screenButton, focusButton)), gallery.node, viewer.node),
      h("aside", {}, h("div.tabs", { role: "tablist" }, Object.values(tabs)), Object.values(panes), dock.node), help));

  let [shownId, ahead, refusal] = [null, null, ""];
  // The answer to Ask has its own place for a problem.
  link.onReply = ({ action }, { problem = "" }) => {
    if (action === "ask" || problem === refusal) return;
    refusal = problem;
    draw();
  };

  function draw() {
    const [setup, page, question] = ["setup", "page", "detail"].map((trait) => model.get(trait));
    const hadFocus = node.matches(":focus-within");
    const walking = Boolean(page.review?.walk);
    Object.assign(node.dataset, { walking, several: setup.labels.length > 1 });
    header.update(page, setup);
    strip.node.hidden = !page.review;
    if (page.review) [strip.update(page.review, setup), dock.updateLast(page.review, setup), dock.update(question, setup)];
    controls.update({ ...page, message: refusal || page.message }, setup);
    gallery.update(page, model.get("pictures"));
    plots.update(page, setup);
    if (focused()) viewer.update(question);

    const [first, last] = focused() ? [page.place, page.place] : [page.start, page.start + page.cards.length - 1];
    range.textContent = !page.size || first === null ? "" : `${count(first + 1)}${focused() ? "" : `–${count(last + 1)}`} of ${count(page.size)}`;
    [back.disabled, forward.disabled] = [first === 0, last + 1 >= page.size];
    [back.ariaLabel, forward.ariaLabel] = ["Previous", "Next"].map((way) => `${way} ${focused() ? "question" : "page"}`);
    focusButton.textContent = focused() ? "Gallery" : "Focus";

    [tabs.Plots.hidden, tabs.Map.hidden] = [walking, walking || !setup.map_colours.length];
    const resting = !walking && (setup.batches || page.bars) ? "Plots" : "Question";
    const moved = question.id !== shownId && tab !== "Map";
    open(focused() || walking || (moved && "id" in question) ? "Question" : moved || tabs[tab].hidden ? resting : tab);
    if (question.id !== shownId) {
      clearTimeout(ahead);
      if ("id" in question) ahead = setTimeout(() => signal.aborted || link.fetch({ action: "look_ahead" }), READING_BEGINS);
    }
    shownId = question.id;
    detail.update(question, setup);
    if (!tabs.Map.hidden) map.update(page, question, setup);
    // The button that was clicked may have been redrawn or disabled.
    if (hadFocus && (!node.matches(":focus-within") || node.querySelector(":focus:disabled"))) home();
  }

  // One update changes several traits, and is drawn once.
  let due = false;
  for (const trait of ["setup", "page", "detail", "pictures"]) {
    listen(model, `change:${trait}`, signal, () => {
      if (!due) queueMicrotask(() => ((due = false), draw()));
      due = true;
    });
  }
  draw();
  return node;
}
