// The pane about one question.

const SIMILAR_PAUSE = 200;

/** A reply is `[before, read, after]`, where `read` is the part that the answer was taken from. */
function replySection({ label, reply, reasoning }, several) {
  const text = reply && h("div.reply", { tabindex: 0 }, reply[0], reply[1] && h("mark", { title: "The answer was read from here" }, reply[1]), reply[2]);
  return (reply || reasoning) && section(several ? `Reply of ${label}` : "Whole reply", text,
    reasoning && h("details", {}, h("summary", {}, "Reasoning"), h("div.reply", { tabindex: 0 }, reasoning)));
}

function detailPane(link, choice, enlarge) {
  const [head, pictures, body, similar, foot, trail] = [h("div"), h("div.pictures"), h("div"), h("div"), h("div"), h("div.trail")];
  const node = h("div.detail");
  const asking = askingSection(link, choice, node);
  const content = h("div", {}, trail, head, pictures, body, asking.node, similar, foot);
  const hint = h("p.empty", {}, "Click a card, or use the arrow keys.");
  node.append(hint, content);
  let [detail, layers, timer] = [{}, null, null];

  const visit = (card) => () => link.send({ action: "visit", id: card.id });
  const related = (card) => {
    const answer = card.answers[detail.run];
    return h("button.other", { "data-id": card.id, onclick: visit(card), title: card.similarity !== undefined && `cosine ${card.similarity}` },
      card.picture?.url && h("img", { src: card.picture.url, alt: "" }), h("span.text", {}, card.question),
      h("span.faint", {}, answer ? answer.text : card.reference), answer && scoreMark(answer));
  };

  async function findSimilar() {
    const asked = detail;
    const { cards, problem } = await link.fetch({ action: "similar", id: asked.id });
    if (asked.id === detail.id && asked.similar === detail.similar) show(similar, section("Similar questions", cards ? cards.map(related) : h("p.problem", {}, problem)));
  }

  function drawPictures() {
    layers = attentionSwitch(detail.attention?.maps ?? [], choice);
    show(pictures, figure(detail.pictures[0] ?? {}, layers, () => enlarge(0)),
      detail.pictures.length > 1 && h("div.row.images", {}, detail.pictures.map((picture, i) =>
        h("button", { "aria-label": `Enlarge image ${i + 1}`, onclick: () => enlarge(i) }, thumbnail(picture)))));
  }

  const drawSimilar = whenChanged(([, , mode]) => {
    clearTimeout(timer);
    show(similar, mode === "on request" && section("Similar questions", h("button", { onclick: (event) => {
      event.target.textContent = "Reading the descriptors…";
      findSimilar();
    } }, "Find them")));
    if (mode === "at once") timer = setTimeout(findSimilar, SIMILAR_PAUSE);
  });

  const drawWords = whenChanged(({ answers, votes, top, attention, pair, others }) => {
    const total = votes.reduce((sum, [, number]) => sum + number, 0);
    show(head, detail.context && h("p.context", {}, detail.context), h(detail.question.length > 140 ? "h3.long" : "h3", {}, detail.question));
    const references = total > 1 && votes.length < total
      ? bars(votes.map(([label, number]) => ({ label, share: number / total, note: `${number}` })))
      : votes.map(([text]) => h("p.reference", {}, text));
    show(body, optionList(detail.options), h("div.lines", {}, predictionLines(detail)), detail.reasons.map((reason) => reason && h("p.reason", {}, reason)),
      h("div.columns", {},
        !detail.options.some((option) => option.right) && section(detail.corrected ? "References as given" : "References", total ? references : h("i.faint", {}, detail.no_reference)),
        detail.corrected && section("Better references", detail.corrected.map((text) => h("p.reference", {}, text))),
        top && section("Top answers", shareBars(top))),
      answers.map((answer) => replySection(answer, answers.length > 1)),
      attention?.regions && section("Attention", shareBars(attention.regions)));
    for (const mark of body.querySelectorAll("mark")) reveal(mark.parentNode, mark);
    show(foot,
      pair && section("Complementary pair", cardView(pair, pair.picture, { onclick: visit(pair) })),
      detail.rotations.length > 0 && section("Other rotations", detail.rotations.map(related)),
      others.length > 0 && section(`Also asked of this image (${count(detail.other_count)})`, others.map(related)),
      section("Details", h("div.facts", {}, [["id", detail.id], ...detail.facts].map(([name, value]) => [h("span.faint", {}, name), h("span", {}, value)]))));
  });

  function update(next, setup) {
    const moved = next.id !== detail.id || next.run !== detail.run;
    detail = next;
    content.hidden = !(hint.hidden = "id" in detail);
    drawSimilar([detail.id, detail.run, detail.similar]);
    if (content.hidden) return;
    asking.node.hidden = !setup.can_ask;
    asking.update(detail);
    if (moved) drawPictures();
    show(trail, detail.outside && h("span.faint", {}, "This question is outside the filters."));
    // A note that is being typed changes the detail too, and must not scroll a long reply back.
    drawWords({ ...detail, pictures: null, note: null, tags: null });
    if (moved) node.scrollTop = 0;
  }

  return { node, update, redrawPictures: () => "id" in detail && drawPictures(), nextLayer: () => layers?.next() };
}
