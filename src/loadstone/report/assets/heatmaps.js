// What every heatmap gets: a cell that the keyboard moves, and row names that stay while the columns scroll.

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

// The rectangle inside the axes, in the pixels of `box`.
function plotArea(box) {
  const area = box.querySelector(".nsewdrag");
  return Object.fromEntries(["x", "y", "width", "height"].map((name) => [name, Number(area.getAttribute(name))]));
}

// A click or the Enter key on a cell sends `box` a "pick" event, with the cell's row and column.
function addCellCursor(box) {
  const cursor = element("button", { type: "button", className: "cell" });
  const pick = ([row, column]) => box.dispatchEvent(new CustomEvent("pick", { detail: { row, column } }));
  let at = [0, 0];

  function moveTo(place) {
    const { z, x: columns, y: rows, customdata } = box.data[0];
    const [row, column] = (at = [z.length, z[0].length].map((count, k) => Math.min(Math.max(place[k], 0), count - 1)));
    const { x, y, width, height } = plotArea(box);
    const [across, down] = [width / z[0].length, height / z.length];
    const sides = { left: x + column * across, top: y + row * down, width: across, height: down };
    for (const [side, pixels] of Object.entries(sides)) cursor.style[side] = `${pixels}px`;
    const told = customdata?.[row]?.[column];
    const about = typeof told === "string" && told ? told : `${columns[column]}: ${z[row][column] ?? "no value"}`;
    cursor.ariaLabel = plainText(`${rows[row]}, ${about}`);
    Plotly.Fx.hover(box, [{ curveNumber: 0, pointNumber: at }]);
  }

  cursor.addEventListener("focus", () => moveTo(at));
  cursor.addEventListener("blur", () => Plotly.Fx.unhover(box));
  cursor.addEventListener("click", () => pick(at));
  cursor.addEventListener("keydown", (event) => {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    moveTo(MOVES[event.key].map((step, k) => at[k] + step));
    cursor.scrollIntoView({ block: "nearest", inline: "center" });
  });
  box.on("plotly_click", ({ points }) => pick((at = [...points[0].pointIndex])));
  box.append(cursor);
  // The plot held this place in the order of tabs while it had no cells.
  if (document.activeElement === box) cursor.focus({ preventScroll: true });
  box.tabIndex = -1;
}

// Copy the row names into the strip that sticks to the left edge.
function pinRowNames(box) {
  const strip = box.parentElement.querySelector(":scope > .row-names");
  if (!strip) return;
  const { x, y, height } = plotArea(box);
  strip.setAttribute("viewBox", `0 ${y} ${x} ${height}`);
  strip.style.cssText = `width: ${x}px; height: ${height}px; margin-top: ${y}px`;
  strip.replaceChildren(...[...box.querySelectorAll(".ytick text")].map((name) => name.cloneNode(true)));
}
