// Figures are drawn as they come near the window, and all at once before printing.

const PLOT_CONFIG = {
  displaylogo: false,
  // Listed in full, because Plotly's own list has a button that uploads the data.
  modeBarButtons: [["toImage", "resetScale2d"]],
  toImageButtonOptions: { format: "svg", filename: "figure" },
  showTips: false,
};

function draw(box, data, layout) {
  const size = { width: box.clientWidth, height: box.clientHeight };
  // A finger on a plot should scroll the page.
  const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
  const drawing = Plotly.react(box, data, { ...layout, ...size, dragmode }, PLOT_CONFIG);
  makeScalable(box, size);
  return drawing.then(() => box.classList.add("drawn"));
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
  };
})();

pageData.then(({ figures }) => {
  for (const box of document.querySelectorAll("[data-figure]")) {
    const { data, layout } = figures[box.dataset.figure];
    keepDrawn(box, async () => {
      const isNew = !box.data;
      await draw(box, data, structuredClone(layout));
      if (isNew) box.on("plotly_click", ({ points }) => box.dispatchEvent(new CustomEvent("pick", { detail: points[0] })));
    });
  }
});
