// The entry point. A monitor shows a browser below it once a batch has been clicked.

function render({ model, el }) {
  const view = new AbortController();
  const send = (message, buffers = []) => model.send(message, undefined, buffers);
  const slot = h("div");
  // JupyterLab honours this only on the focused element itself. Without it, typing `b` adds a cell.
  const onfocusin = (event) => event.target.setAttribute("data-lm-suppress-shortcuts", "true");
  const root = h("div.root", { onfocusin }, "state" in model.get("progress") && mountMonitor(model, send, view.signal), slot);
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  el.append(root);

  let mounted = null;
  follow(model, "setup", view.signal, (setup) => {
    mounted?.abort();
    mounted = new AbortController();
    if ("title" in setup) show(slot, mountBrowser(model, setup, send, mounted.signal));
  });
  return () => [mounted, view].forEach((controller) => controller.abort());
}

export default { render };
