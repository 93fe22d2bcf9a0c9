// Cards, and the pieces of them that the detail pane uses too.

/** The mark has a sign or a number as well as a colour. */
function scoreMark({ outcome, score }) {
  if (!outcome) return null;
  const sign = { right: "✓", wrong: "✗" }[outcome] ?? percent(Math.min(Math.max(score, 0.01), 0.99));
  return h(`span.mark.${outcome.split(" ")[0]}`, { title: outcome, role: "img", "aria-label": outcome }, sign);
}

function answerLine(label, text, missing, mark) {
  return h("div.line", {}, h("span.role", {}, label), text === null ? h("i.text", {}, missing) : h("span.text", { title: text }, text), mark);
}

const predictionLines = (card) => card.answers.map((answer) => answerLine(answer.label, answer.text, "no answer", scoreMark(answer)));

function thumbnail({ url, problem }) {
  if (url) return h("img.thumbnail", { src: url, alt: "", draggable: "false" });
  if (!problem) return null;
  const reason = /is not in/.test(problem) ? "Image not found" : /damaged/.test(problem) ? "Image damaged" : problem;
  return h("div.thumbnail.placeholder", { title: problem }, reason);
}

function cardView(card, properties) {
  const marks = [...(card.tags ?? []), ...(card.note ? ["note"] : [])];
  return h("div.card", { "data-id": card.id, "data-answers": card.answers.length, ...properties },
    thumbnail(card.picture),
    h("div.words", {},
      h("div.question", { title: card.question }, card.question),
      predictionLines(card),
      answerLine("ref.", card.reference, card.no_reference),
    ),
    marks.length > 0 && h("span.flag", { title: marks.join(", ") }, marks.join(", ")),
  );
}
