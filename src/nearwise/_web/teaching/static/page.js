// The page is a plain form, and works without this script. It adds keys, and spares the reloads.

const KEYS = { a: "alike", d: "different", s: "skip", r: "rest", u: "undo", enter: "next" };
const MOVES = { arrowleft: -1, arrowright: 1 };
const OFFLINE =
  "That was not saved, because nearwise has stopped. Your earlier answers are safe. " +
  "Run the command again, and open the address that it prints.";

const one = (selector, within = document) => within.querySelector(selector);
const cards = () => [...document.querySelectorAll(".candidate")];
const isMarked = (card) => one("[aria-pressed=true]", card) !== null;

// Actions wait for each other, so a quick typist's keys reach the cards in order.
let queue = Promise.resolve();
const inTurn = (action) => (queue = queue.then(action).catch(() => warn(OFFLINE)));

function warn(text) {
  one("#alert").textContent = text;
  one("#alert").hidden = !text;
}

function choose(card, scroll) {
  one(".current")?.classList.remove("current");
  card?.classList.add("current");
  const target = card ?? one("[name=next]");
  target?.focus({ preventScroll: true });
  if (scroll) card?.scrollIntoView({ block: "nearest" });
}

function chooseUnmarked(from, scroll) {
  const all = cards();
  choose([...all.slice(from), ...all].find((card) => !isMarked(card)), scroll);
}

function show(page) {
  const screen = one("#screen", page);
  if (screen.dataset.number === one("#screen").dataset.number) {
    for (const part of screen.querySelectorAll("[data-live]")) one(`#${part.id}`).replaceWith(part);
    return;
  }
  if (one(".all :checked")) one(".all input", screen)?.setAttribute("checked", "");
  one("#screen").replaceWith(screen);
  scrollTo(0, 0);
}

async function send(address, button, scroll) {
  const place = cards().findIndex((card) => one(`[value="${button.value}"]`, card));
  const body = new URLSearchParams({ [button.name]: button.value });
  const response = await fetch(address, { method: "POST", body });
  const text = await response.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) return warn(one("#cause", page)?.textContent ?? text);
  warn("");
  show(page);
  chooseUnmarked(place + 1, scroll);
}

function press(key) {
  const all = cards();
  const current = one(".current");
  if (key in KEYS) {
    const selector = `button[name=${KEYS[key]}]:enabled`;
    const button = one(selector, one("#actions")) ?? (current && one(selector, current));
    return button && send(button.form.action, button, true);
  }
  const from = current ? all.indexOf(current) : all.length;
  const card = key in MOVES ? all.at((from + MOVES[key]) % all.length) : all[key - 1];
  if (card) choose(card, true);
}

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isUndo = key === "z" && (event.ctrlKey || event.metaKey);
  if (!isUndo && (event.ctrlKey || event.metaKey || event.altKey)) return;
  if (key === "enter" && event.target.matches("a, button:not([name=next])")) return;
  if (!(isUndo || key in KEYS || key in MOVES || /^[1-9]$/.test(key))) return;
  event.preventDefault();
  // A key that is held down must not answer for rows that nobody has looked at.
  if (!event.repeat || key in MOVES) inTurn(() => press(isUndo ? "u" : key));
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const address = event.target.action;
  inTurn(() => send(address, event.submitter, false));
});

document.addEventListener("focusin", (event) => {
  const card = event.target.closest(".candidate");
  if (!card) return;
  one(".current")?.classList.remove("current");
  card.classList.add("current");
});

chooseUnmarked(0, false);
