// Keeps the page current without moving it, and says how old it is.
const refreshSeconds = Number(document.currentScript.dataset.seconds);
const STALE_SECONDS = 60;
const PATIENCE_SECONDS = 30;
const main = document.querySelector("main");
const pause = document.getElementById("pause");
const age = document.getElementById("age");
let taken = Date.now() - 1000 * main.dataset.age;
let due = Date.now() + 1000 * refreshSeconds;
let paused = false, fetching = false, holding = false, failure = "";

// Under a proxy's prefix, relative links need the closing slash.
if (!location.pathname.endsWith("/")) history.replaceState(null, "", `${location.pathname}/${location.search}`);
// An address may hold a password, which fetch() refuses.
const here = (path) => location.origin + location.pathname + path;

function isSelected(node) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
  holding ||= selected;
  return selected;
}

// Changes only what differs, so that focus, folds, typed text and selections stay.
function update(old, fresh) {
  if (old.isEqualNode(fresh) || old.nodeName === "OUTPUT") return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (!isSelected(old)) old.data = fresh.data;
    return;
  }
  if (old === document.activeElement && old.form) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;
  const spare = Map.groupBy(old.childNodes, kind);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(kind(child))?.shift(), child]);
  for (const node of [...spare.values()].flat()) if (!isSelected(node)) node.remove();
  // Moving an element would end a selection in it, so it is the text between elements that gives way.
  let previous = null;
  for (const [match, child] of pairs) {
    const node = match ?? child;
    const next = previous ? previous.nextSibling : old.firstChild;
    const isLater = match?.tagName && next?.compareDocumentPosition(match) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (node !== next && !isLater) old.insertBefore(node, next);
    if (match) update(match, child);
    previous = node;
  }
}

// The parts that the reader is looking at, innermost first, each with its place on the screen.
function landmarks() {
  const focused = document.activeElement, box = focused.getBoundingClientRect();
  const inView = main.contains(focused) && box.top > 0 && box.bottom < innerHeight;
  const below = (part) => part.getBoundingClientRect().bottom > innerHeight / 3;
  const parts = inView ? [focused] : [];
  for (let within = main; (within = [...within.querySelectorAll("[data-key]")].find(below)); ) parts.splice(+inView, 0, within);
  return parts.map((part) => [part, part.getBoundingClientRect().top]);
}

function show(page) {
  // At the very top, a new alert should push its way into view.
  const places = scrollY > 0 ? landmarks() : [];
  const focused = document.activeElement;
  holding = false;
  update(main, page.querySelector("main"));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = page.title;
  const [part, top] = places.find(([part]) => part.isConnected) ?? [];
  if (part) scrollBy(0, part.getBoundingClientRect().top - top);
  taken = Date.now() - 1000 * main.dataset.age;
}

async function refresh(evenIfPaused = false) {
  fetching = true;
  try {
    const response = await fetch(here(location.search), { signal: AbortSignal.timeout(1000 * PATIENCE_SECONDS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main[data-age]");
    if (!fresh) failure = `the server answered ${response.status}`;
    else if ("starting" in fresh.dataset && !("starting" in main.dataset)) failure = "the monitor is starting";
    else {
      failure = "";
      if (evenIfPaused || !paused) show(page);
    }
  } catch {
    failure = "the server does not answer";
  }
  fetching = false;
  due = Date.now() + 1000 * refreshSeconds;
  showAge();
}

function showAge() {
  const seconds = Math.max(0, Math.round((Date.now() - taken) / 1000));
  const old = seconds < 120 ? `${seconds} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
  const stale = !paused && Boolean(failure || seconds > STALE_SECONDS);
  age.textContent = stale
    ? `Not live, ${old} old: ${failure || "the monitor has not moved on"}`
    : `Updated ${old} ago${holding ? ", except the selection" : ""}`;
  age.classList.toggle("stale", stale);
}

pause.hidden = false;
pause.onclick = () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  pause.classList.toggle("paused", paused);
  due = 0;
};
showAge();
setInterval(() => {
  showAge();
  if (!paused && !fetching && !document.hidden && Date.now() >= due) refresh();
}, 500);
