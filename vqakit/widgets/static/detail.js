// The pane about one question.

const LARGEST_UPLOAD = 6e6; // Jupyter drops a message of over 10 MB

/** Dim what the model did not attend to, and warm what it did. Dimming alone is lost on a dark picture. */
function attentionLayer(map) {
  const canvas = h("canvas.attention", { width: map[0].length, height: map.length });
  const pixels = new ImageData(canvas.width, canvas.height);
  map.flat().forEach((weight, i) => {
    const heat = Math.sqrt(weight);
    pixels.data.set([20 + 235 * heat, 20 + 170 * heat ** 2, 70 - 30 * heat, 150 - 70 * heat], 4 * i);
  });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

async function uploadBytes(file) {
  if (file.size <= LARGEST_UPLOAD) return file.arrayBuffer();
  const image = await createImageBitmap(file);
  const scale = Math.min(1, 2048 / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return (await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 })).arrayBuffer();
}

function detailPane(setup, send) {
  const [head, answered, body, tags, foot] = [h("div"), h("div.asked"), h("div"), h("span.tags"), h("div")];
  const section = (title, ...children) => h("section", {}, h("h4", {}, title), children);
  let detail = {};
  let upload = null;
  let turn = 0;
  let layer = Infinity; // which attention map is shown: -1 for none, and by default the last

  function figure({ url, problem }, attention) {
    const maps = attention?.maps ?? [];
    if (!url && !maps.length) return problem && h("div.figure.placeholder", {}, problem);
    const overlay = h("div");
    const choices = [-1, ...maps.keys()].map((index) =>
      h("button", { onclick: () => choose(index) }, index < 0 ? "image" : maps.length > 1 ? `attention ${index + 1}` : "attention"));
    function choose(index) {
      layer = index;
      const shown = Math.min(layer, maps.length - 1);
      show(overlay, shown >= 0 && attentionLayer(maps[shown]));
      choices.forEach((button, i) => button.setAttribute("aria-pressed", i - 1 === shown));
    }
    choose(layer);
    const picture = url ? h("img", { src: url, alt: "The image" }) : h("div.blank", { title: problem });
    return [h("div.figure", {}, h("div.frame", {}, picture, overlay)), maps.length > 0 && h("div.segments.small", {}, choices)];
  }

  function ask() {
    show(answered, h("p.faint", {}, "Asking…"));
    send({ action: "ask", position: detail.position, question: question.value, turn: ++turn }, upload ? [upload] : []);
  }
  const question = h("input.ask", { type: "text", "aria-label": "Your question", onkeydown: onEnter(ask) });
  const file = h("input", { type: "file", accept: "image/*", hidden: true, onchange: async () => {
    const [chosen] = file.files;
    if (!chosen) return;
    try {
      upload = await uploadBytes(chosen);
      ask();
    } catch {
      show(answered, h("p.problem", {}, `${chosen.name} is not an image that this browser can read.`));
    }
    file.value = "";
  } });
  const asking = section("Ask again", question,
    h("div.row", {}, h("button.primary", { onclick: ask }, "Ask"), h("button", { onclick: () => file.click() }, "Upload an image"), file), answered);

  // The fields are made once, so that an update never takes away what is being typed.
  const newTag = h("input.new-tag", { type: "text", "aria-label": "Add a tag", onkeydown: onEnter((input) => {
    if (input.value.trim()) send({ action: "tag", tag: input.value.trim() });
    input.value = "";
  }) });
  let noteTimer = null;
  function saveNote() {
    if (noteTimer === null) return;
    clearTimeout(noteTimer);
    noteTimer = null;
    send({ action: "note", position: detail.position, note: note.value });
  }
  const note = h("textarea.note", { rows: 2, placeholder: "Note", "aria-label": "Note", onblur: saveNote, oninput: () => {
    clearTimeout(noteTimer);
    noteTimer = setTimeout(saveNote, 600);
  } });
  const tagging = section("Tags and note", h("div.row", {}, tags, newTag), note,
    setup.tags === "in memory" && h("p.faint", {}, "To keep these, store the run with run.save(folder)."));

  const content = h("div", {}, head, body, setup.can_ask && asking, setup.tags && tagging, foot);
  const hint = h("p.empty", {}, "Click a card, or use the arrow keys.");
  const node = h("div.detail", {}, hint, content);

  function update(next) {
    const moved = next.position !== detail.position;
    if (moved) saveNote();
    detail = next;
    content.hidden = !(hint.hidden = "position" in detail);
    if (content.hidden) return;
    if (moved) [upload, question.value, note.value, node.scrollTop] = [null, detail.question, detail.note ?? "", 0];
    else sync(note, detail.note);
    const select = (card) => () => send({ action: "select", position: card.position });
    const total = detail.votes.reduce((sum, [, votes]) => sum + votes, 0);
    const { asked, attention, pair, others, top } = detail;
    show(head, h("h3", {}, detail.question), figure(detail.picture, attention), predictionLines(detail),
      detail.reasons.map((reason) => reason && h("p.reason", {}, reason)));
    show(body,
      h("div.columns", {},
        section("References", total ? bars(detail.votes.map(([label, votes]) => ({ label, share: votes / total, note: `${votes}` }))) : h("i.faint", {}, detail.no_reference)),
        top && section("Top answers", shareBars(top))),
      attention?.regions && section("Attention", shareBars(attention.regions)));
    if (!asked || asked.turn >= turn || moved) {
      show(answered, asked && [
        asked.problem ? h("p.problem", {}, asked.problem) : [answerLine("answer", asked.text, ""), shareBars(asked.top)],
        (asked.picture || asked.attention?.maps) && figure(asked.picture ?? detail.picture, asked.attention),
      ]);
    }
    newTag.placeholder = detail.selected > 1 ? `Tag ${count(detail.selected)} selected, then Enter` : "Add a tag, then Enter";
    show(tags, (detail.tags ?? []).map((tag) => h("button.chip", { title: "Remove this tag", onclick: () => send({ action: "tag", tag, remove: true }) }, h("span", {}, tag), "×")));
    show(foot,
      pair && section("Complementary pair", cardView(pair, { onclick: select(pair) })),
      others.length > 0 && section(`Also asked of this image (${count(detail.other_count)})`, others.map((card) =>
        h("button.other", { onclick: select(card) }, h("span.text", {}, card.question),
          h("span.faint", {}, card.answers.length ? card.answers.at(-1).text : card.reference), scoreMark(card.answers.at(-1) ?? {})))),
      section("Details", h("div.facts", {}, Object.entries({ id: detail.id, ...detail.facts }).map(([name, value]) => [h("span.faint", {}, name), h("span", {}, value)]))));
  }

  return { node, update };
}
