// Sorting the cases, stepping through them, and keeping a verdict on each.

const byId = (id) => document.getElementById(id);
const body = document.querySelector("tbody"), heads = [...document.querySelectorAll("th")];
const dialog = document.querySelector("dialog"), title = document.title;
const [NAME, FINDINGS, VERDICT] = [1, 2, 3];
const natural = new Intl.Collator(undefined, { numeric: true }).compare;
const nameOf = (row) => row.cells[NAME].textContent;
const finished = () => [...body.rows].filter((row) => row.dataset.result);
let current = null;

/** The browser's store of this name. If that is blocked, one that lasts until the page closes. */
function storage(name) {
  try {
    if (window[name]) return window[name];
  } catch { /* A browser that blocks cookies refuses even to name its stores. */ }
  byId("unsaved").hidden = false;
  const items = new Map();
  return { getItem: (key) => items.get(key) ?? null, setItem: (key, text) => items.set(key, text) };
}
const tabStore = storage("sessionStorage"), verdictStore = storage("localStorage");

// The order and the layout last as long as the tab does.

const choicesKey = `segfcm index ${location.pathname}`;
const choices = JSON.parse(tabStore.getItem(choicesKey)) ?? { gallery: false };

function choose(changes) {
  tabStore.setItem(choicesKey, JSON.stringify(Object.assign(choices, changes)));
}

function sort(column, ascending) {
  const sign = ascending ? 1 : -1, byText = column === NAME || column === VERDICT;
  heads.forEach((head) => head.removeAttribute("aria-sort"));
  heads[column].setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[column], text = cell?.dataset.key ?? cell?.textContent.trim() ?? "";
    const [figure, unit = ""] = text.split(" ");
    return { row, text, unit, value: parseFloat(figure.replaceAll(",", "")) };
  });
  // Empty cells go last in either direction, and figures are compared only within one unit.
  keyed.sort((a, b) => !a.text - !b.text
    || (byText ? sign * natural(a.text, b.text) : natural(a.unit, b.unit) || sign * (a.value - b.value))
    || natural(nameOf(a.row), nameOf(b.row)));
  body.replaceChildren();
  keyed.forEach(({ row }) => body.append(row));
}

heads.forEach((head, column) => head.querySelector("button")?.addEventListener("click", () => {
  const was = head.getAttribute("aria-sort"), ascending = was ? was === "descending" : column === NAME;
  choose({ column, ascending });
  sort(column, ascending);
  scrollTo(0, 0);
}));

function layOut() {
  const table = document.querySelector("table");
  table.classList.toggle("gallery", choices.gallery);
  table.classList.remove("cards");
  table.classList.toggle("cards", choices.gallery || heads.at(-1).getBoundingClientRect().right > innerWidth);
}

byId("gallery").oninput = () => {
  choose({ gallery: byId("gallery").checked });
  layOut();
};

// Verdicts are kept by the browser, each under the fingerprint of the result that it is about.

const verdictKey = (row) => `segfcm verdict ${row.dataset.result}`;
const verdictOf = (row) => JSON.parse(verdictStore.getItem(verdictKey(row))) ?? { verdict: "", note: "" };

function showVerdicts(rows = finished()) {
  for (const row of rows) {
    const { verdict, note } = verdictOf(row);
    Object.assign(row.cells[VERDICT], { textContent: verdict, className: verdict, title: note });
  }
  byId("reviewed").textContent = finished().filter((row) => row.cells[VERDICT].textContent).length;
}

byId("verdict").oninput = () => {
  const { verdict, note } = byId("verdict").elements;
  verdictStore.setItem(verdictKey(current), JSON.stringify({ verdict: verdict.value, note: note.value }));
  showVerdicts([current]);
};
byId("verdict").onsubmit = (event) => event.preventDefault();

byId("download").onclick = () => {
  // The apostrophe keeps a spreadsheet from running a cell as a formula.
  const quoted = (text) => `"${text.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = [...body.rows].sort((a, b) => natural(nameOf(a), nameOf(b))).map((row) => {
    const { verdict, note } = row.dataset.result ? verdictOf(row) : { verdict: "failed", note: "" };
    const findings = [...row.cells[FINDINGS].children].map((each) => each.textContent).join(" | ");
    return [row.dataset.cell ?? nameOf(row), verdict, note, findings].map(quoted).join(",");
  });
  const text = ["\ufeffcase,verdict,note,findings", ...lines, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "verdicts.csv" }).click();
};

// A case opens over the table, which so keeps its order and place. The address names the case.

const neighbour = (step) => finished()[finished().indexOf(current) + step];

function showCase() {
  const last = current;
  current = finished().find((row) => `#${row.dataset.result}` === location.hash);
  document.title = current ? `${nameOf(current)} · ${title}` : title;
  byId("shown").replaceChildren();
  if (!current) {
    dialog.close();
    last?.cells[NAME].firstChild.focus({ preventScroll: true });
    const box = last?.getBoundingClientRect();
    if (box && (box.bottom < 60 || box.top > innerHeight)) last.scrollIntoView({ block: "center" });
    return;
  }
  byId("name").textContent = nameOf(current);
  byId("place").textContent = `${finished().indexOf(current) + 1} of ${finished().length}`;
  byId("findings").replaceChildren(...current.cells[FINDINGS].cloneNode(true).querySelectorAll(".warn"));
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  const { verdict, note } = byId("verdict").elements;
  ({ verdict: verdict.value, note: note.value } = verdictOf(current));
  // A new frame each time, since loading into the old one would add to the browser's history.
  const src = current.dataset.page, shown = document.createElement(src.endsWith(".html") ? "iframe" : "img");
  byId("shown").append(Object.assign(shown, { src, title: nameOf(current) }));
  if (!dialog.open) dialog.showModal();
  if (!dialog.contains(document.activeElement) || document.activeElement.disabled) byId("back").focus();
}

function goTo(row) {
  history.replaceState(null, "", row ? `#${row.dataset.result}` : location.pathname);
  showCase();
}

function onKey(key) {
  const verdict = { a: "accepted", r: "rejected", u: "unsure" }[key];
  const button = { n: "next", p: "previous", escape: "back" }[key];
  if (!current) return;
  if (button) byId(button).click();
  if (verdict) {
    byId("verdict").elements.verdict.value = verdict;
    byId("verdict").oninput();
  }
}

byId("previous").onclick = () => goTo(neighbour(-1));
byId("next").onclick = () => goTo(neighbour(1));
byId("back").onclick = dialog.oncancel = () => goTo(null);
dialog.onkeydown = (event) => {
  if (event.target === byId("note") || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (key.length > 1 || key === " ") return;
  event.preventDefault();
  onKey(key);
  dialog.querySelector("iframe")?.contentWindow.postMessage({ key }, "*");
};
onmessage = (event) => {
  if (event.source === dialog.querySelector("iframe")?.contentWindow) onKey(event.data.key);
};
onhashchange = showCase;
onresize = layOut;
onstorage = () => showVerdicts();

byId("gallery").checked = choices.gallery;
showVerdicts();
if (heads[choices.column]) sort(choices.column, choices.ascending);
layOut();
showCase();
