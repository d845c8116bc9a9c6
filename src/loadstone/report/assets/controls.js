// Sortable tables, copy buttons, and folded text on paper.

for (const table of document.querySelectorAll("table.sortable")) {
  const headers = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator("en", { numeric: true });
  headers.forEach((header, column) => {
    const isNumeric = header.classList.contains("number");
    const key = (row) => row.cells[column].dataset.sort ?? row.cells[column].textContent.trim();
    const isBlank = (row) => (isNumeric ? Number.isNaN(Number(key(row))) : key(row) === "");
    header.querySelector("button").addEventListener("click", () => {
      // Numbers start from the largest, and blank cells always go last.
      const sign = { ascending: -1, descending: 1 }[header.ariaSort] ?? (isNumeric ? -1 : 1);
      const compare = (a, b) => (isNumeric ? key(a) - key(b) : collator.compare(key(a), key(b)));
      const rows = [...table.tBodies[0].rows].sort((a, b) => isBlank(a) - isBlank(b) || sign * compare(a, b) || 0);
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      table.tBodies[0].append(...rows);
    });
  });
}

for (const button of document.querySelectorAll("button[data-copy]")) {
  const source = document.getElementById(button.dataset.copy);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(source.innerText);
      button.textContent = "Copied";
    } catch {
      // Browsers refuse the clipboard to a page served over plain HTTP, or inside another page.
      getSelection().selectAllChildren(source);
      button.textContent = "Selected: now copy";
    }
    setTimeout(() => (button.textContent = "Copy"), 2500);
  });
}

addEventListener("beforeprint", () => {
  for (const folded of document.querySelectorAll("details")) folded.open = true;
});
