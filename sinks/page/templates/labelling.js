// Working through the review queue. A case's content is only ever written as text.
(() => {
  const MOST_REMEMBERED = 50;
  let dialog, route, offer, later, earlier, answered, waiting, busy;
  const part = (name) => dialog.querySelector(`[data-part=${name}]`);
  const command = (name) => dialog.querySelector(`[data-do=${name}]`);
  const field = (name) => dialog.querySelector(`[name=${name}]`);

  function element(tag, children, properties = {}) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  function say(text, isProblem = false) {
    Object.assign(part("status"), { textContent: text, className: isProblem ? "problem" : "" });
  }

  // The token is sent only as a header, and is kept nowhere but in its field.
  async function post(path, body) {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${field("token").value.trim()}` };
    const signal = AbortSignal.timeout(1000 * PATIENCE_SECONDS);
    const response = await fetch(here(route + path), { method: "POST", headers, body: JSON.stringify(body), signal })
      .catch(() => Promise.reject(new Error("No answer came. It is safe to try again.")));
    const answer = await response.json().catch(() => ({}));
    if (response.ok) return answer;
    throw new Error(`Refused: ${answer.error ?? `the server answered ${response.status}`}.`);
  }

  // Keys do nothing meanwhile, so that none can answer a case that has not been seen.
  async function alone(work) {
    if (busy) return;
    dialog.ariaBusy = busy = true;
    await work().catch((error) => say(error.message, true));
    dialog.ariaBusy = busy = false;
  }

  function drawn(value) {
    const text = (each) => (typeof each === "string" ? each : JSON.stringify(each));
    if (Array.isArray(value)) return element("ol", value.map((each) => element("li", [text(each)])));
    if (value === null || typeof value !== "object") return element("p", [text(value)], { dir: "auto" });
    return element("dl", Object.entries(value).flatMap(([name, each]) => [element("dt", [name]), element("dd", [text(each)])]));
  }

  function showCase(shown) {
    const parts = Object.entries(shown.case).flatMap(([name, value]) => [
      element("h5", [shown.cut.includes(name) ? `${name} (cut short)` : name]),
      Object.assign(drawn(value), { className: "value" }),
    ]);
    const about = element("p", [`${shown.id} · ${shown.time.slice(0, 19).replace("T", " ")} UTC`], { className: "hint" });
    part("case").replaceChildren(about, ...parts);
    part("case").dataset.id = shown.id;
    part("case").scrollTop = 0;
  }

  function showQuestion({ field: name, text, choices, several, typed, editable }, given) {
    const before = given[name] ?? [];
    const chosen = before.constructor === Object ? Object.keys(before).filter((item) => before[item]) : [before].flat();
    part("question").querySelector("h4").textContent = text;
    part("choices").replaceChildren(...choices.map(({ value, title, key }) => {
      const button = element("button", key && key !== title ? [element("kbd", [key]), " ", title] : [title], { type: "button", value });
      Object.assign(button.dataset, { do: "choose", digit: key });
      return Object.assign(button, { ariaPressed: chosen.includes(value) });
    }));
    part("typing").hidden = !typed;
    part("typing").firstChild.textContent =
      typed === "number" ? "A number" : several ? "Others, with commas between them (press /)" : "Another class (press /)";
    field("typed").value = chosen.filter((each) => !choices.some(({ value }) => value === each)).join(", ");
    field("edited").value = given.edited ?? editable ?? "";
    showEditor("edited" in given);
  }

  function showEditor(isOpen) {
    const { several, typed, editable } = offer.question;
    part("editing").hidden = !isOpen;
    command("edit").hidden = isOpen || editable === null;
    part("send").hidden = !(isOpen || several || typed);
    part("send").lastChild.textContent = isOpen ? "Ctrl+Enter" : "Enter";
  }

  function show(next) {
    offer = next;
    part("login").hidden = true;
    part("case").hidden = part("question").hidden = false;
    command("back").disabled = !earlier.length;
    command("skip").firstChild.textContent = offer.case ? "Skip" : "Look again";
    part("progress").textContent = `${answered.size} answered · ${waiting.toLocaleString("en")} waiting`;
    if (offer.case) showCase(offer.case);
    else {
      delete part("case").dataset.id;
      part("case").replaceChildren(element("h5", []), `No ${field("only").value} case is waiting.`);
      offer.question = { text: "", choices: [], editable: null };
    }
    showQuestion(offer.question, offer.case?.answer ?? {});
    (offer.question.typed === "number" ? field("typed") : part("case")).focus();
  }

  async function advance() {
    const only = field("only").value;
    let next = later.pop();
    if (!next) waiting = (next = await post(`/next${only && `?only=${only}`}`)).waiting;
    if (offer?.case) earlier = [...earlier, offer].slice(-MOST_REMEMBERED);
    show(next);
  }

  // `choice` is the button that was pressed. Without one, the answer is what was ticked or typed.
  function answerFrom(choice) {
    const { field: name, several, grade, choices } = offer.question;
    const typed = field("typed").value.trim(), answer = part("editing").hidden ? {} : { edited: field("edited").value };
    if (several) {
      const ticked = [...part("choices").querySelectorAll("[aria-pressed=true]")].map((button) => button.value);
      const chosen = [...ticked, ...typed.split(",").map((each) => each.trim()).filter(Boolean)];
      // Grades merge item by item, so a correction has to give a 0 to each item that it takes back.
      const items = [...choices.map(({ value }) => value), ...Object.keys(offer.case.answer[name] ?? {}), ...chosen];
      answer[name] = grade === null ? chosen : Object.fromEntries(items.map((item) => [item, chosen.includes(item) ? grade : 0]));
    } else if (choice || typed) answer[name] = choice?.value ?? typed;
    return answer;
  }

  function send(choice) {
    const answer = offer.case && answerFrom(choice);
    if (!answer || !Object.keys(answer).length) return;
    alone(async () => {
      offer.case = await post("/answers", { id: offer.case.id, answer });
      waiting -= !answered.has(offer.case.id);
      answered.add(offer.case.id);
      say(`Saved ${choice ? `“${choice.lastChild.textContent}”` : "the answer"} for ${offer.case.id}.`);
      await advance();
    });
  }

  const commands = {
    close: () => dialog.close(),
    choose: (button) => (offer.question.several ? (button.ariaPressed = button.ariaPressed !== "true") : send(button)),
    skip: () => alone(() => (say(""), advance())),
    edit() {
      showEditor(true);
      field("edited").focus();
    },
    back() {
      if (offer.case) later.push(offer);
      say("");
      show(earlier.pop());
    },
  };

  function onKey(event) {
    const { key, target } = event, isTyping = target.matches("input, textarea");
    if (!part("login").hidden || event.altKey || event.isComposing) return;
    let act;
    if (key === "Enter") {
      const sends = target.matches("textarea") ? event.ctrlKey || event.metaKey : !target.matches("button");
      if (sends) act = () => send();
    } else if (event.ctrlKey || event.metaKey) return;
    else if (isTyping && offer.question.typed !== "number") {
      if (key === "Escape") act = () => part("case").focus();
    } else if (key === "/" && offer.question.typed) act = () => field("typed").focus();
    else {
      const name = { s: "skip", b: "back", e: "edit" }[key.toLowerCase()];
      const button = name ? command(name) : /^\d$/.test(key) && dialog.querySelector(`[data-digit="${key}"]`);
      if (button && !button.hidden) act = () => button.click();
    }
    if (!act) return;
    event.preventDefault();
    if (!event.repeat && !busy) act();
  }

  function open(button) {
    const token = (dialog && field("token").value) || document.getElementById("token")?.value || "";
    dialog?.remove();
    dialog = document.body.appendChild(document.getElementById("labelling").content.firstElementChild.cloneNode(true));
    [route, offer, later, earlier, answered, busy] = [button.dataset.label, null, [], [], new Set(), false];
    dialog.querySelector("h3").textContent = `Label cases of ${button.dataset.model}`;
    field("token").value = token;
    dialog.onkeydown = onKey;
    dialog.onclose = () => refresh(true);
    dialog.onclick = ({ target }) => {
      const pressed = target.closest("[data-do]");
      if (pressed && (!busy || pressed.dataset.do === "close")) commands[pressed.dataset.do](pressed);
    };
    dialog.onsubmit = (event) => {
      event.preventDefault();
      event.target === part("login") ? commands.skip() : send();
    };
    dialog.showModal();
    field("token").focus();
  }

  addEventListener("click", ({ target }) => target.closest("[data-label]") && open(target.closest("[data-label]")));
  addEventListener("keydown", (event) => {
    const button = document.querySelector("[data-label]");
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select"));
    if (!button || dialog?.open || !isPlain || event.key.toLowerCase() !== "l") return;
    event.preventDefault();
    open(button);
  });
})();
