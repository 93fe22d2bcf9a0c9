// The note field. Until the kernel has confirmed a note, a draft of it stays in this browser's storage.

const NOTE_PAUSE = 500;

/** Storage can be switched off or full, and then drafts last only as long as the page. */
function draftStore(key) {
  const prefix = `vqakit note ${key} `;
  const attempt = (action) => {
    try {
      return action(localStorage);
    } catch {
      return null;
    }
  };
  return {
    all: () => attempt((store) => Object.keys(store).filter((name) => name.startsWith(prefix)).map((name) => JSON.parse(store[name]))) ?? [],
    put: (draft) => attempt((store) => store.setItem(prefix + draft.id, JSON.stringify(draft))),
    drop: (draft) => attempt((store) => store.removeItem(prefix + draft.id)),
  };
}

function noteField(link, signal) {
  // A draft is {id, key, text, replaces}. `replaces` has the texts that it may overwrite: the one read, and any sent.
  const [drafts, sending, recovered] = [new Map(), new Set(), new Set()];
  const status = h("span.saved", { role: "status" });
  let [detail, setup, read, timer, problem] = [{}, {}, "", null, ""];
  const nameOf = ({ key, id }) => `${key} ${id}`;
  const shownDraft = () => drafts.get(nameOf({ key: setup.review_key, id: detail.id }));

  function tell() {
    const unsaved = problem || ["lost", "away"].includes(link.state);
    const state = shownDraft() ? (unsaved ? "not saved" : "saving…") : !field.value.trim() ? "" : setup.stored ? "saved" : "in memory";
    status.textContent = status.dataset.state = state;
    status.title = { "not saved": problem || "It is kept in this browser until the run is next opened here.", "in memory": "To keep it, store the run with run.save(folder)." }[state] ?? "";
  }

  async function save(draft) {
    if (sending.has(draft)) return;
    const [sent, store] = [draft.text, draftStore(draft.key)];
    const message = { action: "note", key: draft.key, id: draft.id, note: sent, replaces: draft.replaces };
    draft.replaces = [...draft.replaces, sent];
    store.put(draft);
    sending.add(draft);
    const reply = await link.send(message);
    sending.delete(draft);
    problem = "note" in reply ? "" : (reply.problem ?? "The kernel did not answer.");
    // A draft from an earlier page may be for a question that this view lacks. It stays in storage for one that has it.
    if (reply.problem && draft !== shownDraft()) drafts.delete(nameOf(draft));
    if (problem) return tell();
    const isShown = draft === shownDraft();
    // Somebody else's note has been kept before this one.
    const theirs = reply.note.trim() === sent.trim() ? "" : reply.note.slice(0, sent.trim() ? reply.note.lastIndexOf(sent.trim()) : undefined);
    const done = draft.text === sent;
    [draft.text, draft.replaces] = [theirs + draft.text, [reply.note]];
    if (isShown) read = reply.note;
    if (isShown && field.value !== draft.text) field.value = draft.text;
    if (!done) return save(draft);
    drafts.delete(nameOf(draft));
    store.drop(draft);
    tell();
  }

  function flush() {
    clearTimeout(timer);
    for (const draft of drafts.values()) save(draft);
  }

  const field = h("textarea.note", { rows: 2, placeholder: "Note (N)", "aria-label": "Note", onblur: flush, oninput: () => {
    const draft = shownDraft() ?? { key: setup.review_key, id: detail.id, replaces: [read] };
    draft.text = field.value;
    drafts.set(nameOf(draft), draft);
    draftStore(draft.key).put(draft);
    clearTimeout(timer);
    timer = setTimeout(flush, NOTE_PAUSE);
    tell();
  } });
  link.watch((state) => (state === "ready" && problem ? flush() : tell()));
  window.addEventListener("beforeunload", flush, { signal });

  function update(next, nextSetup) {
    const moved = next.id !== detail.id || nextSetup.review_key !== setup.review_key;
    [detail, setup] = [next, nextSetup];
    if (!recovered.has(setup.review_key)) {
      recovered.add(setup.review_key);
      for (const draft of draftStore(setup.review_key).all()) drafts.set(nameOf(draft), draft);
    }
    if (moved) flush();
    const draft = shownDraft();
    if (!draft) read = detail.note ?? "";
    // Setting the value clears the field's undo history, so an equal text is left alone.
    if (moved || (!draft && field.value.trim() !== read.trim())) field.value = draft?.text ?? read;
    tell();
  }

  return { node: h("div.noting", {}, field, status), field, update };
}
