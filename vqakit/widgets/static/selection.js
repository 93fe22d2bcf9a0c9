// The selection belongs to the page, so a click or an arrow key takes effect at once, however busy the kernel is.

/** Only the kernel knows which question is on show after these. */
const KERNEL_MOVES = ["step", "advance", "extend", "pick", "select_all", "turn", "jump", "point", "back", "undo", "sample", "leave", "set", "batches", "clear", "sort", "layout"];
const PAGE_MOVES = ["select", "visit", "run"];

/** What a card alone can say about its question, until the kernel sends the rest. */
function earlyDetail(card, pictures) {
  return {
    ...card,
    early: true,
    pictures: pictures.filter(({ url }) => url).slice(0, 1),
    no_image: "",
    votes: card.reference === null ? [] : [[card.reference, 1]],
    reasons: [],
    parts: [],
    others: [],
    facts: [],
  };
}

/**
 * Every move is sent with an `echo`, which the kernel's next page repeats. Until the last move has come back, the
 * page shows its own selection and run; from then on the kernel's, which has followed them.
 */
function pageSelection(model, link, onChange) {
  const page = () => model.get("page");
  let ahead = {}; // `echo`, and perhaps `selection`, `card`, `run` and `moving`

  function pending() {
    if (ahead.echo === page().echo) ahead = {};
    return ahead;
  }

  /** Give the message that the link is to send. */
  function stamp(message) {
    const moving = KERNEL_MOVES.includes(message.action);
    if (!moving && !PAGE_MOVES.includes(message.action)) return message;
    ahead = { ...pending(), moving, echo: Math.random().toString(36).slice(2) };
    return { ...message, echo: ahead.echo };
  }

  function answered({ echo }, { lost }) {
    if (!echo || echo !== ahead.echo) return;
    ahead = lost ? { ...ahead, moving: false } : {};
    onChange();
  }

  /** `marked` has the ids of the cards to highlight. A card stands for all rotations of its question. */
  function current() {
    const { ids, anchor } = model.get("selected");
    return pending().selection ?? { ids, anchor, marked: page().selected, cursor: page().cursor };
  }

  const run = () => pending().run ?? model.get("setup").run;
  const indexOf = (id) => page().cards.findIndex((card) => card.id === id);

  /** The question on show, or an empty object. */
  function question() {
    const detail = model.get("detail");
    if (!pending().echo) return detail;
    const { ids } = current();
    const id = ids.at(-1);
    const own = { run: run(), selected: ids.length };
    if (detail.id === id && detail.run === own.run) return { ...detail, ...own };
    const card = [...page().cards, ahead.card, detail].find((each) => id !== undefined && each?.id === id);
    if (!card) return {};
    return { ...earlyDetail(card, model.get("pictures")[id] ?? [card.picture ?? {}]), ...own };
  }

  function take(message, own) {
    link.send(message);
    Object.assign(ahead, own);
    onChange();
  }

  function select(ids, cursor, anchor) {
    const card = page().cards[indexOf(ids.at(-1))];
    take({ action: "select", ids, cursor, anchor }, { selection: { ids, cursor, anchor, marked: ids }, card });
  }

  function click(id, { toggle, extend } = {}) {
    const { ids, anchor } = current();
    if (toggle) return select(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id], id, id);
    if (!extend || !anchor) return select([id], id, id);
    const [first, last] = [indexOf(anchor), indexOf(id)];
    if (first < 0) return link.send({ action: "extend", id });
    const range = page().cards.slice(Math.min(first, last), Math.max(first, last) + 1).map((card) => card.id);
    select(first > last ? range.reverse() : range, id, anchor);
  }

  /** Move the cursor, and unless `keep` the selection with it. From another page, start at the first card. */
  function step(by, { extend = false, keep = false } = {}) {
    const { cards, start, size } = page();
    const { ids, cursor, anchor } = current();
    const from = indexOf(cursor);
    const card = cards[from < 0 ? 0 : clamp(start + from + by, 0, size - 1) - start];
    if (pending().moving || !card) link.send({ action: "step", by, extend, keep });
    else if (keep) select(ids, card.id, anchor);
    else click(card.id, { extend });
  }

  /** Select the card under the cursor, or no longer. */
  function pick() {
    const { cursor } = current();
    if (pending().moving) link.send({ action: "pick" });
    else if (indexOf(cursor) < 0) step(0);
    else click(cursor, { toggle: true });
  }

  /** Where the question on show is among the cards, or -1. */
  function place() {
    const { marked, cursor } = current();
    return indexOf(marked.includes(cursor) ? cursor : marked.at(-1));
  }

  /** After a verdict, go to the next card that is `wanted`. */
  function advance(wanted) {
    const next = place() >= 0 && page().cards.slice(place() + 1).find(wanted);
    if (next) click(next.id);
    else link.send({ action: "advance", id: current().ids.at(-1) });
  }

  function visit(card) {
    const { cursor, anchor } = current();
    const selection = { ids: [card.id], marked: [card.id], cursor: indexOf(card.id) < 0 ? cursor : card.id, anchor };
    take({ action: "visit", id: card.id }, { selection, card });
  }

  const chooseRun = (number) => take({ action: "run", run: model.get("setup").run_keys[number] }, { run: number });

  return { stamp, answered, current, run, question, place, click, step, pick, advance, visit, chooseRun, moving: () => Boolean(pending().moving) };
}
