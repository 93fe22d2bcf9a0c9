// Many runs: a results table, and the curves of a training. Python puts a browser below them after a click.

const OPENS = { cell: "See these questions", change: "See the questions that broke", column: "See all models side by side" };

function mountResults(model, link) {
  const [table, state] = [h("div"), h("p.hint", { role: "status" })];
  table.innerHTML = model.get("above").html;
  const buttons = [...table.querySelectorAll("button")];
  const change = buttons.some(({ dataset }) => dataset.kind === "change") ? ", a change for those that broke" : "";
  const hint = `Click a figure for its questions${change}, or a heading for all models side by side.`;
  state.textContent = hint;
  for (const button of buttons) {
    const { kind, row, column } = button.dataset;
    fill(button, { title: OPENS[kind], onclick: async () => {
      for (const other of buttons) other.ariaPressed = other === button;
      state.textContent = "Opening…";
      const { problem } = await link.send({ action: "open", kind, row: Number(row), column: Number(column) });
      [state.textContent, state.className] = [problem ?? hint, problem ? "vk-hint vk-problem" : "vk-hint"];
    } }, []);
  }
  return h("div.table", {}, table, state);
}

function mountCurves() {}
