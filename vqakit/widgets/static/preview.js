// How a file is read: its first rows under a role for each column, the score that results, and the call to copy.

const ALSO = "also ";
const COPIED_FOR = 2000;

/** A role that another column has can be taken from it or, for a few roles, shared with it. */
function rolePicker({ name, role }, { columns, roles, usual, several }, onChoice) {
  const isTaken = (each) => columns.some((other) => other.role === each && other.name !== name);
  const choices = (listed) => listed.map(([each, hint]) => [
    option(each, hint && each !== role ? `${each} (${hint})` : each),
    several.includes(each) && each !== role && isTaken(each) && option(ALSO + each, `${each}, beside the other column`),
  ]);
  const picker = h("select", { "aria-label": `Role of ${name}`, onchange: () => onChoice(name, picker.value) },
    option("", "no role"), choices(roles.slice(0, usual)), h("optgroup", { label: "Less usual" }, choices(roles.slice(usual))));
  picker.value = role ?? "";
  picker.classList.toggle("vk-active", Boolean(role));
  return picker;
}

function previewTable(preview, onChoice) {
  const { columns, pictures } = preview;
  const hasPictures = pictures.some((own) => own.length > 0);
  const heading = (column) => h("th", { scope: "col" }, rolePicker(column, preview, onChoice), h("div.column-name", { title: column.name }, column.name));
  const cell = ({ role, cells }, row) => h("td", { "data-used": `${Boolean(role)}` }, h("div.cell", { title: cells[row] }, cells[row]));
  return h("table", {},
    h("thead", {}, h("tr", {}, hasPictures && h("th.pictured"), columns.map(heading))),
    h("tbody", {}, pictures.map((own, row) =>
      h("tr", {}, hasPictures && h("td.pictured", {}, h("div.row", {}, own.map((picture) => thumbnail(picture)))), columns.map((column) => cell(column, row))))));
}

function mountPreview(model, link, signal) {
  const title = h("span.title");
  const extent = h("span.count");
  const score = h("span.accuracy", { role: "status" });
  const rows = h("div.first-rows", { tabindex: 0, role: "region", "aria-label": "The first rows" });
  const verdict = h("div.reading");
  const call = h("code.call");
  const copyButton = h("button.primary", { onclick: copy }, "Copy");
  const reset = h("button", { title: "Forget the roles chosen here", onclick: () => send({ action: "reset" }) }, "Reset");
  const node = h("div.preview", {}, h("header", {}, title, extent, score), rows, verdict, h("div.calling", {}, call, copyButton, reset));
  let waiting = 0;

  async function send(message) {
    waiting += 1;
    // Until the answer is here, the call and the score are not those of the roles on show.
    node.dataset.stale = copyButton.disabled = true;
    const { problem } = await link.send(message);
    waiting -= 1;
    draw(problem);
  }

  function choose(column, value) {
    const also = value.startsWith(ALSO);
    send({ action: "role", column, role: value.slice(also ? ALSO.length : 0) || null, also });
  }

  async function copy() {
    getSelection().selectAllChildren(call);
    // A page that is served without TLS has no clipboard of its own.
    const copied = await navigator.clipboard?.writeText(call.textContent).then(() => true, () => false);
    copyButton.textContent = copied || document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    setTimeout(() => (copyButton.textContent = "Copy"), COPIED_FOR);
  }

  function drawRows(preview) {
    const focused = [...rows.querySelectorAll("select")].find(hasFocus)?.ariaLabel;
    const { scrollLeft, scrollTop } = rows;
    show(rows, previewTable(preview, choose));
    rows.hidden = !preview.columns.length;
    rows.scrollTo(scrollLeft, scrollTop);
    [...rows.querySelectorAll("select")].find((picker) => picker.ariaLabel === focused)?.focus({ preventScroll: true });
  }

  function draw(problem) {
    if (waiting) return;
    const preview = model.get("above");
    const refusal = problem ?? preview.refusal;
    const facts = { ...preview.caveats, ...preview.facts, ...(preview.hidden > 0 && { "not shown": counted(preview.hidden, "more column") }) };
    title.textContent = title.title = preview.title;
    extent.textContent = preview.extent;
    show(score, preview.score ? h("b", {}, preview.score) : preview.refusal && h("span.problem", {}, "Not read yet"));
    drawRows(preview);
    show(verdict,
      refusal && h("p.problem", { role: "alert" }, refusal),
      preview.suggestions.length > 0 && [
        h("p.faint", {}, "Choose the roles above, or try one of these:"),
        h("div.suggestions", {}, preview.suggestions.map(([text, keywords]) => h("button", { onclick: () => send({ action: "suggestion", keywords }) }, text))),
      ],
      Object.keys(facts).length > 0 && h("div.facts", {}, Object.entries(facts).map(([name, text]) => [h(name in preview.caveats ? "span.caveat-name" : "span.faint", {}, name), h("span", {}, text)])));
    call.textContent = preview.call;
    node.dataset.stale = false;
    node.dataset.refused = copyButton.disabled = Boolean(preview.refusal);
    reset.hidden = !preview.changed;
  }

  follow(model, "above", signal, () => draw());
  return node;
}
