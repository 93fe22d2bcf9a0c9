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

/**
 * A draft is `{kind, key, run, ids, text, ready}`: a "note", "tag", "correct" or "judge" for the questions and the run
 * on which it was begun. It is sent once it is `ready`. Typed ones outlive the page, and come back with the same run.
 */
function draftBook(link, signal, onChange) {
  const [drafts, sending, recovered] = [new Set(), new Set(), new Set()];
  const messages = {
    note: ({ ids, text, replaces }) => ({ id: ids[0], note: text, replaces }),
    tag: ({ ids, text }) => ({ ids, tag: text.trim() }),
    correct: ({ ids, text }) => ({ id: ids[0], answers: text.split("|").map((part) => part.trim()).filter(Boolean) }),
    judge: ({ ids, text }) => ({ ids, verdict: text }),
  };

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
    const [sent, message] = [draft.text, { action: draft.kind, run: draft.run, ...messages[draft.kind](draft) }];
    // A note may overwrite the text that was read, and any that was sent since without a reply.
    if (draft.kind === "note") draft.replaces = [...draft.replaces, sent];
    keep(draft);
    sending.add(draft);
    const reply = await link.send(message);
    sending.delete(draft);
    draft.problem = reply.lost ? "The kernel did not answer." : reply.problem;
    if (reply.problem && draft.kind === "judge") return drop(draft);
    // What the kernel refused waits in its field to be mended.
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
    keep, drop, save,
    has: (draft) => drafts.has(draft),
    find: (kind, key, id) => [...drafts].filter((draft) => draft.kind === kind && draft.key === key && draft.ids.at(-1) === id),
    /** Those that the user must be told of: not merely on their way to a kernel that answers. */
    overdue: () => [...drafts].filter((draft) => draft.problem || (link.state !== "ready" && (draft.ready || link.state !== "waiting"))),
    recover(key, run) {
      if (recovered.has(key)) return;
      recovered.add(key);
      const names = inStorage((store) => Object.keys(store).filter((name) => name.startsWith(`${DRAFT_PREFIX}${key} `)).sort()) ?? [];
      for (const name of names) drafts.add({ ...inStorage((store) => JSON.parse(store[name])), run });
      flush();
    },
  };
}

/**
 * A field whose text belongs to the question on which it was begun. It stays with that one until it loses the focus,
 * whatever a late reply of the kernel puts on show meanwhile. `shown()` gives `{key, run, ids, text}`.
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
