/* global document, getSelection, navigator */
"use strict";

/**
 * Sorts a table by one column: numbers largest first, text from A. A second
 * click turns the order round.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} header
 */
function sortBy(table, header) {
  const numeric = header.classList.contains("number");
  const current = header.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : numeric;
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const a = first.cells[header.cellIndex];
    const b = second.cells[header.cellIndex];
    const order = numeric
      ? Number(a.dataset.order) - Number(b.dataset.order)
      : (a.textContent ?? "").localeCompare(b.textContent ?? "", "en", { numeric: true });
    return descending ? -order : order;
  });
  table.tBodies[0].append(...rows);
}

/**
 * Copies a command. Where the browser refuses, the text is left selected.
 * @param {Element} code
 * @param {Element} button
 */
function copy(code, button) {
  getSelection()?.selectAllChildren(code);
  navigator.clipboard?.writeText(code.textContent ?? "").then(
    () => { button.textContent = "Copied"; },
    () => { button.textContent = "Selected"; },
  );
}

for (const table of document.querySelectorAll("table")) {
  for (const header of table.querySelectorAll("th")) {
    header.addEventListener("click", () => sortBy(table, header));
  }
}

for (const button of document.querySelectorAll(".command button")) {
  const code = button.previousElementSibling;
  if (code) {
    button.addEventListener("click", () => copy(code, button));
  }
}
