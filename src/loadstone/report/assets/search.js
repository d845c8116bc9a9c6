// The search box. search.py describes its data, which are unpacked on first use.

(() => {
  const box = document.getElementById("search-box");
  if (!box) return;
  const [status, found, more] = ["search-status", "search-results", "search-more"].map((id) => document.getElementById(id));
  const [FIRST_MATCHES, MORE_MATCHES, MOST_AT_FIRST, MOST_NAMED] = [8, 50, 200, 30];
  const MOST_BARS = 24;
  const [q, kept] = [box.dataset.factors, box.dataset.kept].map(Number);
  let index;
  let unshown = [];

  async function load() {
    const [text, numbers] = await Promise.all([unpack("search-names").json(), unpack("search-numbers").arrayBuffer()]);
    const keys = [text.names, text.ids, text.descriptions].map((names) => names.map((name) => name.toLowerCase()));
    return { ...text, keys, bytes: new Uint8Array(numbers) };
  }

  const rowsWhere = ({ keys }, test) => keys[1].flatMap((_, row) => (keys.some((key) => key[row] && test(key[row])) ? row : []));

  // Each term's rows. A term may leave off what follows an id or a symbol: a version, a description, or other symbols.
  function exactRows({ keys: [names, ids] }, terms) {
    const [whole, opening] = [0, 1].map(() => new Map(terms.map((term) => [term, new Set()])));
    ids.forEach((id, row) => {
      for (const key of [id, names[row]]) whole.get(key)?.add(row);
      for (const key of [id.replace(/\.\d+$/, ""), ...names[row].split(" ", 1)[0].split(";")]) opening.get(key)?.add(row);
    });
    return new Map(terms.map((term) => [term, [...whole.get(term), ...opening.get(term)]]));
  }

  const counted = (count, one, many) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

  // One name or phrase: exact matches, then those that begin with it, then those that hold it.
  function matchPhrase(data, text) {
    const query = text.toLowerCase();
    const exact = new Set(exactRows(data, [query]).get(query));
    const partial = [rowsWhere(data, (key) => key.startsWith(query)), rowsWhere(data, (key) => key.includes(query))];
    const rows = [...new Set([...exact, ...partial.flat()])];
    const others = rows.length - exact.size;
    const opening = exact.size ? `${counted(exact.size, "exact match", "exact matches")}.` : `No exact match for “${text}”.`;
    const rest = counted(others, ...["feature contains", "features contain"].map((words) => (exact.size ? `other ${words}` : words)));
    return { rows, exact: exact.size, told: others ? `${opening} ${rest} it.` : opening };
  }

  // A list is matched exactly, and keeps its order.
  function matchList(data, terms) {
    const byTerm = exactRows(data, terms.map((term) => term.toLowerCase()));
    const rows = [...new Set([...byTerm.values()].flat())];
    const lost = terms.filter((term) => !byTerm.get(term.toLowerCase()).length);
    const named = lost.slice(0, MOST_NAMED).join(", ") + (lost.length > MOST_NAMED ? ` and ${lost.length - MOST_NAMED} more` : "");
    const told = `Found ${terms.length - lost.length} of ${terms.length} names.${named && ` No exact match for ${named}.`}`;
    return { rows, exact: rows.length, told };
  }

  // Text is a list if it is nowhere as a phrase. Spaces divide it unless commas or tabs already give names that are known.
  function match(data, text) {
    const phrase = matchPhrase(data, text);
    if (phrase.rows.length) return phrase;
    const lists = [/[,;\t]/, /[\s,;"']/].map((mark) => [...new Set(text.split(mark).map((term) => term.trim()).filter(Boolean))]);
    const tries = lists.filter((terms) => terms.length && terms[0] !== text).map((terms) => matchList(data, terms));
    return tries.reduce((best, other) => (other.rows.length > best.rows.length ? other : best), tries[0] ?? phrase);
  }

  function loadingsOf({ ids, bytes }, row) {
    const p = ids.length;
    const decimals = (bytes[p + row] << 24) >> 24;
    const number = (at) => bytes[at] + 256 * bytes[at + p * kept];
    const loadings = Array.from({ length: kept }, (_, k) => {
      const at = 2 * p + row * kept + k;
      const factor = kept === q ? k : number(at + 2 * p * kept);
      return { factor: `F${factor + 1}`, value: ((number(at) >> 1) * (number(at) & 1 ? -1 : 1)) / 10 ** decimals };
    });
    return { loadings, digits: Math.max(decimals, 0) };
  }

  function bar({ factor, value }, reach, digits, isStrongest) {
    const fill = element("i", { className: value < 0 ? "negative" : "positive" });
    fill.style.height = `${(50 * Math.abs(value)) / reach}%`;
    const shown = value.toFixed(digits).replace("-", "−");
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
    const { loadings, digits } = loadingsOf(data, row);
    const largest = Math.max(0, ...loadings.map(({ value }) => Math.abs(value)));
    // Standardised loadings share one scale. Others are in each feature's own units.
    const reach = (data.standardised ? Math.max(1, largest) : largest) || 1;
    const bars = loadings.map((one) => bar(one, reach, digits, largest > 0 && Math.abs(one.value) === largest));
    const description = data.descriptions[row] === name ? "" : data.descriptions[row];
    const about = [name && id, description, q && `the factors carry ${data.bytes[row]}% of its variance`];
    return element(
      "li",
      {},
      element("b", {}, name || id),
      element("span", { className: "muted" }, about.filter(Boolean).join(" · ")),
      element("div", { className: bars.length > MOST_BARS ? "loadings many" : "loadings" }, ...bars),
    );
  }

  function show(data, count) {
    found.append(...unshown.splice(0, count).map((row) => result(data, row)));
    more.hidden = !unshown.length;
    more.textContent = unshown.length > MORE_MATCHES ? `Show ${MORE_MATCHES} of the other ${unshown.length.toLocaleString("en")}` : `Show ${unshown.length} more`;
  }

  async function search() {
    const data = await (index ??= load());
    const text = box.value.trim();
    const { rows, exact, told } = text ? match(data, text) : { rows: [], exact: 0, told: "" };
    unshown = rows;
    status.textContent = told;
    found.replaceChildren();
    show(data, Math.min(Math.max(FIRST_MATCHES, exact), MOST_AT_FIRST));
  }

  box.addEventListener("focus", () => (index ??= load()));
  box.addEventListener("input", search);
  more.addEventListener("click", async () => show(await index, MORE_MATCHES));
})();
