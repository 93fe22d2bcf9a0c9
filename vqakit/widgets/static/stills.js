// Keeping the notebook's still picture up to date. After a reload, Jupyter drops the kernel's updates of it.

/** The notebook's two outputs with this still, its words and its picture, in every cell that has them. */
function stillOutputs(model) {
  const mark = `data-vk-still="${model.get("names").still}"`;
  const found = [];
  for (const { outputs } of model.widget_manager?.context?.model?.cells ?? []) {
    for (let i = 0; i + 1 < (outputs?.length ?? 0); i++) {
      if (`${outputs.get(i).data["text/html"]}`.includes(mark)) found.push({ outputs, place: i });
    }
  }
  return found;
}

/** `html` is what the still's words should be. `fetch` asks the kernel. */
async function renewStill(model, html, fetch) {
  const stale = () => stillOutputs(model).filter(({ outputs, place }) => outputs.get(place).data["text/html"] !== html);
  if (!html || !stale().length) return;
  const { bundles = [] } = await fetch({ action: "still" });
  for (const { outputs, place } of stale()) {
    bundles.forEach((data, i) => outputs.set(place + i, { output_type: "display_data", data, metadata: {} }));
  }
}
