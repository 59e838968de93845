"use strict";
const byId = (id) => document.getElementById(id);
const table = byId("table");
const rows = [...table.tBodies[0].rows];
const page = Number(table.dataset.page);
const controls = ["filter", "verdict", "order"];
const alphabet = new Intl.Collator("en", { numeric: true });
// For each row, the names under which each of its features is found: its own, and its gene's.
const namesOf = new Map(rows.map((row) => [row, JSON.parse(row.dataset.names.toLowerCase())]));
const known = new Set([...namesOf.values()].flat());
let view = { limit: page };

// Names may hold spaces and commas themselves, so a text is split only if it is no name.
function splitNames(text, separators = [/\s*×\s*|\s+[x*]\s+/, /\s*[,;]\s*/, /\s+/]) {
  if (known.has(text) || !separators.length) return text ? [text] : [];
  return text.split(separators[0]).flatMap((part) => splitNames(part, separators.slice(1)));
}

function matches(name, word) {
  return name === word || (!known.has(word) && word.endsWith("*") && name.startsWith(word.slice(0, -1)));
}

function show() {
  const words = splitNames(byId("filter").value.trim().toLowerCase());
  const [verdict, order] = [byId("verdict").value, byId("order").value];
  let count = 0;
  for (const row of rows) {
    const wanted = words.every((word) => namesOf.get(row).some((name) => matches(name, word)))
      && (!verdict || row.dataset.verdict === verdict)
      && (!order || row.dataset.order === order);
    row.hidden = !wanted || ++count > view.limit;
  }
  byId("shown").textContent = count
    ? `${Math.min(view.limit, count).toLocaleString("en")} of ${count.toLocaleString("en")} rows shown`
    : "No row matches";
  byId("more").hidden = count <= view.limit;
}

function sort() {
  const sign = view.direction === "ascending" ? 1 : -1;
  for (const heading of table.tHead.rows[0].cells) {
    if (heading.cellIndex === view.column) heading.setAttribute("aria-sort", view.direction);
    else heading.removeAttribute("aria-sort");
  }
  rows.sort((first, second) => {
    const [a, b] = [first.cells[view.column], second.cells[view.column]];
    if (a.dataset.v === undefined) return sign * alphabet.compare(a.textContent, b.textContent);
    // A row without a value goes last in either direction.
    if (!a.dataset.v || !b.dataset.v) return !a.dataset.v - !b.dataset.v;
    return sign * (a.dataset.v - b.dataset.v);
  });
  table.tBodies[0].replaceChildren(...rows);
}

// The view is kept in the browser's history, so that Back and Reload bring it back.
function change(entries) {
  view = { ...view, ...entries, ...Object.fromEntries(controls.map((id) => [id, byId(id).value])) };
  history.replaceState(view, "");
  if (entries.direction) sort();
  show();
}

function restore() {
  view = history.state || view;
  for (const id of controls) byId(id).value = view[id] || "";
  change({ direction: view.direction });
  openCard(location.hash);
}

function openCard(hash) {
  const target = byId(hash.slice(1));
  if (target instanceof HTMLDetailsElement && !target.open) {
    target.open = true;
    target.scrollIntoView();
  }
}

async function saveFigure(figure, format) {
  let address = figure.querySelector("img").src;
  if (format === "png") {
    const image = Object.assign(new Image(), { src: address });
    await image.decode();
    const [width, height] = [image.width, image.height].map((pixels) => Math.round((pixels * 300) / 96));
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    canvas.getContext("2d").drawImage(image, 0, 0, width, height);
    address = canvas.toDataURL();
  }
  Object.assign(document.createElement("a"), { href: address, download: `${figure.dataset.name}.${format}` }).click();
}

for (const id of controls) byId(id).addEventListener("input", () => change({ limit: page }));
for (const heading of table.tHead.rows[0].cells) {
  heading.addEventListener("click", () => {
    const flipped = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")];
    change({ column: heading.cellIndex, direction: flipped || heading.dataset.first || "ascending" });
  });
}
for (const link of document.querySelectorAll("a[href^='#hit-']")) link.addEventListener("click", () => openCard(link.hash));
for (const button of document.querySelectorAll(".save button")) {
  button.addEventListener("click", () => saveFigure(button.closest("figure"), button.value));
}
byId("more").addEventListener("click", () => change({ limit: view.limit * 4 }));

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = [...document.querySelectorAll("details:not([open], .other, .unprinted)")];
  for (const each of openedForPrint) each.open = true;
});
addEventListener("afterprint", () => {
  for (const each of openedForPrint) each.open = false;
});
addEventListener("pageshow", restore);
addEventListener("popstate", restore);
