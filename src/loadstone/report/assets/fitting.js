// Fit the names of a figure's rows, and its legend, to the width that it is drawn at.

const LINE_HEIGHT = 15;
const NAMES_SHARE = 0.48; // of the width in view, at the most
const AXIS_HEIGHT = 50; // under the rows, for ticks and a title
const LONG_LEGEND = 5; // entries
const SIDE_LEGEND_FROM = 640; // pixels

// labels.py escapes text so, for Plotly to show it literally.
const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "{": "&#123;", $: "&#36;" };
const literal = (text) => text.replace(/[&<>{$]/g, (character) => ENTITIES[character]);
const plainText = (label) =>
  Object.entries(ENTITIES).reduceRight((text, [character, entity]) => text.replaceAll(entity, () => character), String(label).replaceAll("<br>", " "));

const textWidth = (() => {
  const pen = document.createElement("canvas").getContext("2d");
  const { fontFamily } = getComputedStyle(document.body);
  return (text, size) => Object.assign(pen, { font: `${size}px ${fontFamily}` }).measureText(text).width;
})();

// Break a label between words into lines of `room` pixels. Only what outgrows `mostLines` is cut.
function wrapped(label, room, size, mostLines = Infinity) {
  const text = plainText(label);
  const fits = (line) => textWidth(line.trim(), size) <= room;
  if (fits(text)) return label;
  const pieces = text.split(/(?<=[\s/_-])/).flatMap((word) => (fits(word) ? word : [...word]));
  const lines = [""];
  for (const piece of pieces) lines.push(...(fits(lines.at(-1) + piece) ? [lines.pop() + piece] : [piece]));
  if (lines.length > mostLines) lines.splice(mostLines - 1, Infinity, elided(lines.slice(mostLines - 1).join(""), fits));
  return lines.map((line) => literal(line.trim())).join("<br>");
}

// Words lose their last ones. An id keeps its end, where ids tend to differ.
function elided(text, fits) {
  const words = text.split(/(?= )/);
  const [kept, end] = fits(`${words[0]}…`) ? [words, ""] : [[...text].slice(0, -5), [...text].slice(-5).join("")];
  while (kept.length > 1 && !fits(`${kept.join("")}…${end}`)) kept.pop();
  return `${kept.join("")}…${end}`;
}

function fitRowNames({ yaxis, height }, view) {
  const names = yaxis?.ticktext ?? yaxis?.categoryarray;
  if (!names) return;
  const mostLines = Math.max(Math.floor((height - AXIS_HEIGHT) / names.length / LINE_HEIGHT), 1);
  const ticktext = names.map((name) => wrapped(name, NAMES_SHARE * view, 11, mostLines));
  Object.assign(yaxis, { tickmode: "array", tickvals: yaxis.tickvals ?? names, ticktext });
}

// A long legend goes beside the plot or, where there is no room for that, makes the figure taller.
function fitLegend(data, layout, view) {
  const entries = layout.showlegend ? data.filter((trace) => trace.name && trace.showlegend !== false) : [];
  const isLong = entries.length >= LONG_LEGEND;
  const isBeside = isLong && view >= SIDE_LEGEND_FROM;
  for (const trace of entries) trace.name = wrapped(trace.name, isBeside ? view / 4 : view - 110, 12);
  if (isBeside) {
    layout.legend = { ...layout.legend, orientation: "v", x: 1.01, y: 1, yanchor: "top" };
  } else if (isLong) {
    const widest = Math.max(...entries.map(({ name }) => textWidth(plainText(name), 12))) + 50;
    const extra = Math.ceil((entries.length * 20) / Math.max(Math.floor((view - 60) / widest), 1));
    layout.legend = { ...layout.legend, maxheight: 0.8 };
    layout.height += extra;
  }
}

// Return a copy of a figure at a size, of whose width `view` pixels show at a time.
function fitted(figure, width, view = width) {
  const { data, layout } = structuredClone(figure);
  layout.width = width;
  fitRowNames(layout, view);
  fitLegend(data, layout, view);
  return { data, layout };
}
