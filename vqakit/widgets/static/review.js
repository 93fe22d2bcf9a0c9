// What a person says about the question on show: a verdict, better references, tags and a note.

const VERDICTS = [["right", "right"], ["partly right", "partly"], ["wrong", "wrong"], ["bad question", "bad"]];
const DRAFT_NOUNS = { note: "note", tag: "tag", correct: "correction", judge: "verdict" };

/** Every action carries the ids that were on show when it was made. `ui.home` gives the keys back to the gallery. */
function reviewDock(model, link, signal, ui) {
  let [detail, setup, review, warning] = [{}, {}, {}, ""];
  const book = draftBook(link, signal, () => draw());
  const one = () => ({ key: setup.review_key, run: setup.run, ids: [detail.id] });
  const selection = () => ({ ...one(), ids: model.get("selected").ids });

  let keys = Promise.resolve();
  /** A key pressed just ahead of the next question is meant for that one. After a longer wait it is meant for none. */
  function judge(verdict) {
    keys = keys.then(async () => {
      warning = "";
      if (link.state === "ready" && !(await link.caughtUp())) warning = "Not marked, since the kernel is busy.";
      else if (!("id" in detail)) return;
      else if (ui.inSight()) return void book.save({ ...selection(), kind: "judge", text: verdict, ready: true });
      else [warning] = ["Not marked, since this question was out of sight.", ui.open("Question")];
      draw();
    });
  }
  const undo = () => (keys = keys.then(() => void link.send({ action: "undo" })));

  const buttons = VERDICTS.map(([verdict, short], i) =>
    h(`button.${short}`, { "aria-label": `Mark ${verdict}`, title: `${verdict} (${i + 1})`, onclick: () => judge(buttons[i].ariaPressed === "true" ? null : verdict) },
      h("kbd", {}, `${i + 1}`), short));
  const [said, undoButton] = [h("span.done", { role: "status" }), h("button.link", { title: "Undo (U)", onclick: undo }, "Undo")];
  const better = draftField("correct", h("input.better", { type: "text", "aria-label": "Better references", placeholder: "Better references (C)", title: "Put | between several. Enter stores them, and Escape does not." }),
    book, () => ({ ...one(), text: (detail.corrected ?? []).join(" | ") }), ui.home);
  const newTag = draftField("tag", h("input.new-tag", { type: "text", "aria-label": "Add a tag" }), book, () => ({ ...selection(), text: "" }), ui.home);
  const note = draftField("note", h("textarea.note", { rows: 1, placeholder: "Note (N)", "aria-label": "Note" }), book, () => ({ ...one(), text: detail.note ?? "" }), ui.home);
  const [tags, saved, unsaved] = [h("span.tags"), h("span.saved", { role: "status" }), h("span.unsaved", { role: "status" })];
  const node = h("div.dock", {}, h("div.verdicts", {}, buttons), h("div.last", {}, said, undoButton), better.field, h("div.row.tagging", {}, tags, newTag.field), h("div.noting", {}, note.field, saved));

  const drawTags = whenChanged(([names, pending]) => show(tags,
    names.map((tag) => h("button.chip", { title: "Remove this tag", onclick: () => link.send({ action: "tag", run: setup.run, ids: selection().ids, tag, remove: true }) }, h("span", {}, tag), "×")),
    pending.map((tag) => h("span.chip", { "data-unsaved": "true" }, h("span", {}, tag), h("i", {}, "not saved")))));

  function draw() {
    for (const field of [better, newTag, note]) field.update();
    const { verdict, excluded } = detail.answers?.[detail.run] ?? {};
    VERDICTS.forEach(([name], i) => (buttons[i].ariaPressed = name === (excluded ? "bad question" : verdict?.outcome)));
    newTag.field.placeholder = detail.selected > 1 ? `Tag ${count(detail.selected)} selected (T)` : "Add a tag (T)";
    const [overdue, names] = [book.overdue(), detail.tags ?? []];
    drawTags([names, book.find("tag", setup.review_key, detail.id).filter((draft) => draft.ready && overdue.includes(draft)).map(({ text }) => text.trim())]);

    const elsewhere = [better, newTag, note].map((field) => field.elsewhere()).find(Boolean);
    const whose = setup.labels?.length > 1 ? ` on ${setup.labels[setup.run]}` : "";
    const invitation = detail.selected > 1 ? `Your verdict${whose}, for ${count(detail.selected)} questions` : `Your verdict${whose}${detail.parts?.length ? `, for all ${detail.parts.length} parts` : ""}`;
    said.textContent = said.title = elsewhere ? `You are still writing about question ${elsewhere}.` : warning || (detail.selected <= 1 && review.last) || invitation;
    said.dataset.warning = Boolean(elsewhere || warning);
    undoButton.disabled = !review.can_undo;

    const cut = ["lost", "away"].includes(link.state);
    const state = note.draft() ? (cut || note.draft().problem ? "not saved" : "saving…") : !note.field.value.trim() ? "" : setup.stored ? "saved" : "in memory";
    saved.textContent = saved.dataset.state = state;
    saved.title = state === "in memory" ? "To keep it, store the run with run.save(folder)." : "";
    const numbers = Object.entries(DRAFT_NOUNS).map(([kind, noun]) => [overdue.filter((draft) => draft.kind === kind).length, noun]);
    unsaved.textContent = overdue.length ? `Not saved yet: ${numbers.filter(([number]) => number).map((pair) => counted(...pair)).join(", ")}` : "";
    unsaved.title = overdue.find(({ problem }) => problem)?.problem ?? "Notes, tags and corrections are kept in this web browser, and stored when this run is next opened here.";
  }

  function update(next, nextSetup, nextReview) {
    if (next.id !== detail.id) warning = "";
    [detail, setup, review] = [next, nextSetup, nextReview];
    book.recover(setup.review_key, setup.run);
    draw();
  }

  return { node, unsaved, update, judge, undo, fields: { c: better.field, t: newTag.field, n: note.field } };
}

/** The line under the title: how much has been reviewed, and the walk through a random sample. */
function reviewStrip(link, unsaved, onWalk) {
  const [words, walk] = [h("span.reviewed"), h("span.walk")];
  const begin = async () => (await link.send({ action: "sample", size: Number(size.value) })).walking && onWalk(true);
  const size = h("input.number", { type: "number", min: 1, "aria-label": "Sample size", onkeydown: onEnter(() => (size.closest(".vk-browser").focus({ preventScroll: true }), begin())) });
  const idle = h("span.field", {}, h("button", { onclick: begin, title: "Judge questions drawn at random, with the automatic score hidden (S)" }, "Review a sample"), "of", size);
  const walking = h("span.field", {}, walk, h("button", { onclick: () => link.send({ action: "leave" }).then(() => onWalk(false)) }, "Leave the sample"));

  function update(review, setup) {
    const hint = "No verdicts yet. Press 1 for right or 3 for wrong.";
    words.textContent = words.title = review.summary ? review.summary + (setup.stored ? "" : "; in memory until run.save(folder)") : hint;
    [idle.hidden, walking.hidden] = [Boolean(review.walk) || !setup.can_sample, !review.walk];
    if (review.walk) walk.textContent = `${count(review.walk.judged)} of ${count(review.walk.size)} judged`;
    if (size.dataset.suggested !== `${review.sample_size}`) size.value = size.dataset.suggested = review.sample_size;
  }
  return { node: h("div.review", {}, unsaved, words, idle, walking), update, begin };
}
