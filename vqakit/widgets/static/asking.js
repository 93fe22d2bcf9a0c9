// Asking the model again: with another question, with another image, or with parts of the image hidden.

const LARGEST_UPLOAD = 6e6; // Jupyter drops a message of over 10 MB

async function uploadBytes(file) {
  if (file.size <= LARGEST_UPLOAD) return file.arrayBuffer();
  const image = await createImageBitmap(file);
  const scale = Math.min(1, 2048 / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return (await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 })).arrayBuffer();
}

/** `pane` is scrolled so that the answer is in view. */
function askingSection(link, choice, pane) {
  const [answered, attached] = [h("div.asked"), h("span.tags")];
  let [detail, upload, turn] = [{}, null, 0];

  function tell(...children) {
    show(answered, children);
    const bring = () => reveal(pane, node);
    bring();
    answered.querySelector("img")?.addEventListener("load", bring);
  }

  async function ask() {
    const mine = ++turn;
    if (!question.value.trim()) return tell(h("p.faint", {}, "Type a question first."));
    tell(h("p.faint", {}, "Asking…"));
    const reply = await link.send({ action: "ask", id: detail.id, question: question.value }, upload ? [upload] : []);
    if (mine !== turn) return;
    const maps = reply.attention?.maps ?? [];
    tell("text" in reply ? [h("div.lines", {}, answerLine("answer", reply.text, "")), shareBars(reply.top)] : h("p.problem", {}, reply.problem ?? "There was no reply."),
      (reply.picture || maps.length > 0) && figure(reply.picture ?? detail.pictures[0] ?? {}, attentionSwitch(layersOf(reply), choice)));
  }

  function attach(name, bytes) {
    [upload, turn] = [bytes, turn + 1];
    show(answered);
    show(attached, bytes && h("button.chip", { title: "Remove the upload", "aria-label": "Remove the upload", onclick: () => attach() }, h("span", {}, name), "×"));
  }

  const question = h("input.ask", { type: "text", "aria-label": "Your question", onkeydown: onEnter(ask) });
  const file = h("input", { type: "file", accept: "image/*", hidden: true, onchange: async () => {
    const [chosen] = file.files;
    if (!chosen) return;
    try {
      attach(chosen.name, await uploadBytes(chosen));
      ask();
    } catch {
      tell(h("p.problem", {}, `${chosen.name} is not an image that this browser can read.`));
    }
    file.value = "";
  } });
  const node = section("Ask again", question,
    h("div.row", {}, h("button.primary", { onclick: ask }, "Ask"), h("button", { onclick: () => file.click() }, "Upload an image"), attached, file), answered);

  return {
    node,
    update(next) {
      if (next.id !== detail.id) {
        attach();
        question.value = next.question;
      }
      detail = next;
    },
  };
}

/** A served model is paid by the request, so the first click only says what the map would cost. */
function occlusionControl(link) {
  const node = h("div.occlusion");
  let [detail, setup] = [{}, {}];
  const offer = (...more) => show(node, h("button", { title: "Hide each part of the image in turn, and see how the answer suffers", onclick: setup.requests ? warn : start }, "Where does it look?"), more);
  const warn = () => show(node, h("span", {}, `This sends ${count(setup.requests)} requests to the server.`), h("button.primary", { onclick: start }, "Send them"), h("button", { onclick: () => offer() }, "Cancel"));

  async function start() {
    const asked = detail;
    show(node, h("span.faint", {}, "Hiding each part in turn…"));
    const { problem, lost } = await link.send({ action: "occlude", id: asked.id });
    if (asked.id === detail.id && (problem || lost)) offer(h("p.problem", {}, problem ?? "There was no reply."));
  }

  const draw = whenChanged(([, , words]) => (words ? show(node, h("span.faint", {}, words)) : offer()));
  return {
    node,
    update(next, nextSetup) {
      [detail, setup] = [next, nextSetup];
      node.hidden = !setup.can_ask || !detail.can_occlude;
      draw([detail.id, detail.run, detail.occlusion?.words]);
    },
  };
}
