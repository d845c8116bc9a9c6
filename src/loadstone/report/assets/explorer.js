// The score plot and its three pickers. It makes the figure that `score_plot` in samples.py makes.

pageData.then(({ explorer }) => {
  if (!explorer) return;
  const { axes, axisTitles, samples, colourings, layout, start } = explorer;
  const [box, x, y, colour] = ["score-plot", "pick-x", "pick-y", "pick-colour"].map((id) => document.getElementById(id));
  const find = ([source, name]) => colourings.findIndex((one) => one.source === source && one.name === name);
  const titled = (picker) => ({ title: { text: axisTitles[picker.value] } });

  function current() {
    const { source, name, traces, legend } = colourings[colour.selectedIndex];
    const data = traces.map(({ rows, ...trace }) => {
      const own = (values) => rows.map((row) => values[row]);
      return { ...trace, x: own(axes[x.value]), y: own(axes[y.value]), text: own(samples) };
    });
    const title = `${y.value} against ${x.value}${source && `, coloured by ${name}`}`;
    return { title, data, layout: { ...layout, legend, xaxis: titled(x), yaxis: titled(y) } };
  }

  for (const picker of [x, y]) picker.append(...Object.keys(axes).map((name) => new Option(name)));
  colour.append(...colourings.map(({ source, name }) => new Option(source === "quality" ? `${name} (computed)` : name)));
  [x.value, y.value, colour.selectedIndex] = [start.x, start.y, find(start.colour)];
  for (const picker of [x, y, colour]) picker.addEventListener("change", () => draw(box, current()));
  place(box, current);

  const map = document.querySelector("#trait-map .plot");
  map?.addEventListener("pick", async ({ detail: { row, column } }) => {
    const { y: factors, meta: traits } = map.data[0];
    if (x.value !== factors[row]) y.value = factors[row];
    colour.selectedIndex = Math.max(find(traits[column]), 0);
    await draw(box, current());
    box.scrollIntoView({ block: "nearest" });
  });
});
