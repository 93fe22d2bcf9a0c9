// Stepping through the frames of a clip, and turning the pages of a document.

const FRAME_PAUSE = 250;
const CLIP_PAUSE = 80;

const timeText = (seconds) => (seconds < 60 ? `${seconds.toFixed(1)} s` : `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(1).padStart(4, "0")}`);

/** The frames that the model saw: one large, and all in a strip with their times. */
function clipPlayer(link, signal) {
  const large = h("img", { alt: "The frame", draggable: "false" });
  const message = h("p.empty");
  const strip = h("div.frames");
  const spans = h("div");
  const place = h("span.faint", { role: "status" });
  const playButton = h("button", { title: "Space, in the focus view", onclick: play }, "Play");
  const stepButton = (by, name, sign) => h("button", { "aria-label": name, title: `${name} (${by < 0 ? "[" : "]"})`, onclick: () => step(by) }, sign);
  const keepHere = (event) => event.stopPropagation();
  const node = h("div.clip", { onpointerdown: keepHere, ondblclick: keepHere }, h("div.screen-of-clip", {}, large, message),
    h("div.row", {}, h("div.segments.small", {}, stepButton(-1, "Previous frame", "‹"), playButton, stepButton(1, "Next frame", "›")), place), strip, spans);
  let clip = { frames: [], times: [] };
  let [index, timer, detail] = [0, null, {}];

  function turnTo(number) {
    if (!clip.frames.length) return;
    index = (number + clip.frames.length) % clip.frames.length;
    large.src = clip.frames[index];
    place.textContent = `frame ${index + 1} of ${clip.frames.length}, at ${timeText(clip.times[index])}`;
    [...strip.children].forEach((button, i) => (button.ariaPressed = i === index));
    const button = strip.children[index];
    strip.scrollLeft = button.offsetLeft - (strip.clientWidth - button.offsetWidth) / 2;
    drawSpans();
  }

  function stop() {
    clearInterval(timer);
    timer = null;
    playButton.textContent = "Play";
  }

  function step(by) {
    stop();
    turnTo(index + by);
  }

  function play() {
    if (timer) return stop();
    timer = setInterval(() => turnTo(index + 1), FRAME_PAUSE);
    playButton.textContent = "Pause";
  }

  function take(next, words) {
    clip = next;
    message.textContent = words;
    large.hidden = !(message.hidden = !words);
    place.textContent = "";
    show(strip, clip.frames.map((src, i) => h("button", { "aria-label": `Frame ${i + 1}`, onclick: () => step(i - index) }, h("img", { src, alt: "" }), timeText(clip.times[i]))));
    turnTo(0);
    drawSpans();
  }

  const drawSpans = () => show(spans, spanBars(detail, Math.max(0, ...clip.times), clip.times[index]));
  let wanted = null;
  const load = whenChanged(async ([id, run, hasClip]) => {
    const mine = (wanted = {});
    stop();
    take({ frames: [], times: [] }, "Reading the frames…");
    // Somebody who holds an arrow key down wants none of the clips on the way.
    await new Promise((resolve) => setTimeout(resolve, CLIP_PAUSE));
    if (!hasClip || wanted !== mine) return;
    const reply = await link.fetch({ action: "clip", id, run });
    if (wanted === mine) take(reply.frames ? reply : clip, reply.frames ? "" : (reply.problem ?? "There was no reply."));
  });
  signal.addEventListener("abort", stop);

  function update(next) {
    detail = next;
    node.hidden = !detail.has_clip;
    load([detail.id, detail.run, detail.has_clip]);
    drawSpans();
  }
  return { node, update, step, play, shown: () => !node.hidden };
}

/** For a document, or more images than buttons would fit. Pages that hold the evidence have a button each. */
function pageTurner(pictures, index, onTurn) {
  const name = ({ label }, i) => label ?? `image ${i + 1}`;
  const turn = (by, label, sign) => h("button", { "aria-label": label, onclick: () => onTurn((index + by + pictures.length) % pictures.length) }, sign);
  const picker = h("select", { "aria-label": "Page", onchange: () => onTurn(picker.selectedIndex) }, pictures.map((picture, i) => option(i, name(picture, i) + (picture.evidence ? " ★" : ""))));
  picker.selectedIndex = index;
  const evidence = pictures.map((picture, i) => picture.evidence && h("button.evidence", { "aria-pressed": `${i === index}`, title: "A page with the evidence", onclick: () => onTurn(i) }, `★ ${picture.page}`));
  return h("div.row.turner", {}, turn(-1, "Previous image", "‹"), picker, turn(1, "Next image", "›"), evidence.some(Boolean) && [h("span.faint", {}, "evidence"), evidence]);
}

const needsTurner = (pictures) => pictures.some(({ page, later }) => page || later);
