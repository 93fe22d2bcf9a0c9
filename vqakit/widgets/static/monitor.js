// The monitor: controls, progress and the growing plot.

function clock(seconds) {
  const whole = Math.ceil(seconds);
  if (whole < 60) return `${whole} s`;
  return whole < 3600 ? `${Math.floor(whole / 60)} min ${whole % 60} s` : `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

function mountMonitor(model, send, signal) {
  const field = (label, placeholder) => h("input.number", { type: "number", min: 1, placeholder, "aria-label": label, oninput: () => draw(model.get("progress")) });
  const [batchSize, batches] = [field("Batch size"), field("Batches", "all")];
  const limit = () => (batches.value === "" ? null : Number(batches.value));
  const start = h("button.primary", { onclick: () => send({ action: "start", batch_size: Number(batchSize.value), batches: limit() }) });
  const stop = h("button", { onclick: () => send({ action: "stop" }) }, "Stop");
  const [title, state, figures, bar, message] = [h("span.title"), h("span.state"), h("div.figures"), h("progress"), h("p")];
  let picked = null;
  let shownState = null;
  const chart = batchChart(signal, (first, last) => {
    chart.update(model.get("progress").batches, (picked = first));
    send({ action: "open", first, last });
  });

  function draw(progress) {
    const busy = ["running", "stopping"].includes(progress.state);
    if (shownState === null || busy) [batchSize.value, batches.value] = [progress.batch_size, progress.batch_limit ?? ""];
    shownState = progress.state;
    batchSize.disabled = batches.disabled = busy;
    const reachedLimit = progress.state === "finished" && limit() === progress.batch_limit;
    start.textContent = progress.done ? "Resume" : "Start";
    start.disabled = busy || reachedLimit || progress.done === progress.total;
    stop.disabled = progress.state !== "running";
    title.textContent = progress.title;
    state.textContent = state.dataset.state = progress.state;
    [bar.max, bar.value] = [Math.max(progress.planned, 1), progress.done];
    const facts = {
      questions: `${count(progress.done)} of ${count(progress.planned)}`,
      [`accuracy, ${progress.protocol}`]: progress.accuracy,
      cost: progress.cost,
      "questions a second": progress.rate > 0 && (progress.rate < 10 ? progress.rate.toFixed(2) : count(Math.round(progress.rate))),
      "time left": progress.seconds_left !== null && clock(progress.seconds_left),
    };
    show(figures, Object.entries(facts).map(([name, value]) => h("div", {}, h("b", {}, value || "–"), h("span.faint", {}, name))));
    message.className = progress.problem ? "vk-message vk-problem" : "vk-message vk-faint";
    const more = reachedLimit && progress.done < progress.total ? " Raise the number of batches to go on." : "";
    message.textContent = progress.problem || (progress.batches ? `Click a batch to see its questions.${more}` : "");
    chart.update(progress.batches, picked);
  }
  follow(model, "progress", signal, draw);

  return h("div.monitor", {},
    h("header", {}, title, state, h("div.row", {}, h("label.field", {}, "batch size", batchSize), h("label.field", {}, "batches", batches), start, stop)),
    bar, figures, chart.node, message);
}
