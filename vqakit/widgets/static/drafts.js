// What a person has typed or decided, until the kernel confirms that it is stored.

const NOTE_PAUSE = 500;
const DRAFT_PREFIX = "vqakit draft ";

/** Storage can be switched off or full, and then drafts last only as long as the page. */
function inStorage(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}

/** What every action on a review names. */
const addressOf = ({ key, ids, reviewer, blind }) => ({ run: key, ids, reviewer, blind });

/**
 * A draft is `{kind, key, ids, reviewer, blind, text, ready}`: a "note", "tag", "correct" or "judge" for the run and
 * the questions on which it was begun. It is sent once it is `ready`. Typed ones outlive the page, and come back with
 * the same run and reviewer.
 */
function draftBook(link, signal, onChange) {
  const [drafts, sending, recovered] = [new Set(), new Set(), new Set()];
  const messages = {
    note: ({ text, replaces }) => ({ note: text, replaces }),
    tag: ({ text }) => ({ tag: text.trim() }),
    correct: ({ text }) => ({ answers: text.split("|").map((part) => part.trim()).filter(Boolean) }),
    judge: ({ text }) => ({ verdict: text }),
  };

  const find = (kind, key, id) => [...drafts].filter((draft) => draft.kind === kind && draft.key === key && draft.ids.at(-1) === id);

  function keep(draft) {
    draft.name ??= `${DRAFT_PREFIX}${draft.key} ${Date.now()} ${Math.random()}`;
    drafts.add(draft);
    // A verdict is on replies, and the folder may hold others by the time that it would come back.
    if (draft.kind !== "judge") inStorage((store) => store.setItem(draft.name, JSON.stringify(draft)));
    onChange();
  }

  function drop(draft) {
    drafts.delete(draft);
    inStorage((store) => store.removeItem(draft.name));
    onChange();
  }

  async function save(draft) {
    if (sending.has(draft) || !draft.ready) return;
    const sent = draft.text;
    const message = { action: draft.kind, ...addressOf(draft), ...messages[draft.kind](draft) };
    // A verdict that was refused or lost gives way to the next on its question.
    if (draft.kind === "judge") find("judge", draft.key, draft.ids.at(-1)).filter((other) => other !== draft && other.problem).forEach(drop);
    // A note may overwrite the text that was read, and any that was sent since without a reply.
    if (draft.kind === "note") draft.replaces = [...draft.replaces, sent];
    keep(draft);
    sending.add(draft);
    const reply = await link.send(message);
    sending.delete(draft);
    draft.problem = reply.lost ? "The kernel did not answer." : reply.problem;
    // What the kernel refused counts as not saved, and text waits in its field to be mended.
    if (reply.problem && draft.kind !== "note") draft.ready = false;
    if (draft.problem) return keep(draft);
    if (draft.kind === "note") draft.replaces = [sent];
    if (draft.text !== sent) return save(draft);
    draft.stored = reply.note;
    drop(draft);
  }

  const flush = () => drafts.forEach(save);
  link.watch((state) => (state === "ready" && [...drafts].some(({ problem }) => problem) ? flush() : onChange()));
  window.addEventListener("beforeunload", flush, { signal });

  return {
    keep, drop, save, find,
    has: (draft) => drafts.has(draft),
    verdictOn: (key, id) => [...drafts].findLast((draft) => draft.kind === "judge" && draft.ready && draft.key === key && draft.ids.includes(id)),
    /** Those that the user must be told of: not merely on their way to a kernel that answers. */
    overdue: () => [...drafts].filter((draft) => draft.problem || (link.state !== "ready" && (draft.ready || link.state !== "waiting"))),
    recover(key, reviewer) {
      if (recovered.has(key)) return;
      recovered.add(key);
      const names = inStorage((store) => Object.keys(store).filter((name) => name.startsWith(`${DRAFT_PREFIX}${key} `)).sort()) ?? [];
      for (const name of names) {
        const draft = { reviewer, ...inStorage((store) => JSON.parse(store[name])) };
        if (draft.reviewer === reviewer) drafts.add(draft);
      }
      flush();
    },
  };
}

/**
 * A field whose text belongs to the question on which it was begun. It stays with that one until it loses the focus,
 * whatever a late reply of the kernel puts on show meanwhile. `shown()` gives `{key, ids, reviewer, blind, text}`.
 */
function draftField(kind, field, book, shown, home) {
  const isNote = kind === "note";
  let [held, read, timer] = [null, "", null];
  const waiting = ({ key, ids }) => book.find(kind, key, ids.at(-1)).findLast((draft) => kind !== "tag" || !draft.ready);

  function finish(cancelled) {
    clearTimeout(timer);
    const draft = held ?? (cancelled && waiting(shown()));
    held = null;
    if (draft && book.has(draft)) {
      if (cancelled || (kind === "tag" && !draft.text.trim())) book.drop(draft);
      else book.save(Object.assign(draft, { ready: true }));
    }
    update();
  }

  function oninput() {
    held ??= waiting(shown()) ?? { ...shown(), kind };
    if (!book.has(held)) held.replaces = [read];
    Object.assign(held, { text: field.value, ready: isNote, problem: null, stored: undefined });
    book.keep(held);
    clearTimeout(timer);
    if (isNote) timer = setTimeout(book.save, NOTE_PAUSE, held);
  }

  function onkeydown(event) {
    if (isNote || event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") held ??= waiting(shown());
    finish(event.key === "Escape");
    home();
  }

  function update() {
    const { text, ...where } = shown();
    const draft = held ?? waiting(where);
    const pending = draft && book.has(draft);
    if (!pending) read = held?.stored ?? text;
    const wanted = pending ? draft.text : read;
    // Setting the value clears the field's undo history, so an equal text is left alone.
    if (held ? field.value.trim() !== wanted.trim() : field.value !== wanted) field.value = wanted;
    field.dataset.unsaved = Boolean(pending && !draft.ready);
  }

  // Another window taking the focus is no reason to store half a word.
  fill(field, { oninput, onkeydown, onblur: () => hasFocus(field) || finish(false) }, []);
  return {
    field, update,
    draft: () => [held ?? waiting(shown())].find(book.has),
    /** The id of the question that is being written about, if another is on show. */
    elsewhere: () => held && (held.ids.at(-1) !== shown().ids.at(-1) || held.key !== shown().key) && held.ids.at(-1),
  };
}
