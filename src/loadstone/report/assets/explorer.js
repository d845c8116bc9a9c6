// The score plot and its three pickers.

pageData.then(({ explorer }) => {
  if (!explorer) return;
  const { axes, samples, colourings, layout, start } = explorer;
  const [box, x, y, colour] = ["score-plot", "pick-x", "pick-y", "pick-colour"].map((id) => document.getElementById(id));
  const find = ([source, name]) => colourings.findIndex((one) => one.source === source && one.name === name);
  const titled = (axis, text) => ({ ...structuredClone(axis), title: { text } });

  function paint() {
    const traces = colourings[colour.selectedIndex].traces.map(({ rows, ...trace }) => {
      const own = (values) => rows.map((row) => values[row]);
      return { ...structuredClone(trace), x: own(axes[x.value]), y: own(axes[y.value]), text: own(samples) };
    });
    return draw(box, traces, { ...layout, xaxis: titled(layout.xaxis, x.value), yaxis: titled(layout.yaxis, y.value) });
  }

  for (const picker of [x, y]) picker.append(...Object.keys(axes).map((name) => new Option(name)));
  colour.append(...colourings.map(({ source, name }) => new Option(source === "quality" ? `${name} (computed)` : name)));
  [x.value, y.value, colour.selectedIndex] = [start.x, start.y, find(start.colour)];
  for (const picker of [x, y, colour]) picker.addEventListener("change", paint);
  keepDrawn(box, paint);

  document.querySelector("#trait-map .plot")?.addEventListener("pick", ({ detail: cell }) => {
    if (x.value !== cell.y) y.value = cell.y;
    colour.selectedIndex = Math.max(find(cell.data.meta[cell.pointIndex[1]]), 0);
    paint();
  });
});
