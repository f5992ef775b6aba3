// Sorting and filtering, and the tables that other parts fill.

const collator = new Intl.Collator(undefined, { numeric: true });

// An interval sorts by its lower end. Undefined numbers come last, whichever the direction.
function sortBy(heading) {
  const isText = heading.classList.contains("text");
  const order = heading.getAttribute("aria-sort");
  const sign = (order ? order === "descending" : isText) ? 1 : -1;
  const body = heading.closest("table").tBodies[0];
  const keyed = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return [isText ? text : parseFloat(text.replace(/^\[|,(?! )/g, "")), row];
  });
  const byText = ([a], [b]) => sign * collator.compare(a, b);
  const byNumber = ([a], [b]) => isNaN(a) - isNaN(b) || sign * (a - b) || 0;
  body.replaceChildren();
  for (const [, row] of keyed.sort(isText ? byText : byNumber)) body.append(row);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

// A browser takes seconds to lay out thousands of rows, so only the first that match are shown.
function showMatches(card) {
  const typed = card.querySelector("input")?.value.trim() ?? "";
  const most = Number(card.dataset.rowsAtOnce);
  let matches = 0;
  for (const row of card.querySelectorAll("tbody tr")) {
    const isMatch = row.cells[0].textContent.toLowerCase().includes(typed.toLowerCase());
    if (isMatch) matches += 1;
    row.hidden = !isMatch || matches > most;
  }
  const status = card.querySelector("[role=status]");
  status.textContent = matches > most ? `The first ${most} rows are shown. Sort or filter to see others.` : "";
  if (!matches) status.textContent = `No row matches “${typed}”.`;
  status.classList.toggle("empty", !matches);
}

for (const card of document.querySelectorAll(".sortable:has(table)")) {
  for (const heading of card.querySelectorAll("th")) {
    heading.addEventListener("click", () => {
      sortBy(heading);
      showMatches(card);
    });
  }
  card.addEventListener("input", () => showMatches(card));
  showMatches(card);
}

// A cell is its text, or its text and its link.
function fillTable(part, rows) {
  const cellOf = (cell, column) => {
    const content = Array.isArray(cell) ? element("a", { href: cell[1] }, cell[0]) : cell;
    return element("td", { className: column ? "" : "text" }, content);
  };
  part.querySelector("tbody").replaceChildren(...rows.map((row) => element("tr", {}, ...row.map(cellOf))));
  part.querySelector(".scroll").hidden = !rows.length;
  part.querySelector(".empty").hidden = rows.length > 0;
}
