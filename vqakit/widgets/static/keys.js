// The browser's keys. No letter writes anything or opens a field, and digits do so only in review mode.

const KEY_HELP = [
  ["Move", [["← → ↑ ↓", "the next question"], ["Shift + arrows", "select several"], ["Ctrl + arrows, Space", "pass over cards, and pick some"], ["Ctrl + A", "select all that pass the filters"],
    ["Page Up, Page Down, Home, End", "turn pages"], ["/", "search"], ["Backspace", "back from a related question"], ["Escape", "leave a field, review mode, the focus view, the browser"]]],
  ["Look", [["Enter", "the focus view, and back"], ["F", "full screen"], ["+ − 0", "zoom in, out, and fit"], ["Shift + arrows", "pan, in the focus view"], ["[ ]", "the other images, pages or frames"], ["Space", "play a clip, in the focus view"], ["A", "the overlay on and off"]]],
  ["In review mode", [["F2", "review mode on and off"], ["1 2 3 4", "right, partly right, wrong, bad question"], ["5 6 7", "better references, tag, note"], ["Delete", "withdraw the verdict"], ["Ctrl + Z", "undo"],
    ["Any letter", "ends review mode, so that words never count as verdicts"]]],
];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAGE_KEYS = { PageUp: -1, PageDown: 1, Home: -1e9, End: 1e9 };
const ZOOM_KEYS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 };
const IMAGE_KEYS = { "[": -1, "]": 1 };
const FIELDS = "input, textarea, select";
const PAN_STEP = 80;

const keyHelp = () => h("div.help", { hidden: true }, KEY_HELP.map(([title, rows]) =>
  section(title, h("div.facts", {}, rows.map(([keys, meaning]) => [h("b", {}, keys), h("span", {}, meaning)])))));

/**
 * What the keys do: "browse"; "review", which only the user turns on; or "paused", after text was typed outside a
 * field, when the rest of that text is ignored.
 */
function keyMode(onChange) {
  const notice = h("div.paused", { role: "alert", hidden: true });
  let mode = "browse";
  function set(next) {
    mode = next;
    notice.hidden = mode !== "paused";
    onChange(mode);
  }
  return {
    notice,
    set,
    is: (name) => mode === name,
    end: (name) => mode === name && set("browse"),
    pause(why) {
      const ended = mode === "review" ? " Review mode is off." : "";
      notice.textContent = `${why}${ended} What you type is ignored until you press Escape or an arrow key, or click.`;
      set("paused");
    },
  };
}

/** What a key does, or nothing. `ui` is the browser's own handle on its parts. */
function keyAction(event, ui) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const altGraph = event.getModifierState("AltGraph");
  const control = (event.ctrlKey || event.metaKey) && !altGraph;
  const isText = (key.length === 1 && !control) || ["Dead", "Process"].includes(key);
  if (event.altKey && !altGraph) return null;
  if (event.target.matches(FIELDS)) return key === "Escape" && !event.isComposing && ui.leaveField;
  if (key === "F2") return ui.toggleReview;
  if (ui.mode.is("paused")) {
    if (isText || ["Enter", "Backspace", "Delete"].includes(key)) return () => {};
    if (key === "Escape") return () => ui.mode.end("paused");
    if (key in ARROWS || key in PAGE_KEYS) ui.mode.end("paused");
  }
  if (ui.mode.is("review")) {
    const action = reviewAction(key, control, ui);
    if (action) return () => event.repeat || action();
    const looks = key in IMAGE_KEYS || (ui.focused() && key in ZOOM_KEYS);
    if (isText && !looks && key !== "?") return () => ui.mode.pause("You typed text outside a field.");
  }
  const action = browseAction(key, control, event, ui);
  if (action !== undefined || !isText) return action;
  return () => ui.mode.pause(/^[1-9]$/.test(key) && ui.canReview() ? "Keys judge only in review mode, which F2 turns on." : `${event.key} is no shortcut.`);
}

function reviewAction(key, control, { dock, mode, write }) {
  if (control) return key === "z" && dock.undo;
  if (key === "Escape") return () => mode.end("review");
  if (key === "Delete") return () => dock.judge(null);
  if (key in dock.fields) return () => write(dock.fields[key]);
  const verdict = dock.choices[Number(key) - 1];
  return verdict && (() => dock.judge(verdict));
}

/** False for a shortcut that has nothing to do just now, and undefined for any other key. */
function browseAction(key, control, { target, shiftKey }, ui) {
  const { selection, viewer, link } = ui;
  const focused = ui.focused();
  const atHome = target === ui.gallery || target === viewer.stage;
  if (key in ARROWS) {
    const [x, y] = ARROWS[key];
    if (!focused) return () => selection.step(x + y * ui.columns(), { extend: shiftKey, keep: control });
    return shiftKey ? () => viewer.pan(-x * PAN_STEP, -y * PAN_STEP) : () => selection.step(x + y);
  }
  if (control) return key === "a" && atHome && !focused && (() => link.send({ action: "select_all" }));
  if (key in PAGE_KEYS) {
    const by = PAGE_KEYS[key];
    if (!focused) return () => link.send({ action: "turn", by });
    return Math.abs(by) > 1 ? () => selection.step(by) : () => ui.scroll(by);
  }
  if (key in ZOOM_KEYS) return focused && (() => viewer.zoom(ZOOM_KEYS[key]));
  if (key in IMAGE_KEYS && ui.clip.shown()) return () => ui.clip.step(IMAGE_KEYS[key]);
  if (key in IMAGE_KEYS) return focused && (() => viewer.turn(IMAGE_KEYS[key]));
  return {
    Escape: ui.leave,
    Enter: atHome && (() => ui.focus(!focused)),
    " ": atHome && (focused ? () => ui.clip.shown() && ui.clip.play() : selection.pick),
    Backspace: () => link.send({ action: "back" }),
    f: ui.fullScreen,
    a: ui.nextLayer,
    "/": ui.search,
    "?": ui.help,
  }[key];
}
