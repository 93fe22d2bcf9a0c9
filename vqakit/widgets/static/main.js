// The entry point. A monitor shows a browser below it once a batch has been clicked.

const LINK_WORDS = {
  ready: "",
  waiting: "Waiting for the kernel…",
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
  const fields = h("fieldset", {}, "state" in model.get("progress") && mountMonitor(model, link, view.signal), slot);
  const hideStill = h("style", {}, `[data-vk-still="${model.get("names").still}"] { display: none !important; }`);
  const root = h("div.root", { "data-link": "ready" }, hideStill, notice, fields);
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  el.append(root);
  guardKeys(root, view.signal);
  link.watch((state) => {
    [root.dataset.link, notice.textContent] = [state, LINK_WORDS[state]];
    fields.disabled = state === "lost" || state === "away";
  });
  follow(model, "setup", view.signal, (setup) => {
    if ("title" in setup && !slot.firstChild) show(slot, mountBrowser(model, link, view.signal));
  });
  return () => view.abort();
}

export default { render };
