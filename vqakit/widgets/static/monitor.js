// The monitor: controls, progress and the growing plots.

const QUIET_SPELL = 700;

function clock(seconds) {
  const whole = Math.ceil(seconds);
  if (whole < 60) return `${whole} s`;
  return whole < 3600 ? `${Math.floor(whole / 60)} min ${whole % 60} s` : `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

function mountMonitor(model, link, signal) {
  let progress = model.get("above");
  let [picked, heard, asking] = [null, 0, false];
  const busy = () => ["running", "stopping"].includes(progress.state);
  const limit = () => (batches.value === "" ? null : Number(batches.value));
  const launch = (choice) => link.send({ action: "start", batch_size: Number(batchSize.value), batches: limit(), ...choice }).then(take);
  const begin = () => start.disabled || launch(progress.mended ? { action: "mended" } : {});
  const earlier = h("span");
  const offer = h("div.row.choices", {}, earlier, h("button", { onclick: () => launch({ action: "earlier" }) }, "Go on from those"));
  const insist = h("button.primary", { onclick: () => launch({ resume: true }) }, "Resume anyway");
  let confirming = false;
  function confirm(on) {
    confirming = on;
    draw();
    (on ? keep : again).focus();
  }
  const again = h("button", { onclick: () => confirm(true) }, "Start again");
  const choices = h("div.row.choices", {}, insist, again);
  const consequence = h("span.consequence");
  const keep = h("button.primary", { onclick: () => confirm(false) }, "Keep them");
  // The second click of a double click on Start again may land here.
  const erase = h("button.danger", { onclick: (event) => event.detail > 1 || launch({ overwrite: true }) }, "Erase them and start again");
  const confirmation = h("div.row.choices", { role: "alertdialog", "aria-label": "Start again?" }, consequence, keep, erase);
  const field = (label, placeholder) => h("input.number", { type: "number", min: 1, placeholder, "aria-label": label, oninput: () => draw(), onkeydown: onEnter(begin) });
  const [batchSize, batches] = [field("Batch size"), field("Batches", "all")];
  const start = h("button.primary", { onclick: begin });
  const stop = h("button", { onclick: () => {
    // `lap` keeps a stop that arrives late from ending a later start.
    if (progress.overtake) link.overtake(progress.overtake, { widget: model.get("names").widget, lap: progress.lap });
    link.fetch({ action: "stop", lap: progress.lap }).then(take);
    state.textContent = "stopping";
  } }, "Stop");
  const [title, state, figures, bar, message] = [h("span.title"), h("span.state"), h("div.figures"), h("progress"), h("p")];
  const [flags, setback] = [h("span.flags"), h("p.message.setback", { role: "status" })];
  const closing = intervalChart(signal);
  const chart = batchChart(signal, (first, last) => {
    chart.update(progress.batches, (picked = first));
    link.send({ action: "open", first, last });
  });
  const fill = () => ([batchSize.value, batches.value] = [progress.batch_size, progress.batch_limit ?? ""]);

  function draw() {
    const cut = ["lost", "away"].includes(link.state);
    if (busy()) fill();
    batchSize.disabled = batches.disabled = busy();
    start.textContent = progress.mended ? "Resume with the new function" : progress.done ? "Resume" : "Start";
    offer.hidden = !progress.earlier;
    earlier.textContent = `The job that failed in this notebook had ${counted(progress.earlier, "answer")}, from the model as it was then.`;
    start.disabled = busy() || progress.state === "finished" || (progress.at_limit && limit() === progress.batch_limit);
    stop.disabled = progress.state !== "running";
    title.textContent = title.title = progress.title;
    state.dataset.state = cut ? "disconnected" : progress.state;
    state.textContent = cut ? "disconnected" : progress.status;
    [bar.max, bar.value] = [Math.max(progress.planned, 1), progress.done];
    const running = !cut && progress.state === "running";
    const facts = {
      ...progress.figures,
      ...(progress.rate > 0 && { "questions a second": progress.rate < 10 ? progress.rate.toFixed(2) : count(Math.round(progress.rate)) }),
      ...(running && { "time left": progress.seconds_left !== null && clock(progress.seconds_left) }),
    };
    show(figures, Object.entries(facts).map(([name, value]) => h("div", {}, h("b", {}, value || "–"), h("span.faint", {}, name))));
    show(flags, caveatMarks(progress.caveats));
    confirming &&= progress.refused;
    choices.hidden = !progress.refused || confirming;
    insist.hidden = !progress.may_insist;
    confirmation.hidden = !confirming;
    const answers = progress.done ? `the ${counted(progress.done, "answer")}` : "the answers";
    consequence.textContent = `Starting again erases ${answers} ${progress.stored ? "stored in the folder" : "so far"}. That cannot be undone.`;
    setback.hidden = !progress.setback;
    setback.textContent = progress.setback;
    message.className = progress.problem ? "vk-message vk-problem" : "vk-message vk-faint";
    message.textContent = progress.problem || [progress.spending, progress.advice, progress.batches && "Click a batch to see its questions."].filter(Boolean).join(" ");
    closing.node.hidden = progress.precision === null;
    closing.update(progress.intervals, progress.precision);
    chart.update(progress.batches, picked);
  }

  function take({ progress: next }) {
    if (!next || next.version < progress.version) return;
    // A job may also have ended while the page was being loaded.
    if ((busy() || heard === 0) && !["running", "stopping"].includes(next.state)) link.rest();
    [progress, heard] = [next, performance.now()];
    draw();
  }

  // Colab delivers nothing that a thread sends, so the page asks when it has heard nothing. The browser below is
  // brought up to date in the same way, on the kernel's own thread.
  async function ask() {
    if (asking || !(progress.browser_behind || heard === 0 || (busy() && performance.now() - heard > QUIET_SPELL))) return;
    asking = true;
    take(await link.fetch({ action: "progress" }));
    asking = false;
  }
  fill();
  draw();
  listen(model, "change:above", signal, () => take({ progress: model.get("above") }));
  link.watch(draw);
  const timer = setInterval(ask, 300);
  signal.addEventListener("abort", () => clearInterval(timer));

  const node = h("div.monitor", {},
    h("header", {}, title, state, flags, h("div.row", {}, h("label.field", {}, "batch size", batchSize), h("label.field", {}, "batches", batches), start, stop)),
    bar, figures, setback, closing.node, chart.node, message, offer, choices, confirmation);
  // The model may be mended in another cell.
  whileVisible(node, link, signal, () => progress.state === "failed" && link.fetch({ action: "progress" }).then(take));
  return node;
}
