// The entry point. A monitor, a results table or the curves of a training show a browser below them after a click.

const OUTPUTS = ":is(.jp-OutputArea-child, .display_data)"; // in Jupyter, and in Colab
const LINK_WORDS = {
  ready: "",
  waiting: "Waiting for the kernel…",
  mute: "This widget did not start: the kernel is idle, and does not answer it. Reload the page, or run the cell again.",
  away: "Disconnected from the server. Trying again…",
  lost: "Disconnected: the kernel that made this has stopped. Run the cell again.",
};

/** Keep keys from the notebook, where `b` adds a cell and Ctrl+Z undoes one. Only Ctrl+S gets through. */
function guardKeys(root, signal) {
  // Jupyter honours the attribute only on the focused element itself, and may listen before the element does.
  window.addEventListener("keydown", (event) => {
    if (!root.contains(event.target)) return;
    const saving = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s";
    event.target.toggleAttribute("data-lm-suppress-shortcuts", !saving);
    if (!saving) root.addEventListener("keydown", (same) => same === event && event.stopPropagation(), { once: true });
  }, { capture: true, signal });
}

function render({ model, el }) {
  const view = new AbortController();
  const link = connect(model, view.signal);
  const [slot, notice] = [h("div.slot"), h("div.link-state", { role: "status" })];
  const mountAbove = { monitor: mountMonitor, results: mountResults, curves: mountCurves, preview: mountPreview }[model.get("names").kind];
  const fields = h("fieldset", {}, mountAbove?.(model, link, view.signal), slot);
  // The still's picture is in the output after its words.
  const still = `[data-vk-still="${model.get("names").still}"]`;
  const hideStill = h("style", {}, `${still}, ${OUTPUTS}:has(${still}), ${OUTPUTS}:has(${still}) + ${OUTPUTS} { display: none !important; }`);
  const root = h("div.root", { "data-link": "ready" }, hideStill, notice, fields);
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  el.append(root);
  guardKeys(root, view.signal);
  link.watch((state) => {
    [root.dataset.link, notice.textContent] = [state, LINK_WORDS[state]];
    fields.disabled = state === "lost" || state === "away";
  });
  let clicked = false;
  for (const type of ["pointerdown", "keydown"]) root.addEventListener(type, () => (clicked = true), { capture: true });
  let [shown, mounted] = [undefined, null];
  // The traits of one update arrive one by one, and a new browser needs them all.
  follow(model, "setup", view.signal, () => queueMicrotask(() => {
    const { browser } = model.get("setup");
    if (browser === shown || view.signal.aborted) return;
    mounted?.abort();
    [shown, mounted] = [browser, new AbortController()];
    show(slot, browser && mountBrowser(model, link.of(browser), mounted.signal));
    // Only after a click here: a cell that is run, or a page that is loaded, must not move the notebook.
    if (browser && clicked) slot.scrollIntoView({ block: "nearest" });
  }));
  return () => (view.abort(), mounted?.abort());
}

export default { render };
