// Cards, and the pieces of them that the detail pane uses too.

const PICTURE_PROBLEMS = { missing: "Image not found", unreadable: "Image cannot be read", "no video": "Video not found", "damaged video": "Video damaged or cut short", withheld: "Asked without an image", none: "No image" };
const STATUS_HINTS = {
  unread: "No answer could be read from the reply, or no verdict from the judge's",
  cut: "The reply was cut at the token limit",
  failed: "The request failed, so there is no answer yet",
};
const OPTIONS_ON_A_CARD = 4;

/** Without the blank answer that holds a Dataset's review. */
const givenAnswers = ({ answers }) => answers.filter(({ blank }) => !blank);

/** A letter with its option's text. */
function spelledOut({ options }, text) {
  const option = options.find(({ letter }) => letter === text);
  return option ? `${text}. ${option.text}` : text;
}

const scoreSign = ({ outcome, score }) => ({ right: "✓", wrong: "✗" })[outcome] ?? percent(clamp(score, 0.01, 0.99));

/** The mark has a sign or a number as well as a colour. */
function scoreMark(answer) {
  return answer.outcome && h(`span.mark.${answer.outcome.split(" ")[0]}`, { title: answer.outcome, role: "img", "aria-label": answer.outcome }, scoreSign(answer));
}

/** The reviewer's own verdict is solid, and stands beside the automatic score. */
function verdictMark({ verdict, excluded, unsaved }) {
  if (excluded) return h("span.mark.verdict.bad", { title: "Your verdict: bad question", "data-unsaved": unsaved }, "bad");
  return verdict && h(`span.mark.verdict.${verdict.outcome.split(" ")[0]}`, { title: `Your verdict: ${verdict.outcome}`, "data-unsaved": unsaved }, scoreSign(verdict));
}

function answerLine(label, text, missing, ...marks) {
  return h("div.line", {}, typeof label === "string" ? h("span.role", { title: label }, label) : label,
    h("span.said", {}, text === null ? h("i.text", {}, missing) : h("span.text", { title: text }, text), marks));
}

/** Beside a lone answer there is room for its status only in place of the word "model". */
function predictionLine(answer, alone) {
  const status = answer.status && h("span.status", { title: STATUS_HINTS[answer.status] }, answer.status);
  const { whole } = answer;
  const parts = whole && h("span.parts", { title: `Right in ${whole.right} of its ${whole.parts} parts, which count as one question` }, `${whole.right}/${whole.parts}`);
  return answerLine((alone && status) || answer.label, answer.spelled ?? answer.text, "no answer", !alone && status, parts, scoreMark(whole ?? answer), verdictMark(answer));
}

/** The right option has a tick, and a chosen one a filled letter. Where some must go, these two stay. */
function optionList(options, most = Infinity, unfolds = false) {
  const marked = (option) => option.right || option.chosen.length > 0;
  let spare = (options.length > most ? most - 1 : most) - options.filter(marked).length;
  const shown = options.filter((option) => marked(option) || spare-- > 0);
  const more = `and ${options.length - shown.length} more`;
  const unfold = (event) => event.target.parentNode.replaceWith(optionList(options));
  return options.length > 0 && h("div.options", {},
    shown.map(({ letter, text, right, chosen }) => h("div.option", { "data-right": `${right}`, "data-chosen": `${chosen.length > 0}`, title: text },
      h("span.letter", { title: chosen.length > 0 && `Chosen by ${chosen.join(", ")}` }, letter), h("span.text", {}, text),
      right && h("span.key", { title: "The right option" }, "✓ ref."))),
    shown.length < options.length && (unfolds ? h("button.link", { onclick: unfold }, more) : h("div.faint", {}, more)));
}

function thumbnail({ url, code, problem, label, inset } = {}, images = 1, shapes = null) {
  if (!url && !code) return null;
  return h("div.picture", { title: label },
    url ? h("img.thumbnail", { src: url, alt: "", draggable: "false" }) : h("div.thumbnail.placeholder", { title: problem }, PICTURE_PROBLEMS[code]),
    url && [shapesLayer(shapes, { enlarged: inset?.window }), insetView(inset, shapes)],
    images > 1 && h("span.more", {}, `${images} images`));
}

/** The tags of a card in one run, and whether it has a note. */
function remarks(card, run) {
  const { tags = [], note, cause, blank, excluded, unsaved } = card.answers[run] ?? {};
  const marks = present([cause && h("span.cause", { "data-checked": `${cause.checked}`, title: cause.checked ? "Checked by a person" : "Model-labelled" }, cause.text), blank && verdictMark({ excluded, unsaved }), tags.map((tag) => h("span.flag", { title: tag }, tag)), note && h("span.flag.noted", { title: note }, "note")]);
  return marks.length > 0 && h("div.remarks", {}, marks);
}

/** There are several `pictures` where the runs saw different images. The tags and the correction are those of `run`. */
function cardView(card, run, pictures = [], properties) {
  const answers = givenAnswers(card);
  const corrected = card.answers[run]?.corrected;
  const reference = answerLine("ref.", card.reference, card.no_reference);
  const predictions = answers.map((answer) => predictionLine(answer, answers.length === 1));
  // A card has no room for a legend, so each run's line shows how its shape is drawn.
  if (card.shapes?.size && answers.length > 1) {
    [...predictions, reference].forEach((line, i) => line.querySelector(".vk-said").prepend(swatch(line === reference ? REFERENCE_STYLE : runStyle(i))));
  }
  reference.dataset.replaced = Boolean(corrected);
  reference.dataset.listed = !corrected && card.options.some((option) => option.right);
  return h(card.shapes?.size ? "div.card.with-shapes" : "div.card", { "data-id": card.id, ...properties },
    pictures.map((picture) => thumbnail(picture, card.images, picture?.shapes ?? card.shapes)),
    h("div.words", {},
      h("div.question", { title: card.question }, card.question),
      optionList(card.options, OPTIONS_ON_A_CARD),
      h("div.lines", {}, predictions, reference,
        corrected && answerLine(h("span.role.corrected", { title: "The corrected reference" }, "now"), corrected.join(" | "))),
      spanBars(card),
      remarks(card, run)));
}
