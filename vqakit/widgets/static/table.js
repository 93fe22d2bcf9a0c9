// The questions as a table, whose headings sort it.

/** Each column has its `title`, its `width` in the grid, and `sort`, the name that the kernel sorts it by. */
function tableColumns(setup) {
  const runs = setup.has_answers ? setup.labels : [];
  return [
    { title: "id", sort: "id", width: "minmax(44px, 0.6fr)" },
    { title: "question", sort: "question", width: "minmax(130px, 3.5fr)" },
    { title: "reference", sort: "reference", width: "minmax(70px, 1.4fr)" },
    ...runs.flatMap((label, run) => [
      { title: runs.length > 1 ? label : "answer", sort: `prediction of run ${run}`, width: "minmax(70px, 1.4fr)" },
      { title: "score", sort: `score of run ${run}`, width: "56px" },
    ]),
    ...setup.table.map((name) => ({ title: columnTitle(name, setup), sort: name, width: "minmax(64px, 1fr)" })),
    { title: "tags", width: "minmax(90px, 1.6fr)" },
  ];
}

/** A first click sorts upwards, a second downwards, and a third gives the file's order back. */
function tableHead(columns, [by, descending], onSort) {
  return columns.map(({ title, sort }) => {
    if (!sort) return h("span", {}, title);
    const active = by === sort;
    const next = !active ? [sort, false] : descending ? [null, false] : [sort, true];
    return h("button", { "aria-label": `Sort by ${title}`, "aria-pressed": `${active}`, title, onclick: () => onSort(...next) }, active && (descending ? "↓ " : "↑ "), title);
  });
}

function tableRow(card, run, setup, properties) {
  const cell = (text, selector = "span.text") => h(selector, { title: text }, text);
  const { corrected } = card.answers[run] ?? {};
  return h("div.card.table-row", { "data-id": card.id, ...properties },
    cell(card.id, "span.faint"), cell(card.question), cell(corrected?.join(" | ") ?? spelledOut(card, card.reference) ?? ""),
    givenAnswers(card).map((answer) => [cell(answer.spelled ?? spelledOut(card, answer.text) ?? ""), h("span.said", {}, scoreMark(answer.whole ?? answer), verdictMark(answer))]),
    setup.table.map((_, i) => cell(card.cells?.[i] ?? "", "span.faint")), remarks(card, run) || h("span"));
}
