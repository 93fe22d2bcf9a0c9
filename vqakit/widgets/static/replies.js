// A model's whole reply with its reasoning, and the messages that led to it.

/** Formatted, with the raw text one click away. `raw` is a list of nodes and texts. `choice.raw` lasts between questions. */
function replyText(raw, rich, choice, search) {
  const node = h("div.reply");
  const toggle = rich && h("button.link", { onclick: () => draw((choice.raw = !choice.raw)) });
  function draw(isRaw) {
    node.classList.toggle("vk-rich", Boolean(rich) && !isRaw);
    show(node, rich && !isRaw ? rich.map((tree) => richNode(tree)) : raw());
    markHits(node, search);
    if (toggle) toggle.textContent = isRaw ? "Formatted" : "Raw text";
  }
  draw(choice.raw);
  return { node, toggle };
}

/** A reply is `[before, read, after]`, where `read` is the part that the answer was taken from. */
function replySection({ label, reply, rich_reply, reasoning, rich_reasoning }, several, choice, search) {
  if (!reply && !reasoning) return null;
  const text = reply && replyText(() => [reply[0], reply[1] && h("mark", { title: "The answer was read from here" }, reply[1]), reply[2]], rich_reply, choice, search);
  const thinking = reasoning && replyText(() => reasoning, rich_reasoning, choice, search);
  return h("section", {}, h("h4.row", {}, several ? `Reply of ${label}` : "Whole reply", text?.toggle),
    thinking && h("details", { open: Boolean(thinking.node.querySelector(".vk-hit")) }, h("summary", {}, "Reasoning"), thinking.node), text?.node);
}

function stepView({ role, text, rich, reasoning, calls, pictures, more_pictures }) {
  return h("li.step", { "data-role": role }, h("span.role", {}, role),
    reasoning && h("details", {}, h("summary", {}, "Reasoning"), h("div.reply", {}, reasoning)),
    pictures.length > 0 && h("div.row", {}, pictures.map(({ url }) => h("img", { src: url, alt: `An image from the ${role}` })), more_pictures > 0 && h("span.faint", {}, `and ${count(more_pictures)} more`)),
    text && replyText(() => text, rich, {}).node, calls.map((call) => h("code.tool-call", {}, call)));
}

/** Its images are read only while it is open, and it stays open from one question to the next. */
function transcriptSection(link) {
  const steps = h("ol.steps");
  const node = h("details.transcript", { open: true, ontoggle: load }, h("summary", {}, "The messages, step by step"), steps);
  let [wanted, loaded] = [null, null];

  async function load() {
    const asked = wanted;
    if (!node.open || node.hidden || loaded === asked) return;
    loaded = asked;
    show(steps);
    const reply = await link.fetch({ action: "transcript", ...asked });
    if (asked === wanted) show(steps, reply.steps?.map(stepView) ?? h("p.problem", {}, reply.problem));
  }

  const update = whenChanged(({ id, run, has_steps }) => {
    node.hidden = !has_steps;
    wanted = { id, run };
    load();
  });
  return { node, update: ({ id, run, has_steps }) => update({ id, run, has_steps }) };
}
