// What a person says about the question on show: a verdict, better references, tags and a note.

const VERDICTS = [["right", "right", 1], ["partly right", "partly", 0.5], ["wrong", "wrong", 0], ["bad question", "bad", null]];
const DRAFT_NOUNS = { note: "note", tag: "tag", correct: "correction", judge: "verdict" };
const IN_MEMORY = "This run has no folder, so its review ends with the kernel. To keep it, call run.save(folder), or validate with out=.";

/** Every action names the run, the questions and the reviewer that were on show. `ui.home` gives the keys back to the gallery. */
function reviewDock(model, link, selection, signal, ui) {
  const setup = () => model.get("setup");
  const review = () => model.get("page").review ?? {};
  const book = draftBook(link, signal, () => draw());
  let warning = "";
  let shownId;
  // When a model's labels are checked, they take the place of the verdicts.
  const labels = setup().choices;
  const choices = labels?.map(([label]) => label) ?? VERDICTS.map(([verdict]) => verdict);

  const named = (ids) => ({ key: setup().run_keys[selection.run()], ids, reviewer: setup().reviewer, blind: Boolean(review().walk) });
  const one = () => named([selection.question().id]);
  const all = () => named(selection.current().ids);
  const answer = () => withVerdicts(selection.question()).answers?.[selection.run()] ?? {};

  /** A card or a question with the verdicts that are still on their way to the kernel. */
  function withVerdicts(card) {
    const answers = card.answers?.map((given, run) => {
      const draft = book.verdictOn(setup().run_keys[run], card.id);
      if (!draft) return given;
      if (labels) return { ...given, cause: draft.text && { text: draft.text, checked: true } };
      const [outcome, , score = null] = VERDICTS.find(([name]) => name === draft.text) ?? [];
      return { ...given, verdict: score === null ? null : { outcome, score }, excluded: outcome === "bad question", unsaved: true };
    });
    return answers ? { ...card, answers } : card;
  }

  function chosenFor({ verdict, excluded, cause }) {
    if (labels) return cause?.checked && cause.text;
    return excluded ? "bad question" : verdict?.outcome;
  }

  function isUnjudged(card) {
    return !chosenFor(withVerdicts(card).answers[selection.run()]);
  }

  function judge(verdict) {
    warning = "";
    if (!labels && !setup().has_answers && verdict && verdict !== "bad question") {
      warning = "A data set has no answers to judge. Press 4 for a bad question.";
    } else if (selection.moving()) {
      warning = "Not marked, since the next question has not arrived. Click a card to judge it.";
    } else if (!ui.inSight()) {
      warning = "Not marked, since this question was out of sight.";
      ui.open("Question");
    } else if ("id" in selection.question()) {
      const target = all();
      book.save({ ...target, kind: "judge", text: verdict, ready: true }).then(ui.redraw);
      if (verdict && target.ids.length === 1) selection.advance(review().walk ? isUnjudged : () => true);
    }
    ui.redraw();
  }

  const undo = () => link.send({ action: "undo" });
  const drawn = (fractions) => link.send({ action: "draw", ...addressOf(one()), fractions });
  const untag = (tag) => link.send({ action: "tag", ...addressOf(all()), tag, remove: true });
  /** A button that kept the focus would be pressed again by the first space or Enter that is typed. */
  const thenHome = (action) => () => {
    ui.home();
    action();
  };

  const buttons = choices.map((choice, i) => {
    const short = labels ? choice : VERDICTS[i][1];
    const key = i < 9 && `${i + 1}`;
    const title = (labels?.[i][1] || choice) + (key ? ` (${key} in review mode)` : "");
    const onclick = thenHome(() => judge(buttons[i].ariaPressed === "true" ? null : choice));
    return h(`button.${labels ? "choice" : short}`, { "aria-label": `Mark ${choice}`, title, onclick }, key && h("kbd", {}, key), short);
  });
  const said = h("span.done", { role: "status" });
  const undoButton = h("button.link", { title: "Undo (Ctrl + Z in review mode)", onclick: thenHome(undo) }, "Undo");
  const better = draftField("correct", h("input.better", { type: "text", "aria-label": "Better references", title: "Put | between several. Enter stores them, and Escape does not." }),
    book, () => ({ ...one(), text: (answer().corrected ?? []).join(" | ") }), ui.home);
  const newTag = draftField("tag", h("input.new-tag", { type: "text", "aria-label": "Add a tag" }), book, () => ({ ...all(), text: "" }), ui.home);
  const note = draftField("note", h("textarea.note", { rows: 1, "aria-label": "Note" }), book, () => ({ ...one(), text: answer().note ?? "" }), ui.home);
  const fields = [better, newTag, note];
  const tags = h("div.row.tagging");
  const credits = h("div.credits");
  const saved = h("span.saved", { role: "status" });
  const unsaved = h("span.unsaved", { role: "status" });
  // The buttons come last, so that they stay in place when a field above them grows.
  const node = h("div.dock", {}, credits, tags, better.field, newTag.field, h("div.noting", {}, note.field, saved), h("div.last", {}, said, undoButton), h("div.verdicts", {}, buttons));

  const drawTags = whenChanged(([names, pending]) => show(tags,
    names.map((tag) => h("button.chip", { title: "Remove this tag", onclick: thenHome(() => untag(tag)) }, h("span", {}, tag), "×")),
    pending.map((tag) => h("span.chip", { "data-unsaved": "true" }, h("span", {}, tag), h("i", {}, "not saved")))));

  function drawFields({ selected }) {
    const placeholders = ["Correction", selected > 1 ? `Tag ${count(selected)} selected` : "Tag", "Note"];
    // Text must not be begun on a question that the user has asked to leave.
    const leaving = selection.moving() && link.state === "waiting";
    fields.forEach(({ field, update }, i) => {
      update();
      field.placeholder = placeholders[i] + (ui.mode.is("review") && !labels ? ` (${VERDICTS.length + 1 + i})` : "");
      field.disabled = leaving && !hasFocus(field);
    });
  }

  function drawLast({ selected, parts }) {
    const runs = setup().labels;
    const whose = runs.length > 1 ? ` on ${runs[selection.run()]}` : "";
    const extent = selected > 1 ? `, for ${count(selected)} questions` : parts?.length ? `, for all ${parts.length} parts` : "";
    const elsewhere = fields.map((field) => field.elsewhere()).find(Boolean);
    const alarm = elsewhere ? `You are still writing about question ${elsewhere}.` : warning;
    const last = (selected <= 1 || selected === review().last_size) && link.state === "ready" && review().last;
    said.textContent = said.title = alarm || last || `Your ${labels ? "label" : "verdict"}${whose}${extent}`;
    said.dataset.warning = Boolean(alarm);
    undoButton.disabled = !review().can_undo && !book.overdue().length;
  }

  function noteState() {
    const draft = note.draft();
    if (draft) return draft.problem || ["lost", "away"].includes(link.state) ? "not saved" : "saving…";
    if (!note.field.value.trim()) return "";
    return setup().stored[selection.run()] ? "saved" : "in memory";
  }

  function drawUnsaved() {
    const overdue = book.overdue();
    const numbers = Object.entries(DRAFT_NOUNS).map(([kind, noun]) => [overdue.filter((draft) => draft.kind === kind).length, noun]);
    unsaved.textContent = overdue.length ? `Not saved yet: ${numbers.filter(([number]) => number).map((pair) => counted(...pair)).join(", ")}` : "";
    unsaved.title = overdue.find(({ problem }) => problem)?.problem ?? "Notes, tags and corrections are kept in this web browser, and stored when this run is next opened here.";
    saved.textContent = saved.dataset.state = noteState();
    saved.title = saved.textContent === "in memory" ? IN_MEMORY : "";
  }

  function draw() {
    if (!model.get("page").review || signal.aborted) return;
    const question = selection.question();
    const { tags: names = [], credits: writers = [] } = answer();
    if (question.id !== shownId) warning = "";
    shownId = question.id;
    choices.forEach((name, i) => (buttons[i].ariaPressed = name === chosenFor(answer())));
    const late = book.find("tag", one().key, question.id).filter((draft) => draft.ready && book.overdue().includes(draft));
    drawTags([names, late.map(({ text }) => text.trim())]);
    credits.textContent = writers.join("; ");
    drawFields(question);
    drawLast(question);
    drawUnsaved();
  }

  function update() {
    for (const key of setup().run_keys) book.recover(key, setup().reviewer);
    draw();
  }

  return { node, unsaved, update, judge, undo, drawn, withVerdicts, choices, fields: labels ? {} : { 5: better.field, 6: newTag.field, 7: note.field } };
}

/** The line under the title: review mode, how much has been reviewed, and the walk through a random sample. */
function reviewStrip(link, unsaved, ui) {
  const words = h("span.reviewed");
  const walk = h("span.walk");
  const inMemory = h("span.in-memory", {}, "Only in memory");
  const modeButton = h("button.mode", { "aria-label": "Review mode", title: "Judge with the digit keys (F2)", onclick: ui.toggleReview });

  async function begin() {
    ui.home();
    const { walking } = await link.send({ action: "sample", size: Number(size.value) });
    if (walking) ui.beginWalk();
  }

  function leave() {
    ui.home();
    link.send({ action: "leave" }).then(ui.endWalk);
  }

  const size = h("input.number", { type: "number", min: 1, "aria-label": "Sample size", onkeydown: onEnter(begin) });
  const idle = h("span.field", {}, h("button", { onclick: begin, title: "Judge questions drawn at random, with the automatic score and others' work hidden" }, ui.checksLabels ? "Check a sample" : "Review a sample"), "of", size);
  const walking = h("span.field", {}, walk, h("button", { onclick: leave }, "Leave the sample"));

  function update(review, setup) {
    const on = ui.mode.is("review");
    modeButton.ariaPressed = on;
    modeButton.textContent = on ? `Reviewing${setup.reviewer ? ` as ${setup.reviewer}` : ""}` : "Review mode";
    const keys = setup.has_answers ? "1 for right or 3 for wrong" : "4 for a bad question or 5 to correct it";
    const hint = on ? `Press ${keys}, and Escape to stop.` : "Nothing is marked yet";
    inMemory.title = setup.has_answers ? IN_MEMORY : "To keep this review after the kernel ends, use vk.browse(data, out=folder).";
    words.textContent = words.title = review.summary || hint;
    inMemory.hidden = !review.only_in_memory;
    idle.hidden = Boolean(review.walk) || !setup.can_sample;
    walking.hidden = !review.walk;
    if (review.walk) walk.textContent = `${count(review.walk.judged)} of ${count(review.walk.size)} judged`;
    if (size.dataset.suggested !== `${review.sample_size}`) size.value = size.dataset.suggested = review.sample_size;
  }
  return { node: h("div.review", {}, modeButton, unsaved, words, inMemory, idle, walking), update };
}
