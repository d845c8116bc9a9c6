// Figures are drawn as they come near the window, and all at once before printing.

// Plotly's own buttons lie on the data, and one of them uploads it. Ours are above the plot.
const PLOT_CONFIG = { displayModeBar: false, showTips: false };
const SAVED_WIDTH = 760; // pixels, at the least
const shownIn = new Map(); // each box's figure: a title, data and a layout

async function draw(box, figure) {
  const isNew = !shownIn.has(box);
  shownIn.set(box, figure);
  const { data, layout } = fitted(figure, box.clientWidth, Math.min(box.clientWidth, box.closest("figure").clientWidth));
  // A finger on a plot should scroll the page.
  layout.dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
  box.style.setProperty("--height", `${layout.height}px`);
  const drawing = Plotly.react(box, data, layout, PLOT_CONFIG);
  makeScalable(box, layout);
  await drawing;
  const reset = box.closest("figure").querySelector(".reset");
  reset.hidden = true;
  if (isNew) {
    box.on("plotly_relayout", (changed) => (reset.hidden = !Object.keys(changed).some((key) => key.includes("range["))));
    reset.addEventListener("click", () => draw(box, shownIn.get(box)));
    if (data[0].type === "heatmap") addCellCursor(box);
  }
  pinRowNames(box);
  box.classList.add("drawn");
}

// The file says what it shows, in its name and its title.
function save(figure, width) {
  const { data, layout } = fitted(figure, Math.max(width, SAVED_WIDTH));
  const text = wrapped(literal(figure.title), layout.width - 24, 15);
  const corner = { x: 0, xref: "container", y: 1, yref: "container", yanchor: "top", automargin: true };
  layout.title = { text, font: { size: 15 }, pad: { t: 12, b: 16, l: 8 }, ...corner };
  const name = `${document.body.dataset.study} ${figure.title}`.match(/[\p{L}\p{N}]+/gu).join("-");
  const options = { format: "svg", filename: [...name].slice(0, 120).join(""), width: layout.width, height: layout.height + 44 };
  return Plotly.downloadImage({ data, layout }, options);
}

// On paper the layout has another width, and no script runs to follow it.
function makeScalable(box, { width, height }) {
  box.style.setProperty("--shape", width / height);
  for (const svg of box.querySelectorAll("svg.main-svg")) svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
}

// Keep `box` drawn at its present width by `paint`, whenever it is near the window.
const keepDrawn = (() => {
  const painters = new Map();
  const widths = new Map();
  const near = new Set();
  let timer = 0;

  const isStale = (box) => box.clientWidth > 0 && widths.get(box) !== box.clientWidth;
  function refresh(box) {
    widths.set(box, box.clientWidth);
    painters.get(box)();
  }
  // One figure at a time, so that scrolling stays smooth and skips the figures that it has passed.
  function schedule() {
    timer ||= setTimeout(() => {
      timer = 0;
      const next = [...near].find(isStale);
      if (!next || matchMedia("print").matches) return;
      schedule();
      refresh(next);
    });
  }
  const watcher = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) isIntersecting ? near.add(target) : near.delete(target);
      schedule();
    },
    { rootMargin: "500px 0px" },
  );
  addEventListener("resize", schedule);
  addEventListener("beforeprint", () => {
    for (const box of painters.keys()) if (!widths.has(box)) refresh(box);
  });
  return (box, paint) => {
    painters.set(box, paint);
    watcher.observe(box);
    box.addEventListener("focus", () => isStale(box) && refresh(box));
  };
})();

// Give `box` the figure that `current` returns.
function place(box, current) {
  keepDrawn(box, () => draw(box, current()));
  box.closest("figure").querySelector(".save").addEventListener("click", () => save(current(), box.clientWidth));
}

pageData.then(({ figures }) => {
  for (const box of document.querySelectorAll("[data-figure]")) place(box, () => figures[box.dataset.figure]);
});
