// Searches long tables, fits wide tables to the page, and draws a row's route on the map.
// The report is readable without this script.

const MAX_ROWS_WHILE_TYPING = 2000; // laying out more takes seconds, so they wait for "Show all"
// The classes that narrow a table, from the most legible to the least. The last one breaks words.
const NARROWING_CLASSES = ["compact", "wrapped", "broken"];

// Removes accents, direction marks and letter case, for matching.
const normaliseText = (text) => text.normalize("NFKD").replace(/[\p{M}\u200e]/gu, "").toLowerCase();
const normaliseDashes = (text) => text.replace(/ [–>→] /g, " - ");
const formatCount = (count) => count.toLocaleString("en");

// Returns the link indices for each link name: from either end, and with or without the id of a parallel link.
function indexLinksByName() {
  const linksByName = new Map();
  for (const row of document.querySelectorAll("tr[data-route]")) {
    if (row.closest("table").tHead.rows[0].cells[0].textContent !== "Link") continue;
    const [name, id] = [...row.cells].map((cell) => normaliseDashes(normaliseText(cell.textContent)));
    const endpoints = name.replace(` (${id})`, "").split(" - ");
    for (const pair of [endpoints.join(" - "), endpoints.toReversed().join(" - ")]) {
      for (const key of [pair, `${pair} (${id})`]) {
        linksByName.set(key, [...(linksByName.get(key) ?? []), row.dataset.route]);
      }
    }
  }
  return linksByName;
}

function enableSearch(input, linksByName) {
  const section = input.closest("section");
  const rows = [...section.querySelectorAll("tbody tr")];
  const showAllCheckbox = section.querySelector(".unfold input");
  const hasRoutes = rows.some((row) => row.dataset.route); // a blocked flow has none
  let cellTexts; // by row and column; computed on the first search

  // Returns the matching rows, and whether `query` is the name of a link.
  function findRows(query) {
    if (query === "") return { matches: rows };
    cellTexts ??= rows.map((row) => [...row.cells].map((cell) => normaliseText(cell.textContent)));
    // An exact id matches only its own row: "7" finds flow 7, not every flow with a 7 in it.
    const exactMatches = rows.filter((_, index) => cellTexts[index][0] === query);
    if (exactMatches.length > 0) return { matches: exactMatches };
    const links = hasRoutes && linksByName.get(normaliseDashes(query).replace(/^link /, ""));
    if (links) {
      const usesLink = (row) => row.dataset.route?.split(" ").some((link) => links.includes(link));
      return { matches: rows.filter(usesLink), isLinkName: true };
    }
    const words = query.split(/\s+/);
    const hasAllWords = (cells) => words.every((word) => cells.some((cell) => cell.includes(word)));
    return { matches: rows.filter((_, index) => hasAllWords(cellTexts[index])) };
  }

  function filterRows() {
    const query = normaliseText(input.value).trim();
    const { matches, isLinkName } = findRows(query);
    const exceedsLimit = query !== "" && matches.length > MAX_ROWS_WHILE_TYPING;
    const isTruncated = exceedsLimit && showAllCheckbox?.checked === false;
    const visibleRows = new Set(isTruncated ? matches.slice(0, MAX_ROWS_WHILE_TYPING) : matches);
    for (const row of rows) row.hidden = !visibleRows.has(row);
    section.classList.toggle("many-matches", exceedsLimit);
    section.classList.toggle("searched", query !== "");
    if (showAllCheckbox) showAllCheckbox.nextSibling.textContent = ` Show all ${formatCount(matches.length)}`;
    let summary = `${formatCount(matches.length)} found`;
    if (isLinkName) summary += " whose working route uses this link";
    if (isTruncated) summary += `, of which the first ${formatCount(MAX_ROWS_WHILE_TYPING)} are shown`;
    section.querySelector("output").value = query === "" ? "" : summary;
  }

  input.hidden = false;
  input.oninput = filterRows;
  if (showAllCheckbox) showAllCheckbox.oninput = filterRows;
}

function fitTables() {
  for (const container of document.querySelectorAll(".scrollable:has(table)")) {
    for (const name of NARROWING_CLASSES) {
      if (container.scrollWidth > container.clientWidth) container.classList.add(name);
    }
  }
}

function refitTables() {
  for (const container of document.querySelectorAll(".scrollable")) container.classList.remove(...NARROWING_CLASSES);
  fitTables();
}

function enableTableFitting() {
  fitTables();
  document.addEventListener("input", fitTables); // a search or "Show all" reveals rows that can be wider
  matchMedia("print").addEventListener("change", refitTables);
  let fittedWidth = innerWidth;
  addEventListener("resize", () => {
    if (innerWidth !== fittedWidth) refitTables();
    fittedWidth = innerWidth;
  });
}

function showRoute(dialog, row) {
  const headerCells = row.closest("table").tHead.rows[0].cells;
  const copyCell = (tag, { textContent }) => Object.assign(document.createElement(tag), { textContent });
  const nonEmptyCells = [...row.cells].filter((cell) => cell.textContent);
  dialog.querySelector("dl").replaceChildren(
    ...nonEmptyCells.flatMap((cell) => [copyCell("dt", headerCells[cell.cellIndex]), copyCell("dd", cell)]),
  );
  for (const map of dialog.querySelectorAll("svg")) {
    const linkPaths = map.querySelectorAll(".link");
    for (const kind of ["route", "backup"]) {
      const linkIndices = (row.dataset[kind] ?? "").split(" ").filter(Boolean);
      const pathData = linkIndices.map((index) => linkPaths[index].getAttribute("d")).join("");
      map.querySelector(`path.${kind}`).setAttribute("d", pathData);
    }
  }
  document.getElementById("backup-legend").hidden = !row.dataset.backup;
  dialog.showModal();
}

function enableRouteDialog(dialog) {
  document.body.classList.add("has-route-dialog");
  for (const row of document.querySelectorAll("tr[data-route]")) row.tabIndex = 0;
  document.onclick = ({ target }) => {
    const row = target.closest("tr[data-route]");
    if (row && getSelection().isCollapsed) showRoute(dialog, row);
    else if (target.matches("dialog button")) dialog.close();
  };
  document.onkeydown = (event) => {
    if (event.key !== "Enter" || !event.target.matches("tr[data-route]")) return;
    event.preventDefault(); // otherwise the key would also press the dialog's button
    showRoute(dialog, event.target);
  };
  // A modal dialog would be repeated on every sheet, so it is printed as an ordinary block at the end.
  const reopenDialog = (method) => {
    if (!dialog.open) return;
    const { scrollX, scrollY } = window;
    dialog.close();
    dialog[method]();
    scrollTo(scrollX, scrollY);
  };
  addEventListener("beforeprint", () => reopenDialog("show"));
  addEventListener("afterprint", () => reopenDialog("showModal"));
}

const linksByName = indexLinksByName();
for (const input of document.querySelectorAll("input[type=search]")) enableSearch(input, linksByName);
enableTableFitting();
const routeDialog = document.querySelector("dialog");
if (routeDialog) enableRouteDialog(routeDialog);
