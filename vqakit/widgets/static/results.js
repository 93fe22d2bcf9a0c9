// A results table. Its cells are buttons, and Python puts the browser of the pressed one below it.

const STYLE = `
.vk-results { color: var(--jp-content-font-color1, inherit); }
.vk-results button { all: unset; display: block; padding: 2px 8px; border-radius: 4px; cursor: pointer; }
.vk-results button:is(:hover, [aria-pressed]) { background: color-mix(in srgb, #2b6cb0 20%, transparent); }
.vk-results button:focus-visible { outline: 2px solid #2b6cb0; }
.vk-results-state { min-height: 1.5em; margin: 0; color: var(--jp-content-font-color2, inherit); }`;
const PATIENCE = 8000;

function render({ model, el }) {
  el.innerHTML = model.get("table");
  const [style, state] = [document.createElement("style"), document.createElement("p")];
  style.textContent = `${STYLE} [data-vk-still="${model.get("still")}"] { display: none !important; }`;
  Object.assign(state, { className: "vk-results-state", role: "status", textContent: "Click a figure to see its questions." });
  el.append(style, state);
  let timer;
  const answered = ({ problem }) => {
    clearTimeout(timer);
    state.textContent = problem;
  };
  model.on("msg:custom", answered);
  el.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    el.querySelector("[aria-pressed]")?.removeAttribute("aria-pressed");
    button.setAttribute("aria-pressed", "true");
    state.textContent = "Opening…";
    clearTimeout(timer);
    timer = setTimeout(() => (state.textContent = "No answer yet. The kernel is busy, or has stopped; if so, run the cell again."), PATIENCE);
    model.send({ row: Number(button.dataset.row), column: Number(button.dataset.column) });
  });
  return () => model.off("msg:custom", answered);
}

export default { render };
