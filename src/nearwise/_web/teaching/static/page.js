// The page is a plain form, and works without this script. It adds keys, spares the reloads, and
// keeps the marks and the gauge up to date.

const KEYS = { a: "alike", d: "different", s: "skip", r: "rest", u: "undo", enter: "next" };
const MOVES = { arrowleft: -1, arrowright: 1, arrowup: -1, arrowdown: 1 };
const REFRESH_MS = 1500;
const OFFLINE =
  "That was not saved, because nearwise has stopped. Your earlier answers are safe. " +
  "Run the command again, and open the address that it prints.";

const cards = () => all(".candidate");
const isMarked = (card) => one("[aria-pressed=true]", card) !== null;
const screenNumber = (page = document) => one("#screen", page).dataset.number;

// A tab keeps its name through a reload, and so can still undo. The name is stored only while the
// page is away, because a duplicated tab gets a copy of the storage.
const tab = sessionStorage.getItem("tab") ?? one("[name=tab]").value;
addEventListener("pageshow", () => sessionStorage.removeItem("tab"));
addEventListener("pagehide", () => sessionStorage.setItem("tab", tab));

// Actions wait for each other, so a quick typist's keys reach the cards in order.
let queue = Promise.resolve();
const inTurn = (action) => (queue = queue.then(action).catch(() => warn(OFFLINE)));

// An action that waited while the screen changed would answer for rows that nobody has looked at.
function onThisScreen(action) {
  const number = screenNumber();
  inTurn(() => number === screenNumber() && action());
}

function warn(text) {
  one("#alert").textContent = text;
  one("#alert").hidden = !text;
}

// A card is seen once half of it has been in view. Half of the window will do for a taller one.
function noteSeen() {
  const floor = Math.min(one("#actions").getBoundingClientRect().top, innerHeight);
  for (const card of cards()) {
    const { top, bottom, height } = card.getBoundingClientRect();
    const inView = Math.min(bottom, floor) - Math.max(top, 0);
    if (inView >= Math.min(height, floor) / 2) card.classList.add("seen");
  }
}

function outline(card) {
  one(".current")?.classList.remove("current");
  card?.classList.add("current");
}

function choose(card, scroll) {
  outline(card);
  (card ?? one("[name=next]"))?.focus({ preventScroll: true });
  if (scroll) card?.scrollIntoView({ block: "nearest" });
}

function chooseUnmarked(from, scroll) {
  choose([...cards().slice(from), ...cards()].find((card) => !isMarked(card)), scroll);
}

function show(page) {
  const screen = one("#screen", page);
  if (screenNumber(page) === screenNumber()) {
    for (const part of all("[data-live]", screen)) {
      const shown = one(`#${part.id}`);
      if (shown.isEqualNode(part)) continue;
      const focused = shown.contains(document.activeElement) && document.activeElement.name;
      shown.replaceWith(part);
      if (focused) one(`[name=${focused}]`, part)?.focus({ preventScroll: true });
    }
    return;
  }
  if (one(".all :checked")) one(".all input", screen)?.setAttribute("checked", "");
  one("#screen").replaceWith(screen);
  scrollTo(0, 0);
  arrange();
  noteSeen();
}

async function load(options) {
  const address = `${one("form").action}?${new URLSearchParams({ tab })}`;
  const response = await fetch(address, { ...options, headers: { "Shown-Screen": screenNumber() } });
  const text = await response.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  if (response.ok) show(page);
  return response.ok ? "" : (one("#cause", page)?.textContent ?? text);
}

async function send(button, scroll) {
  noteSeen();
  const place = cards().findIndex((card) => card.dataset.row === button.value);
  const seen = all(".seen").map((card) => card.dataset.row);
  const body = new URLSearchParams({ [button.name]: button.value, tab, seen });
  const problem = await load({ method: "POST", body });
  warn(problem);
  // After "The rest differ", any card that is still unmarked has yet to be seen.
  if (!problem) chooseUnmarked(place + 1, scroll || button.name === "rest");
}

function move(key) {
  const list = cards();
  const from = list.indexOf(one(".current"));
  if (from < 0) return list.at(MOVES[key] < 0 ? -1 : 0);
  const perLine = list.filter((card) => card.offsetTop === list[0].offsetTop).length;
  const isVertical = (key === "arrowup" || key === "arrowdown") && perLine < list.length;
  if (!isVertical) return list.at((from + MOVES[key]) % list.length);
  return list[Math.min(from + MOVES[key] * perLine, list.length - 1)];
}

function press(key) {
  const current = one(".current");
  if (key in KEYS) {
    const selector = `button[name=${KEYS[key]}]:enabled`;
    const button = one(selector, one("#actions")) ?? (current && one(selector, current));
    return button && send(button, true);
  }
  const card = key in MOVES ? move(key) : cards()[key - 1];
  if (card) choose(card, true);
}

document.addEventListener("keydown", (event) => {
  const isUndo = event.key.toLowerCase() === "z" && (event.ctrlKey || event.metaKey);
  const key = isUndo ? "u" : event.key.toLowerCase();
  if (!isUndo && (event.ctrlKey || event.metaKey || event.altKey)) return;
  if (key === "enter" && event.target.matches("a, summary, button:not([name=next])")) return;
  if (!(key in KEYS || key in MOVES || /^[1-9]$/.test(key))) return;
  event.preventDefault();
  // A key that is held down must not answer for rows that nobody has looked at.
  if (event.repeat && !(key in MOVES)) return;
  (key === "u" ? inTurn : onThisScreen)(() => press(key));
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("form button");
  if (!button) return;
  event.preventDefault();
  // The second half of a double click would reach the cards that the first half brought into view.
  if (event.detail > 1 && button.matches("[name=next], [name=rest]")) return;
  (button.name === "undo" ? inTurn : onThisScreen)(() => send(button, false));
});

document.addEventListener("focusin", (event) => {
  const card = event.target.closest(".candidate");
  if (card) outline(card);
});

// Other tabs add marks, and the gauge moves when a fit ends. A button that is replaced while it is
// held down would lose its click.
function refresh() {
  const isBusy = () => document.hidden || one("button:active");
  return inTurn(() => isBusy() || load().catch(() => {}));
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

addEventListener("scroll", noteSeen);
addEventListener("focus", refresh);
document.addEventListener("visibilitychange", refresh);
noteSeen();
chooseUnmarked(0, false);
keepFresh();
