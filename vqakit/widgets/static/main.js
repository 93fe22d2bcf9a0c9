// The entry point. A monitor shows a browser below it once a batch has been clicked.

function render({ model, el }) {
  const view = new AbortController();
  const send = (message, buffers = []) => model.send(message, undefined, buffers);
  const slot = h("div");
  const root = h("div.root", { "data-lm-suppress-shortcuts": "true" }, "state" in model.get("progress") && mountMonitor(model, send, view.signal), slot);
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
