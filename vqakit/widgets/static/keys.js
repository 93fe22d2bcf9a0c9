// The browser's keys.

const KEY_HELP = [
  ["Move", [["← → ↑ ↓", "the next question"], ["Shift + arrows", "select several"], ["Ctrl + arrows, Space", "pass over cards, and pick some"], ["Ctrl + A", "select all that pass the filters"],
    ["Page Up, Page Down, Home, End", "turn pages"], ["/", "search"], ["Backspace", "back from a related question"], ["Escape", "leave a field, the focus view, the browser"]]],
  ["Look", [["Enter", "the focus view, and back"], ["F", "full screen"], ["+ − 0", "zoom in, out, and fit"], ["Shift + arrows", "pan, in the focus view"], ["[ ]", "the question's other images"], ["A", "the overlay on and off"]]],
  ["Review", [["1 2 3 4", "right, partly right, wrong, bad question"], ["Delete", "withdraw the verdict"], ["U, Ctrl + Z", "undo"], ["C, T, N", "better references, tag, note"], ["S", "review a sample"]]],
];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAGE_KEYS = { PageUp: -1, PageDown: 1, Home: -1e9, End: 1e9 };
const FIELDS = "input, textarea, select";
const PAN_STEP = 80;

const keyHelp = () => h("div.help", { hidden: true }, KEY_HELP.map(([title, rows]) =>
  section(title, h("div.facts", {}, rows.map(([keys, meaning]) => [h("b", {}, keys), h("span", {}, meaning)])))));

/** What a key does, or nothing. `ui` is the browser's own handle on its parts. */
function keyAction(event, ui) {
  const { send } = ui.link;
  const [key, control, target] = [event.key.length === 1 ? event.key.toLowerCase() : event.key, event.ctrlKey || event.metaKey, event.target];
  if (event.altKey && !event.getModifierState("AltGraph")) return null;
  if (target.matches(FIELDS)) return key === "Escape" && !event.isComposing && ui.home;
  // Words that were meant for a field must not run as shortcuts, so after one stray letter all are ignored.
  const isText = (event.key.length === 1 && (!control || event.getModifierState("AltGraph"))) || ["Dead", "Process"].includes(key);
  if (ui.paused()) {
    if (isText || ["Enter", "Backspace", "Delete"].includes(key) || (control && key === "z")) return () => {};
    if (key === "Escape") return ui.resume;
    if (key in ARROWS || key in PAGE_KEYS) ui.resume();
  }
  const atHome = target === ui.gallery || target === ui.viewer.stage;
  if (key in ARROWS) {
    const [x, y] = ARROWS[key];
    if (y && target.matches(".vk-reply")) return null;
    if (ui.focused()) return event.shiftKey ? () => ui.viewer.pan(-x * PAN_STEP, -y * PAN_STEP) : () => send({ action: "step", by: x + y });
    return () => send({ action: "step", by: x + y * ui.columns(), extend: event.shiftKey, keep: control });
  }
  const review = ui.reviewing() && ui.dock;
  if (control && !event.getModifierState("AltGraph")) return { a: atHome && !ui.focused() && (() => send({ action: "select_all" })), z: review?.undo }[key];
  // By position as well, since some layouts have their digits on Shift.
  const digit = /^\d$/.test(key) ? key : event.shiftKey || "+-=[]".includes(key) ? null : /^Digit(\d)$/.exec(event.code)?.[1];
  if (review && VERDICTS[digit - 1]) return () => event.repeat || review.judge(VERDICTS[digit - 1][0]);
  const pages = PAGE_KEYS[key];
  if (pages) return ui.focused() ? () => (Math.abs(pages) > 1 ? send({ action: "step", by: pages }) : ui.scroll(pages)) : () => send({ action: "turn", by: pages });
  const zoom = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 }[digit ?? key];
  if (zoom !== undefined) return ui.focused() && (() => ui.viewer.zoom(zoom));
  if (review && key in review.fields) return () => ui.write(review.fields[key]);
  const action = {
    Escape: ui.leave,
    Enter: atHome && (() => ui.focus(!ui.focused())),
    " ": atHome && (() => ui.focused() || send({ action: "pick" })),
    Backspace: () => send({ action: "back" }),
    Delete: review && (() => review.judge(null)),
    u: review?.undo,
    s: review && ui.sample,
    f: ui.fullScreen,
    a: ui.nextLayer,
    "[": ui.focused() && (() => ui.viewer.turn(-1)),
    "]": ui.focused() && (() => ui.viewer.turn(1)),
    "/": ui.search,
    "?": ui.help,
  }[key];
  return action === undefined && review && isText ? () => ui.pause(`${event.key} is no shortcut.`) : action;
}
