// The line to the kernel: requests and their replies, and whether anybody is listening.

const PATIENCE = 400;
const REST = 700;
const SILENCE = 15_000;
const NEWS_PAUSE = 2000;

/**
 * `state` is "ready", "waiting" (the kernel is slow to reply), "mute" (the kernel is idle, and does not reply),
 * "away" (the connection may come back) or "lost".
 * A reply has `problem` if the kernel refused, and `lost` if it never answered.
 */
function connect(model, signal) {
  const view = Math.random().toString(36).slice(2);
  const pending = new Map();
  const watchers = [];
  const kernel = () => model.widget_manager?.kernel;
  let [serial, resting, own, ownKernel, gone] = [0, null, null, kernel()?.id, false];
  let lastSign = performance.now();

  function check() {
    // A kernel that restarts keeps its id, and then the manager marks the widget's own model.
    ownKernel ??= kernel()?.id;
    gone ||= own?.comm_live === false || (ownKernel !== undefined && (kernel()?.id !== ownKernel || ["dead", "restarting", "autorestarting"].includes(kernel().status)));
    if (gone) settle(Infinity);
    const slow = [...pending.values()].some(({ since, quiet }) => !quiet && performance.now() - since >= PATIENCE);
    const away = (kernel()?.connectionStatus ?? "connected") !== "connected";
    if (!pending.size || kernel()?.status !== "idle") lastSign = performance.now();
    const mute = performance.now() - lastSign > SILENCE;
    const state = gone ? "lost" : away ? "away" : mute ? "mute" : slow ? "waiting" : "ready";
    if (state === link.state) return;
    link.state = state;
    for (const watcher of watchers) watcher(state);
  }

  /** The kernel replies in order, so requests before this one will never be answered. */
  function settle(last, reply) {
    for (const [number, { resolve }] of pending) {
      if (number > last) break;
      pending.delete(number);
      resolve(number === last ? reply : { lost: true });
    }
  }

  function request(message, buffers, quiet) {
    check();
    if (gone) return Promise.resolve({ lost: true });
    const entry = { since: performance.now(), quiet };
    entry.reply = new Promise((resolve) => (entry.resolve = resolve));
    pending.set(++serial, entry);
    model.send({ ...message, request: [view, serial] }, undefined, buffers);
    if (!quiet) setTimeout(check, PATIENCE + 10);
    return entry.reply;
  }

  const link = {
    state: "ready",
    watch: (watcher) => watchers.push(watcher),
    /** For what the user did. */
    async send(message, buffers = []) {
      clearTimeout(resting);
      const reply = await request(message, buffers, false);
      link.rest();
      return reply;
    },
    /** For what the page wants of its own accord; nobody is told to wait for it. */
    fetch: (message) => request(message, [], true),
    /** After a pause, let the kernel do what is too slow for every action, such as drawing the still picture. */
    rest() {
      clearTimeout(resting);
      resting = setTimeout(async () => signal.aborted || renewStill(model, (await link.fetch({ action: "rest" })).still, link.fetch), REST);
    },
    /** Whether all that the user did has been answered, without a wait that they would notice. */
    async caughtUp() {
      const replies = [...pending.values()].filter(({ quiet }) => !quiet).map(({ reply }) => reply);
      return Promise.race([Promise.all(replies).then(() => true), new Promise((resolve) => setTimeout(resolve, PATIENCE, false))]);
    },
    /** The same line for one browser, which sets `onSend` and `onReply`. A table may have opened another by the time that its messages arrive. */
    of(browser) {
      const own = Object.create(link);
      own.fetch = (message) => link.fetch({ ...message, browser });
      own.send = async (given, buffers) => {
        const message = own.onSend(given);
        const reply = await link.send({ ...message, browser }, buffers);
        own.onReply(message, reply);
        return reply;
      };
      return own;
    },
    /** A widget's messages queue behind a running cell, and those on the kernel's control channel do not. */
    overtake(msg_type, content) {
      if (!kernel()?.sendControlMessage || gone) return;
      const header = { msg_id: `${view}-${msg_type}-${Date.now()}`, msg_type, session: kernel().clientId, username: "", date: new Date().toISOString(), version: "5.3" };
      kernel().sendControlMessage({ channel: "control", header, parent_header: {}, metadata: {}, content, buffers: [] }, false);
    },
  };

  listen(model, "msg:custom", signal, ({ request: [asker, number], ...reply }, buffers) => {
    if (asker !== view) return;
    lastSign = performance.now();
    settle(number, { ...reply, buffers });
    check();
  });
  listen(model, "comm_live_update", signal, check);
  Promise.resolve(model.widget_manager?.get_model?.(model.get("names").widget)).then((found) => (own = found), () => {}).then(check);
  const timer = setInterval(check, 500);
  signal.addEventListener("abort", () => clearInterval(timer));
  return link;
}

/** Ask the kernel for news now and then, but only while somebody can see `node`, and one request at a time. */
function whileVisible(node, link, signal, ask) {
  let [visible, asking] = [false, false];
  const watcher = new IntersectionObserver((entries) => (visible = entries.at(-1).isIntersecting));
  watcher.observe(node);
  const timer = setInterval(async () => {
    if (asking || !visible || document.hidden || link.state !== "ready") return;
    asking = true;
    await ask();
    asking = false;
  }, NEWS_PAUSE);
  signal.addEventListener("abort", () => (clearInterval(timer), watcher.disconnect()));
}
