// The search box. search.py describes its data, which are unpacked on first use.

(() => {
  const box = document.getElementById("search-box");
  if (!box) return;
  const [status, found] = ["search-status", "search-results"].map((id) => document.getElementById(id));
  const MOST_MATCHES = 8;
  const MOST_BARS = 24;
  const [q, kept] = [box.dataset.factors, box.dataset.kept].map(Number);
  let index;

  async function load() {
    const [text, numbers] = await Promise.all([unpack("search-names").json(), unpack("search-numbers").arrayBuffer()]);
    const lower = (names) => names.map((name) => name.toLowerCase());
    return { ...text, keys: [text.names, text.ids, text.descriptions].map(lower), bytes: new Uint8Array(numbers) };
  }

  // Whole names first, then beginnings, then any part.
  function matches({ keys: [names, ids, descriptions] }, query) {
    const ranks = [[], [], []];
    const rank = (key) => (key === query ? 0 : key.startsWith(query) ? 1 : key.includes(query) ? 2 : 3);
    ids.forEach((id, row) => ranks[Math.min(rank(id), rank(names[row]), rank(descriptions[row] ?? ""))]?.push(row));
    return { rows: ranks.flat(), exact: ranks[0].length };
  }

  function loadingsOf({ ids, bytes, unit, rungs }, row) {
    const p = ids.length;
    const size = unit * 2 ** (-bytes[p + row] / rungs);
    return Array.from({ length: kept }, (_, k) => {
      const at = 2 * p + row * kept + k;
      const factor = kept === q ? k : bytes[at + p * kept] + 256 * bytes[at + 2 * p * kept];
      return { factor: `F${factor + 1}`, value: ((bytes[at] << 24) >> 24) * size };
    });
  }

  function bar({ factor, value }, reach, digits, isStrongest) {
    const fill = element("i", { className: value < 0 ? "negative" : "positive" });
    fill.style.height = `${(50 * Math.abs(value)) / reach}%`;
    const shown = value.toFixed(digits).replace(/^-(?=[0.]+$)/, "").replace("-", "−");
    return element(
      "a",
      { className: isStrongest ? "loading strongest" : "loading", href: `#${factor}` },
      element("span", { className: "track" }, fill),
      element("span", { className: "value" }, shown),
      element("span", { className: "factor" }, factor),
    );
  }

  function result(data, row) {
    const [id, name] = [data.ids[row], data.names[row]];
    const loadings = loadingsOf(data, row);
    const largest = Math.max(0, ...loadings.map(({ value }) => Math.abs(value)));
    // Standardised loadings share one scale. Others are in each feature's own units.
    const reach = (data.standardised ? Math.max(1, largest) : largest) || 1;
    const digits = Math.min(Math.max(2 - Math.round(Math.log10(reach)), 0), 20);
    const bars = loadings.map((one) => bar(one, reach, digits, largest > 0 && Math.abs(one.value) === largest));
    const share = Math.round((100 * data.bytes[row]) / data.shareSteps);
    const about = [name && id, data.descriptions[row], q && `the factors carry ${share}% of its variance`];
    return element(
      "li",
      {},
      element("b", {}, name || id),
      element("span", { className: "muted" }, about.filter(Boolean).join(" · ")),
      element("div", { className: bars.length > MOST_BARS ? "loadings many" : "loadings" }, ...bars),
    );
  }

  async function search() {
    const data = await (index ??= load());
    const query = box.value.trim().toLowerCase();
    const { rows, exact } = query ? matches(data, query) : { rows: [], exact: 0 };
    // Every probe of a gene is shown, within reason.
    const shown = rows.slice(0, Math.max(MOST_MATCHES, Math.min(exact, 100)));
    const count = `${rows.length.toLocaleString("en")} ${rows.length === 1 ? "match" : "matches"}`;
    const told = shown.length < rows.length ? `${count}; the first ${shown.length} are shown.` : `${count}.`;
    status.textContent = !query ? "" : rows.length ? told : "No match among the features that the search covers.";
    found.replaceChildren(...shown.map((row) => result(data, row)));
  }

  box.addEventListener("focus", () => (index ??= load()));
  box.addEventListener("input", search);
})();
