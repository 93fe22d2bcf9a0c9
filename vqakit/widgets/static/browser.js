// The browser: a header, controls, a gallery or one large image, and a side pane with plots, a question or the map.

const READING_BEGINS = 80;

/** A figure is `{name, value, about, caveats}`, where `caveats` has a sentence for each word. */
const caveatMarks = (caveats = {}, except) => Object.entries(caveats).map(([word, sentence]) => word !== except && h("span.caveat", { title: sentence }, word));

function browserHeader(link, selection, onHelp) {
  const [title, counter, accuracy, runs] = [h("span.title"), h("span.count"), h("span.accuracy"), h("div.runs")];
  const drawRuns = whenChanged(([labels, chosen, figures]) => show(runs, labels.length > 1 && labels.map((label, run) =>
    h("button", { "aria-pressed": `${run === chosen}`, title: `Plots, details and review of ${label}`, onclick: () => selection.chooseRun(run) },
      h("span.text", {}, label), h("b", {}, figures[run]?.value), caveatMarks(figures[run]?.caveats, label)))));
  const drawLead = whenChanged((lead) => show(accuracy, lead && [lead.name, " ", h("b", {}, lead.value), " ", h("span.faint", { title: lead.explanation }, lead.about)]));
  const caveats = h("div.caveats", { title: "Click to fold or unfold", onclick: () => caveats.classList.toggle("vk-unfolded") });
  const drawCaveats = whenChanged((found) => show(caveats, Object.entries(found).map(([word, sentence]) => [h("span.caveat", {}, word), ` ${sentence} `])));
  const wider = h("button.link", { title: "The same questions, with the other rows of this column" });
  function update(page, setup) {
    title.textContent = title.title = setup.title;
    counter.textContent = page.count;
    drawLead(page.lead);
    drawCaveats(page.figures[selection.run()]?.caveats ?? {});
    const [label, message] = setup.wider ?? [];
    wider.hidden = !label;
    wider.textContent = label;
    wider.onclick = () => link.send({ ...message, question: selection.question().id });
    drawRuns([setup.labels, selection.run(), page.figures]);
  }
  return { nodes: [h("header", {}, title, counter, wider, accuracy, h("button.keys", { "aria-label": "Keys", title: "Keys (?)", onclick: onHelp }, "?")), runs, caveats], update };
}

function mountBrowser(model, link, signal) {
  const choice = { layer: -1 };
  const selection = pageSelection(model, link, redraw);
  const mode = keyMode(redraw);
  const hasQuestion = () => "id" in selection.question();
  const canReview = () => Boolean(model.get("page").review);
  const focused = () => node.dataset.focus === "true";
  const home = () => (focused() ? viewer.stage : gallery.node).focus({ preventScroll: true });
  const typing = () => node.querySelector(`:is(${FIELDS}):focus`);
  const help = keyHelp();
  const toggleHelp = () => (help.hidden = !help.hidden);
  const header = browserHeader(link, selection, toggleHelp);
  const controls = filterControls(link, home);
  const plots = plotsPane(link, signal);
  const map = mapPane(link, signal);
  const viewer = imageViewer(link, choice, signal, (fractions) => dock.drawn(fractions));
  const detail = detailPane(link, selection, choice, signal, (index) => focus(true, index));
  const clip = clipPlayer(link, signal);
  const inSight = () => help.hidden && (tab === "Question" || selection.place() >= 0);
  const dock = reviewDock(model, link, selection, signal, { home, open, inSight, redraw, mode });
  const strip = reviewStrip(link, dock.unsaved, { checksLabels: Boolean(model.get("setup").choices), home, mode, toggleReview, beginWalk, endWalk });
  const gallery = galleryView(link, selection, signal, () => open("Question"), () => focus(true));

  function toggleReview() {
    if (!canReview()) return;
    mode.set(mode.is("review") ? "browse" : "review");
    if (mode.is("review") && !hasQuestion()) selection.step(0);
    home();
  }

  function beginWalk() {
    // The user may have gone elsewhere, or begun to type, while the kernel drew the sample.
    if (node.matches(":focus-within") && mode.is("browse")) mode.set("review");
    focus(true);
  }

  function endWalk() {
    mode.end("review");
    focus(false);
  }

  let tab = null;
  const panes = { Plots: plots.node, Question: detail.node, Map: map.node };
  const tabs = Object.fromEntries(Object.keys(panes).map((name) => [name, h("button", { role: "tab", onclick: () => open(name) }, name)]));
  function open(name) {
    node.dataset.tab = tab = name;
    for (const [other, pane] of Object.entries(panes)) [tabs[other].ariaSelected, pane.hidden] = [other === name, other !== name];
    dock.node.hidden = name !== "Question" || !canReview() || !hasQuestion();
    map.refresh();
  }

  async function focus(on, index) {
    const before = typing();
    if (on && selection.moving()) await link.caughtUp();
    if (on && !hasQuestion()) selection.step(0);
    node.dataset.focus = on && hasQuestion();
    if (focused()) viewer.update(selection.question(), index ?? ownPicture(selection.question()));
    else detail.redrawPictures();
    draw();
    if (!typing() || typing() === before) home();
  }

  /** Give the keys to a field at once, or to nothing. */
  function write(field, problem) {
    field.focus({ preventScroll: true });
    if (!hasFocus(field)) mode.pause(problem);
  }

  const root = () => node.closest(".vk-root");
  async function fullScreen() {
    if (document.fullscreenElement) return document.exitFullscreen();
    await node.requestFullscreen?.().catch(() => {});
    if (!focused()) focus(true);
    if (!typing()) home();
  }

  function leave() {
    if (controls.closeMenu(null)) home();
    else if (!help.hidden) toggleHelp();
    else if (document.fullscreenElement) document.exitFullscreen();
    else if (focused()) focus(false);
    else (root().closest(".jp-Cell") ?? root().parentElement.closest("[tabindex]"))?.focus({ preventScroll: true }), gallery.node.blur();
  }

  const ui = {
    link, selection, mode, dock, viewer, clip, home, focus, focused, fullScreen, leave, canReview, toggleReview,
    gallery: gallery.node,
    help: toggleHelp,
    leaveField() {
      controls.closeMenu(null);
      home();
    },
    columns: () => getComputedStyle(gallery.node).gridTemplateColumns.split(" ").length,
    nextLayer: () => (focused() ? viewer : detail).nextLayer(),
    scroll: (by) => (detail.node.scrollTop += by * 0.8 * detail.node.clientHeight),
    search() {
      if (focused() && node.dataset.walking !== "true") focus(false);
      write(controls.search, "A sample cannot be searched.");
    },
    write(field) {
      if (hasQuestion()) open("Question");
      write(field, "Select a question first.");
    },
  };
  function onkeydown(event) {
    const action = !event.defaultPrevented && keyAction(event, ui);
    if (!action) return;
    event.preventDefault();
    action();
  }

  const move = (by) => () => (focused() ? selection.step(by) : link.send({ action: "turn", by }));
  const [range, back, forward] = [h("span.range"), h("button.turn", { onclick: move(-1) }, "‹"), h("button.turn", { onclick: move(1) }, "›")];
  const focusButton = h("button", { title: "Enter", onclick: () => focus(!focused()) });
  const screenButton = document.fullscreenEnabled && h("button.screen", { title: "F", onclick: fullScreen }, "Full screen");
  const waiting = h("div.link-state", { "aria-hidden": "true" });
  link.watch((state) => (waiting.textContent = LINK_WORDS[state]));
  const resume = () => mode.end("paused");
  function onpointerdown({ target }) {
    resume();
    controls.closeMenu(target);
  }
  /** Review mode ends when the user goes to another part of the notebook. A control that is redrawn also loses the focus, for a moment. */
  const onfocusout = () => setTimeout(() => node.contains(node.getRootNode().activeElement) || mode.end("review"));
  // A click on plain text must not hand the keys to the notebook, so the browser itself can hold the focus.
  const node = h("div.browser", { tabindex: -1, onkeydown, onfocusout, onpointerdown, onfocusin: () => typing() && resume() }, waiting, header.nodes, controls.node,
    h("div.body", {},
      h("div.main", {}, h("div.strip", {}, controls.chips, h("div.pager", {}, gallery.layouts, range, back, forward, screenButton, focusButton)), controls.message, gallery.frame, viewer.node, mode.notice),
      h("aside", {}, h("div.tabs", { role: "tablist" }, Object.values(tabs)), Object.values(panes), dock.node), help), strip.node);

  let [shownId, ahead, refusal] = [null, null, ""];
  link.onSend = (message) => {
    refusal = "";
    return selection.stamp(message);
  };
  link.onReply = (message, reply) => {
    selection.answered(message, reply);
    // The answer to Ask has its own place for a problem.
    if (!reply.problem || ["ask", "occlude"].includes(message.action)) return;
    refusal = reply.problem;
    redraw();
  };

  function draw() {
    const setup = model.get("setup");
    const page = model.get("page");
    const question = dock.withVerdicts(selection.question());
    const { marked, cursor } = selection.current();
    const [hadFocus, field] = [node.matches(":focus-within"), typing()];
    const walking = Boolean(page.review?.walk);
    Object.assign(node.dataset, { walking, reviewing: mode.is("review"), several: setup.labels.length > 1, imageless: !setup.has_images, answered: setup.has_answers, framed: window.top !== window, varied: setup.varied });
    header.update(page, setup);
    strip.node.hidden = !page.review;
    if (page.review) strip.update(page.review, setup);
    dock.update();
    controls.update({ ...page, message: refusal || page.message }, setup);
    gallery.update({ ...page, cards: page.cards.map(dock.withVerdicts), selected: marked, cursor }, setup, model.get("pictures"));
    plots.update(page, setup);
    if (focused()) viewer.update(question);
    const clipHome = focused() ? viewer.stage : detail.clipSlot;
    clip.update(question);
    if (!clip.shown()) clip.node.remove();
    else if (clip.node.parentNode !== clipHome) clipHome.append(clip.node);
    node.dataset.clip = clip.shown();

    const place = selection.place() < 0 ? page.place : page.start + selection.place();
    const [first, last] = focused() ? [place, place] : [page.start, page.start + page.cards.length - 1];
    range.textContent = !page.size || first === null ? "" : `${count(first + 1)}${focused() ? "" : `–${count(last + 1)}`} of ${count(page.size)}`;
    [back.disabled, forward.disabled] = [first === 0, last + 1 >= page.size];
    [back.ariaLabel, forward.ariaLabel] = ["Previous", "Next"].map((way) => `${way} ${focused() ? "question" : "page"}`);
    focusButton.textContent = focused() ? "Gallery" : "Focus";

    [tabs.Plots.hidden, tabs.Map.hidden] = [walking, walking || !setup.map_colours.length];
    const resting = !walking && (setup.batches || page.bars || page.review?.figures.length) ? "Plots" : "Question";
    // On the map, the gallery shows the point that was clicked, unless the filters hide it.
    const moved = question.id !== shownId && (tab !== "Map" || question.outside);
    open(focused() || walking || (moved && "id" in question) ? "Question" : moved || tabs[tab].hidden ? resting : tab);
    if (question.id !== shownId) {
      clearTimeout(ahead);
      if ("id" in question) ahead = setTimeout(() => signal.aborted || link.fetch({ action: "look_ahead" }), READING_BEGINS);
    }
    shownId = question.id;
    detail.update(question, setup, page.filters.text?.value);
    if (!tabs.Map.hidden) map.update(page, question, setup);
    // The button that was clicked may have been redrawn or disabled, and a field may have been hidden in mid-word.
    const gone = field && !(field.isConnected && field.offsetParent);
    if (gone || (hadFocus && (!node.matches(":focus-within") || node.querySelector(":focus:disabled")))) home();
    if (gone && field.tagName !== "SELECT") mode.pause("The field that you were typing in has closed.");
    if (page.kinds === null && !walking) link.rest();
  }

  // Other cells and other notebooks add to the review too.
  whileVisible(node, link, signal, () => model.get("page").review && link.fetch({ action: "news" }));

  // One update changes several traits, and is drawn once.
  let due = false;
  function redraw() {
    if (due) return;
    due = true;
    queueMicrotask(() => {
      due = false;
      if (!signal.aborted) draw();
    });
  }
  for (const trait of ["setup", "page", "selected", "detail", "pictures"]) listen(model, `change:${trait}`, signal, redraw);
  draw();
  return node;
}
