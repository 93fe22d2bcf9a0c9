// The side pane's plots, in which a click filters the gallery.

function plotsPane(link, signal) {
  const column = h("select", { "aria-label": "Group by", onchange: () => link.send({ action: "bars", column: column.value }) });
  const [groups, chartTitle, groupsTitle] = [h("div"), h("h4"), h("span")];
  const chart = batchChart(signal, (first, last) => link.send({ action: "batches", first, last }));
  const [charted, grouped] = [h("section", {}, chartTitle, chart.node), h("section", {}, h("h4.row", {}, groupsTitle, column), groups)];
  const nothing = h("p.empty", {}, "There are no batches or categories to plot.");

  const drawColumns = whenChanged((names) => show(column, h("option", { value: "", hidden: true }, "choose"), names.map((name) => option(name, spaced(name)))));
  const drawChart = whenChanged(([table, picked]) => chart.update(table, picked));
  const drawBars = whenChanged(([table, chosen]) => show(groups, table && bars(table.labels.map((label, i) => {
    const [accuracy, size, active] = [table.accuracy[i], table.sizes[i], chosen === label];
    const note = [accuracy !== null && h("b", {}, percent(accuracy, 1)), h("span.size", {}, count(size))];
    return { label, active, note, share: accuracy ?? size / table.sizes[0], onclick: () => link.send({ action: "set", key: `column ${table.column}`, value: active ? null : label }) };
  }))));

  function update({ bars: table, filters }, setup) {
    const whose = setup.labels.length > 1 ? ` of ${setup.labels[setup.run]}` : "";
    [charted.hidden, grouped.hidden] = [!setup.batches, !setup.columns.length];
    nothing.hidden = !(charted.hidden && grouped.hidden);
    chartTitle.textContent = `Click a batch${whose} to see its questions`;
    groupsTitle.textContent = setup.scored ? `Accuracy${whose} by` : "Questions by";
    drawColumns(setup.columns.map(([name]) => name));
    sync(column, table?.column);
    drawChart([setup.batches, filters["column batch"]?.value && Number(filters["column batch"].value)]);
    drawBars([table, table && filters[`column ${table.column}`]?.value]);
  }
  return { node: h("div.plots", {}, charted, grouped, nothing), update };
}
