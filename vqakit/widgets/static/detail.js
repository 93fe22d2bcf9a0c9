// The pane about one question.

const SIMILAR_PAUSE = 200;

/** A reply is `[before, read, after]`, where `read` is the part that the answer was taken from. */
function replySection({ label, reply, reasoning }, several) {
  const text = reply && h("div.reply", { tabindex: 0 }, reply[0], reply[1] && h("mark", { title: "The answer was read from here" }, reply[1]), reply[2]);
  return (reply || reasoning) && section(several ? `Reply of ${label}` : "Whole reply", text,
    reasoning && h("details", {}, h("summary", {}, "Reasoning"), h("div.reply", { tabindex: 0 }, reasoning)));
}

/** One run's answer, with why it has its score and what other reviewers made of it. */
function answerBlock(answer, reasons, alone) {
  const others = answer.others?.map(([who, verdict]) => `${who}: ${verdict}`).join(", ");
  return [predictionLine(answer, alone), reasons?.map((reason) => reason && h("p.reason", {}, reason)),
    others && h("p.reason", {}, `Other reviewers: ${others}`),
    answer.hidden > 0 && h("p.reason", {}, `${counted(answer.hidden, "other verdict")}, shown once you have given yours`)];
}

/** Where the runs were shown different things, each has a column with what it saw and what it said. */
function sideBySide({ answers, sides, reasons, pictures, run }, layers, enlarge) {
  return h("div.sides", {}, sides.map((side, i) => {
    const index = pictures.findIndex((picture) => picture.run === i);
    return h("div.side", {}, h("h4", { title: answers[i].label }, answers[i].label),
      side.own_picture && (index < 0 ? h("div.figure.placeholder", {}, "No image") : figure(pictures[index], i === run ? layers : {}, () => enlarge(index))),
      side.question && h("p.asked-as", {}, side.question), optionList(side.options),
      side.prompt && h("div.reply.prompt", { tabindex: 0, title: "The prompt" }, side.prompt),
      h("div.lines", {}, answerBlock({ ...answers[i], label: "answer" }, reasons[i], true)));
  }));
}

/** The answer at each step of training. Steps with the same answer share a line. */
function courseSection({ name, spans }) {
  return section(`Its answer at each step${name ? ` (${name})` : ""}`, h("div.lines.course", {}, spans.map((span) => answerLine(span.steps, span.text, "no answer", scoreMark(span)))));
}

function detailPane(link, selection, choice, signal, enlarge) {
  const [head, pictures, body, similar, foot, trail] = [h("div"), h("div.pictures"), h("div"), h("div"), h("div"), h("div.trail")];
  const node = h("div.detail");
  const asking = askingSection(link, choice, node);
  const occlusion = occlusionControl(link);
  const rest = h("p.rest", {}, "This is what the card shows. The large image, all references and the whole reply follow when the kernel is free.");
  const content = h("div", {}, trail, head, h("div.looking", {}, pictures, occlusion.node), body, rest, asking.node, similar, foot);
  const hint = h("p.empty", {}, "Click a card, or use the arrow keys.");
  node.append(hint, content);
  let [detail, layers, timer] = [{}, null, null];

  const visit = (card) => () => selection.visit(card);
  const related = (card) => {
    const answer = card.answers[detail.run];
    const said = answer ? (card.options.find(({ letter }) => letter === answer.text)?.text ?? answer.text) : card.reference;
    const rotation = card.options.length > 0 && card.question === detail.question && answer;
    return h("button.other", { "data-id": card.id, "aria-current": `${card.id === detail.id}`, onclick: visit(card), title: card.similarity !== undefined && `cosine ${card.similarity}` },
      card.picture?.url && h("img", { src: card.picture.url, alt: "" }), h("span.text", {}, rotation ? `${answer.text ?? ""}. ${said ?? "no answer"}` : card.question),
      !rotation && h("span.faint", { title: said }, said), answer && scoreMark(answer));
  };

  async function findSimilar() {
    const asked = detail;
    const { cards, problem } = await link.fetch({ action: "similar", id: asked.id });
    if (asked.id === detail.id && asked.similar === detail.similar) show(similar, section("Similar questions", cards ? cards.map(related) : h("p.problem", {}, problem)));
  }

  function drawPictures() {
    layers = attentionSwitch(layersOf(detail), choice);
    if (detail.sides?.[0].own_picture) return show(pictures);
    show(pictures, detail.images_hint && h("details.supply", {}, h("summary", {}, "The images were not found"), detail.no_image), figure(detail.pictures[0] ?? {}, layers, () => enlarge(0)),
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

  const showMarks = () => body.querySelectorAll("mark").forEach((mark) => reveal(mark.parentNode, mark));
  // A reply that was drawn in a hidden or narrower pane has its mark out of view.
  onResize(node, signal, showMarks);
  const drawWords = whenChanged(({ answers, reasons, sides, votes, top, attention, pair, others, parts, course }) => {
    const corrected = answers[detail.run]?.corrected;
    show(head, detail.context && h("p.context", {}, detail.context), h(detail.question.length > 140 ? "h3.long" : "h3", {}, detail.question));
    const voted = votes.some(([, number]) => number > 1);
    const references = !detail.options.some((option) => option.right) && h("div.line", {}, h("span.role", {}, votes.length > 1 ? "references" : "reference"),
      h("span.references", {}, votes.map(([text, number]) => h("span.reference", {}, text, voted && h("span.faint", {}, ` ×${number}`))), !votes.length && h("i.faint", {}, detail.no_reference)));
    show(body, !sides?.[0].options.length && optionList(detail.options),
      course && courseSection(course),
      h("div.lines", {}, references, !sides && answers.map((answer, i) => answerBlock(answer, reasons[i], answers.length === 1))),
      sides && sideBySide(detail, layers, enlarge),
      parts.length > 0 && section(`These ${parts.length} count as one question`, parts.map(related)),
      h("div.columns", {},
        corrected && section("Better references", corrected.map((text) => h("p.reference", {}, text))),
        top && section(answers.length > 1 ? `Top answers of ${answers[detail.run].label}` : "Top answers", shareBars(top))),
      answers.map((answer) => replySection(answer, answers.length > 1)),
      detail.prompt && h("details", {}, h("summary", {}, "Prompt"), h("div.reply", { tabindex: 0 }, detail.prompt)),
      attention?.regions && section("Attention", shareBars(attention.regions)));
    showMarks();
    show(foot,
      pair && section("Complementary pair", cardView(pair, detail.run, [pair.picture], { onclick: visit(pair) })),
      others.length > 0 && section(`Also asked of this image (${count(detail.other_count)})`, others.map(related)),
      section("Details", h("div.facts", {}, [["id", detail.id], ...detail.facts].map(([name, value]) => [h("span.faint", {}, name), h("span", {}, value)]))));
    // A note that is being typed changes the detail too, and must not scroll a long reply back.
  }, ["pictures", "note", "tags", "credits"]);

  function update(next, setup) {
    const moved = next.id !== detail.id || next.run !== detail.run || next.early !== detail.early;
    const mapped = !moved && next.occlusion?.map && !detail.occlusion;
    detail = next;
    content.hidden = !(hint.hidden = "id" in detail);
    drawSimilar([detail.id, detail.run, detail.similar]);
    if (content.hidden) return;
    asking.node.hidden = !setup.can_ask || detail.early;
    if (!detail.early) asking.update(detail);
    occlusion.update(detail, setup);
    if (mapped) choice.layer = layersOf(detail).length - 1;
    if (moved || mapped) drawPictures();
    rest.hidden = !detail.early;
    show(trail, detail.outside && h("span.faint", {}, "This question is outside the filters."));
    drawWords(detail);
    if (moved) node.scrollTop = 0;
  }

  return { node, update, redrawPictures: () => "id" in detail && drawPictures(), nextLayer: () => layers?.next() };
}
