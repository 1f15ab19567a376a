// The page may open no connection of its own, so it reloads, and carries the reader's place across.
const seconds = Number(document.currentScript.dataset.seconds);
const button = document.getElementById("pause");
const folds = [...document.querySelectorAll("details")];
const panes = [...document.querySelectorAll(".scroll")];
let paused = false;
let due = Date.now() + seconds * 1000;
const wait = (milliseconds) => (due = Math.max(due, Date.now() + milliseconds));

const place = history.state;
if (place) {
  for (const fold of folds) fold.open = place.open.includes(fold.dataset.fold);
  panes.forEach((pane, index) => (pane.scrollLeft = place.panes[index] ?? 0));
  scrollTo(0, place.top);
  history.replaceState(null, "");
}

button.hidden = false;
button.onclick = () => {
  paused = !paused;
  button.textContent = paused ? "Paused: resume" : "Pause";
  button.classList.toggle("paused", paused);
};
for (const kind of ["wheel", "touchmove", "pointerdown", "keydown"]) {
  addEventListener(kind, () => wait(1500), { passive: true });
}

setInterval(() => {
  if (paused || document.hidden || Date.now() < due || String(getSelection())) return;
  wait(60000); // A slow reload is left to finish.
  const open = folds.filter((fold) => fold.open).map((fold) => fold.dataset.fold);
  history.replaceState({ open, top: scrollY, panes: panes.map((pane) => pane.scrollLeft) }, "");
  location.reload();
}, 250);
