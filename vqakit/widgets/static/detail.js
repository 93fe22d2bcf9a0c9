// The pane about one question.

const SIMILAR_PAUSE = 200;
const OPTIONS_IN_DETAIL = 5;

/** Why an answer has its score, and what other reviewers made of it. */
function reasonLines(answer, reasons = [], named = false) {
  const others = answer.others?.map(([who, verdict]) => `${who}: ${verdict}`).join(", ");
  const lines = present([reasons.join(" ").trim(), others && `Other reviewers: ${others}`, answer.hidden > 0 && `${counted(answer.hidden, "other verdict")}, shown once you have given yours`]);
  return lines.map((line) => h("p.reason", {}, named && h("b", {}, `${answer.label}: `), line));
}

/** Where the runs were shown different things, each has a column with what it saw and what it said. */
function sideBySide({ answers, sides, reasons, pictures, run }, layers, enlarge) {
  return h("div.sides", {}, sides.map((side, i) => {
    const index = pictures.findIndex((picture) => picture.run === i);
    return h("div.side", {}, h("h4", { title: answers[i].label }, answers[i].label),
      side.own_picture && (index < 0 ? h("div.figure.placeholder", {}, "No image") : figure(pictures[index], i === run ? layers : {}, () => enlarge(index), pictures[index].shapes)),
      side.own_picture && insetView(pictures[index]?.inset, pictures[index]?.shapes),
      side.question && h("p.asked-as", {}, side.question), optionList(side.options),
      side.prompt && h("div.reply.prompt", { tabindex: 0, title: "The prompt" }, side.prompt),
      h("div.lines", {}, predictionLine({ ...answers[i], label: "answer" }, true)), reasonLines(answers[i], reasons[i]));
  }));
}

/** The answer at each step of training. Steps with the same answer share a line. */
function courseSection({ name, spans }) {
  return section(`Its answer at each step${name ? ` (${name})` : ""}`, h("div.lines.course", {}, spans.map((span) => answerLine(span.steps, span.text, "no answer", scoreMark(span)))));
}

/** Why there is no picture, with the remedy folded. */
function supplyHint(words) {
  const [why, ...remedy] = words.split(/(?<=\.) /);
  return h("details.supply", {}, h("summary", {}, why), remedy.join(" "));
}

function detailPane(link, selection, choice, signal, enlarge) {
  const [head, pictures, body, similar, foot, trail] = [h("div.head"), h("div.pictures"), h("div"), h("div"), h("div"), h("div.trail")];
  const node = h("div.detail");
  const asking = askingSection(link, choice, node);
  const occlusion = occlusionControl(link);
  const clipSlot = h("div");
  const transcript = transcriptSection(link);
  const rest = h("p.rest", {}, "This is what the card shows. The large image, all references and the whole reply follow when the kernel is free.");
  const content = h("div", {}, trail, head, clipSlot, h("div.looking", {}, pictures, occlusion.node), body, transcript.node, rest, asking.node, similar, foot);
  const hint = h("p.empty", {}, "Click a card, or use the arrow keys.");
  node.append(hint, content);
  let [detail, layers, timer] = [{}, null, null];

  const visit = (card) => () => selection.visit(card);
  const related = (card) => {
    const answer = givenAnswers(card)[detail.run];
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

  let turning = null;
  async function turnTo(index) {
    const mine = (turning = { id: detail.id });
    const draw = (picture) => {
      const label = pictures.querySelector(":focus")?.ariaLabel;
      show(pictures, picture.later ? h("div.figure.placeholder.reading-page", {}, "Reading the page…") : figure(picture, {}, () => enlarge(index)), pageTurner(detail.pictures, index, turnTo));
      if (label) pictures.querySelector(`[aria-label="${label}"]`)?.focus({ preventScroll: true });
    };
    const { later, run, place } = detail.pictures[index];
    draw(detail.pictures[index]);
    if (!later) return;
    const reply = await link.fetch({ action: "picture", id: detail.id, index: place, run });
    if (turning === mine && mine.id === detail.id) draw(reply.picture ?? reply);
  }

  function drawPictures() {
    turning = null;
    layers = attentionSwitch(layersOf(detail), choice);
    if (detail.sides?.[0].own_picture || detail.has_clip) return show(pictures);
    if (needsTurner(detail.pictures)) return turnTo(ownPicture(detail));
    show(pictures, detail.images_hint && supplyHint(detail.no_image),
      h("div.beside", {}, figure(detail.pictures[0] ?? {}, layers, () => enlarge(0), detail.shapes), insetView(detail.pictures[0]?.inset, detail.shapes)), shapesLegend(detail), spanBars(detail),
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

  const drawWords = whenChanged(([{ reasons, sides, votes, top, attention, pair, others, parts, course }, search]) => {
    const answers = givenAnswers(detail);
    const corrected = detail.answers[detail.run]?.corrected;
    const voted = votes.some(([, number]) => number > 1);
    const references = h("div.line", { "data-replaced": `${Boolean(corrected)}` }, h("span.role", {}, votes.length > 1 ? "references" : "reference"),
      h("span.references", {}, votes.map(([text, number]) => h("span.reference", {}, spelledOut(detail, text), voted && h("span.faint", {}, ` ×${number}`))), !votes.length && h("i.faint", {}, detail.no_reference)));
    const spelled = (answer) => ({ ...answer, text: spelledOut(detail, answer.text) });
    // What was read comes before all else, so that it is in view on a small screen.
    show(head,
      h("div.lines.outcome", {}, !sides && answers.map((answer) => predictionLine(spelled(answer), answers.length === 1)), references,
        corrected && h("div.line", {}, h("span.role.corrected", {}, "corrected"), h("span.references.correction", {}, corrected.map((text) => h("span.reference", {}, spelledOut(detail, text)))))),
      detail.context && h("p.context", {}, detail.context), h(detail.question.length > 140 ? "h3.long" : "h3", {}, detail.question));
    const { cause } = detail.answers[detail.run] ?? {};
    show(body, cause && h("p.reason.labelled", {}, h("b", {}, `${cause.checked ? "Checked" : "Model-labelled"}: ${cause.text}. `), cause.reason && `The labeller's reason: ${cause.reason}`),
      !sides && answers.map((answer, i) => reasonLines(answer, reasons[i], answers.length > 1)),
      !sides?.[0].options.length && optionList(detail.options, OPTIONS_IN_DETAIL, true),
      course && courseSection(course),
      sides && sideBySide(detail, layers, enlarge),
      answers.map((answer) => replySection(answer, answers.length > 1, choice, search)),
      parts.length > 0 && section(`These ${parts.length} count as one question`, parts.map(related)),
      top && section(answers.length > 1 ? `Top answers of ${answers[detail.run].label}` : "Top answers", shareBars(top)),
      detail.prompt && h("details", {}, h("summary", {}, "Prompt"), h("div.reply", {}, detail.prompt)),
      attention?.regions && section("Attention", shareBars(attention.regions)));
    [head, body].forEach((part) => markHits(part, search));
    show(foot,
      pair && section("Complementary pair", cardView(pair, detail.run, [pair.picture], { onclick: visit(pair) })),
      others.length > 0 && section(`Also asked of this image (${count(detail.other_count)})`, others.map(related)),
      section("Details", h("div.facts", {}, [["id", detail.id], ...detail.facts].map(([name, value]) => [h("span.faint", {}, name), h("span", {}, value)]))));
    // A note that is being typed changes the detail too, and must not scroll a long reply back.
  }, ["pictures", "note", "tags", "credits"]);

  function update(next, setup, search) {
    const moved = next.id !== detail.id || next.run !== detail.run || next.early !== detail.early;
    const mapped = !moved && next.occlusion?.map && !detail.occlusion;
    const redrawn = JSON.stringify(next.shapes) !== JSON.stringify(detail.shapes);
    detail = next;
    content.hidden = !(hint.hidden = "id" in detail);
    drawSimilar([detail.id, detail.run, detail.similar]);
    if (content.hidden) return;
    asking.node.hidden = !setup.can_ask || detail.early;
    if (!detail.early) asking.update(detail);
    occlusion.update(detail, setup);
    if (mapped) choice.layer = layersOf(detail).length - 1;
    if (moved || mapped || redrawn) drawPictures();
    transcript.update(detail);
    rest.hidden = !detail.early;
    show(trail, detail.outside && h("span.faint", {}, "This question is outside the filters."));
    drawWords([detail, search]);
    if (moved) node.scrollTop = 0;
  }

  return { node, clipSlot, update, redrawPictures: () => "id" in detail && drawPictures(), nextLayer: () => layers?.next() };
}
