// Choosing a period on the timeline, and sending the forms that write.
let pressed = null;

function slotAt(timeline, track, event) {
  const { start, end, slot } = timeline.dataset, box = track.getBoundingClientRect();
  const share = Math.min(Math.max((event.clientX - box.left) / box.width, 0), 0.9999);
  return Math.floor((Number(start) + share * (end - start)) / slot) * slot;
}

addEventListener("pointerdown", (event) => {
  const track = event.target.closest("[data-slot] .track"), timeline = track?.closest("[data-slot]");
  const chooses = track && event.button === 0 && !event.target.closest("a");
  pressed = chooses ? { timeline, track, slot: slotAt(timeline, track, event) } : null;
});
addEventListener("pointercancel", () => (pressed = null));
addEventListener("pointerup", (event) => {
  if (!pressed) return;
  const { timeline, track, slot } = pressed, other = slotAt(timeline, track, event);
  const query = new URLSearchParams(timeline.dataset.link);
  const instant = (seconds) => new Date(1000 * seconds).toISOString().replace(".000", "");
  query.set("from", instant(Math.min(slot, other)));
  query.set("to", instant(Math.max(slot, other) + Number(timeline.dataset.slot)));
  pressed = null;
  location.search = query;
});

// The token is sent only as a header, and is kept nowhere but in its field.
addEventListener("submit", async (event) => {
  const form = event.target, { route, method = "POST" } = form.dataset;
  if (!route) return;
  event.preventDefault();
  const token = document.getElementById("token").value.trim(), who = document.getElementById("who").value.trim();
  const result = document.getElementById("result"), button = form.querySelector("button");
  const body = "signed" in form.dataset && who ? { who } : {};
  for (const { name, type, value, checked } of form.elements) {
    if (type === "checkbox") body[name] = checked;
    else if (name && value) body[name] = type === "datetime-local" ? new Date(`${value}Z`).toISOString() : value;
  }
  button.disabled = true;
  let done = false, text;
  try {
    const response = await fetch(here(route), {
      method,
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: method === "POST" ? JSON.stringify(body) : null,
    });
    const answer = await response.json().catch(() => ({}));
    done = response.ok;
    text = done ? (answer.message ?? `${form.dataset.done} ${answer.warning ?? ""}`) : `Refused: ${answer.error ?? `the server answered ${response.status}`}.`;
  } catch {
    text = "No answer came, so this may or may not have been done.";
  }
  button.disabled = false;
  result.textContent = text;
  result.className = done ? "note" : "problem";
  result.scrollIntoView({ block: "nearest" });
  if (done) refresh(true);
});
