"use strict";
const byId = (id) => document.getElementById(id);
const table = byId("table");
const rows = [...table.tBodies[0].rows];
const page = Number(table.dataset.page);
const alphabet = new Intl.Collator("en", { numeric: true });
let limit = page;

function show() {
  const words = byId("filter").value.toLowerCase().split(/[\s,]+/);
  const verdict = byId("verdict").value;
  const order = byId("order").value;
  let matches = 0;
  for (const row of rows) {
    const name = row.cells[0].textContent.toLowerCase();
    const wanted = words.every((word) => name.includes(word))
      && (!verdict || row.dataset.verdict === verdict)
      && (!order || row.dataset.order === order);
    row.hidden = !wanted || ++matches > limit;
  }
  byId("shown").textContent = matches
    ? `${Math.min(limit, matches).toLocaleString("en")} of ${matches.toLocaleString("en")} rows shown`
    : "No row matches";
  byId("more").hidden = matches <= limit;
}

function sortBy(heading) {
  const flipped = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")];
  const direction = flipped || heading.dataset.first || "ascending";
  const sign = direction === "ascending" ? 1 : -1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction);
  rows.sort((first, second) => {
    const [a, b] = [first.cells[heading.cellIndex], second.cells[heading.cellIndex]];
    if (a.dataset.v === undefined) return sign * alphabet.compare(a.textContent, b.textContent);
    // A row without a value goes last in either direction.
    if (!a.dataset.v || !b.dataset.v) return !a.dataset.v - !b.dataset.v;
    return sign * (a.dataset.v - b.dataset.v);
  });
  table.tBodies[0].replaceChildren(...rows);
  show();
}

function openCard(hash) {
  const target = byId(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

for (const id of ["filter", "verdict", "order"]) {
  byId(id).addEventListener("input", () => { limit = page; show(); });
}
for (const heading of table.tHead.rows[0].cells) heading.addEventListener("click", () => sortBy(heading));
for (const link of table.querySelectorAll("a")) link.addEventListener("click", () => openCard(link.hash));
byId("more").addEventListener("click", () => { limit *= 4; show(); });
if (location.hash) openCard(location.hash);
show();
