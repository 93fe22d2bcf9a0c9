// What a person says about the question on show: a verdict, better references, tags and a note.

const VERDICTS = [["right", "right"], ["partly right", "partly"], ["wrong", "wrong"], ["bad question", "bad"]];

/** Every action carries the ids that were on show when it was made. `home` gives the keys back to the gallery. */
function reviewDock(model, link, signal, home) {
  let detail = {};
  const said = h("span.done", { role: "status" });
  const act = (message) => link.send({ ...message, run: detail.run });
  const selection = () => model.get("selected").ids;

  let keys = Promise.resolve();
  /** A key pressed just ahead of the next question is meant for that one. After a longer wait it is meant for none. */
  function judge(verdict) {
    keys = keys.then(async () => {
      if (link.state === "ready" && !(await link.caughtUp())) said.textContent = "Not marked, since the kernel is busy.";
      else if ("id" in detail) act({ action: "judge", ids: selection(), verdict });
    });
  }
  const undo = () => (keys = keys.then(() => void link.send({ action: "undo" })));

  const buttons = VERDICTS.map(([verdict, short], i) =>
    h(`button.${short}`, { "aria-label": `Mark ${verdict}`, title: `${verdict} (${i + 1})`, onclick: () => judge(buttons[i].ariaPressed === "true" ? null : verdict) },
      h("kbd", {}, `${i + 1}`), short));
  const undoButton = h("button.link", { title: "Undo (U)", onclick: undo }, "Undo");

  let [correcting, edited] = [null, false];
  function correct() {
    if (edited) link.send({ action: "correct", ...correcting, answers: better.value.split("|").map((text) => text.trim()).filter(Boolean) });
    edited = false;
  }
  const better = h("input.better", { type: "text", "aria-label": "Better references", placeholder: "Better references (C)", title: "Put | between several", onblur: correct,
    oninput: () => ([correcting, edited] = [{ id: detail.id, run: detail.run }, true]), onkeydown: onEnter(home) });

  const tags = h("span.tags");
  const newTag = h("input.new-tag", { type: "text", "aria-label": "Add a tag", onkeydown: onEnter((input) => {
    if (input.value.trim()) act({ action: "tag", ids: selection(), tag: input.value.trim() });
    input.value = "";
    home();
  }) });
  const drawTags = whenChanged((names) => show(tags, names.map((tag) =>
    h("button.chip", { title: "Remove this tag", onclick: () => act({ action: "tag", ids: selection(), tag, remove: true }) }, h("span", {}, tag), "×"))));
  const note = noteField(link, signal);
  const node = h("div.dock", {}, h("div.verdicts", {}, buttons), h("div.last", {}, said, undoButton), better, h("div.row.tagging", {}, tags, newTag), note.node);

  function update(next, setup) {
    const moved = next.id !== detail.id || next.run !== detail.run;
    if (moved) correct();
    detail = next;
    note.update(detail, setup);
    const { verdict, excluded } = detail.answers?.[detail.run] ?? {};
    VERDICTS.forEach(([name], i) => (buttons[i].ariaPressed = name === (excluded ? "bad question" : verdict?.outcome)));
    if (moved || !edited) better.value = (detail.corrected ?? []).join(" | ");
    newTag.placeholder = detail.selected > 1 ? `Tag ${count(detail.selected)} selected (T)` : "Add a tag (T)";
    drawTags(detail.tags ?? []);
  }

  function updateLast({ last, can_undo }, setup) {
    said.textContent = said.title = last || (setup.labels.length > 1 ? `Your verdict on ${setup.labels[setup.run]}` : "Your verdict, then on to the next");
    undoButton.disabled = !can_undo;
  }

  return { node, update, updateLast, judge, undo, fields: { c: better, t: newTag, n: note.field } };
}

/** The line under the title: what has been reviewed, the estimate, and the walk through a random sample. */
function reviewStrip(link, onWalk) {
  const [words, estimate, walk] = [h("span.reviewed"), h("span.estimate"), h("span.walk")];
  const begin = async () => (await link.send({ action: "sample", size: Number(size.value) })).walking && onWalk(true);
  const size = h("input.number", { type: "number", min: 1, "aria-label": "Sample size", onkeydown: onEnter(begin) });
  const idle = h("span.field", {}, h("button", { onclick: begin, title: "Judge questions drawn at random, with the automatic score hidden (S)" }, "Review a sample"), "of", size);
  const walking = h("span.field", {}, walk, h("button", { onclick: () => link.send({ action: "leave" }).then(() => onWalk(false)) }, "Leave the sample"));

  function update(review, setup) {
    const hint = `No verdicts yet. ${review.walk ? "Press" : "Select a card, and press"} 1 for right or 3 for wrong.`;
    words.textContent = words.title = review.summary ? review.summary + (setup.stored ? "" : "; in memory until run.save(folder)") : hint;
    show(estimate, review.estimate && ["Estimate: ", h("b", {}, review.estimate.value), " ", review.estimate.words]);
    estimate.title = review.estimate?.explanation ?? "";
    [idle.hidden, walking.hidden] = [Boolean(review.walk) || !setup.can_sample, !review.walk];
    if (review.walk) walk.textContent = `${count(review.walk.judged)} of ${count(review.walk.size)} judged`;
    if (size.dataset.suggested !== `${review.sample_size}`) size.value = size.dataset.suggested = review.sample_size;
  }
  return { node: h("div.review", {}, estimate, words, idle, walking), update, begin };
}
