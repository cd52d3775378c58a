// The map of groups.html. A row is known by its place in the lists of `data`.
// Users' text enters the page only through `element`, as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [xs, ys] = data.points;
const everyRow = xs.map((_, row) => row);
const canvas = byId("map");
const pen = canvas.getContext("2d");

// The first seven can be told apart with any common kind of colour blindness (Okabe and Ito).
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b3a700", "#6a3d9a", "#8c564b", "#27313d"];
const RAMP = ["#d8c21c", "#8fcb3f", "#4ac16d", "#1fa187", "#277f8e", "#365c8d", "#46327e", "#440154"];
const BLANK = "#a9b0ba", FADED = "#e1e4e9", INK = "#1c2430";
const MOST_COLOURS = 100, MOST_RESULTS = 30;
const MOST_CIRCLES = 2500; // Circles look better than squares, but more than this make dragging jerky.

const view = { x: 0, y: 0, scale: 1, wholeScale: 1, width: 0, height: 0 };
const state = { colouring: null, colours: [], chosen: -1, pointed: -1, only: null, found: null };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// ---- Columns and colours

const groupColumn = { name: "Group", kind: "value", cells: data.titles, codes: data.groups };
const oddLevels = [...new Set(data.oddness)].sort((a, b) => a - b);
const oddColumn = {
  name: "Oddness",
  kind: "amount",
  cells: oddLevels.map(String),
  codes: data.oddness.map((value) => oddLevels.indexOf(value)),
};
const isLong = (column) => column.kind === "picture" || (column.kind === "text" && "source" in column);
const cellOf = (column, row) => column.cells[column.codes[row]] ?? "(blank)";
// Past the palette, the golden angle keeps each hue far from those just before it.
const nthColour = (n) => PALETTE[n] ?? `hsl(${(n * 137.5) % 360} 65% ${35 + (n % 3) * 12}%)`;

function chip(colour) {
  const made = element("span", { className: "chip" });
  made.style.background = colour;
  return made;
}

function countsOf(column) {
  const counts = column.cells.map(() => 0);
  for (const code of column.codes) if (code >= 0) counts[code]++;
  return counts;
}

// The share of rows below each cell. Colouring by it keeps one huge value from flattening the rest.
function quantilesOf(column) {
  if (!column.quantiles) {
    const counts = countsOf(column), total = counts.reduce((a, b) => a + b, 0);
    let below = 0;
    column.quantiles = counts.map((count) => ((below += count) - count / 2) / total);
  }
  return column.quantiles;
}

function colourBy(column) {
  const isRamp = column.kind === "amount" && column.cells.length > RAMP.length;
  const [colours, legend] = isRamp ? rampOf(column) : swatchesOf(column);
  if (column.codes.includes(-1)) legend.push(element("span", {}, chip(BLANK), "(blank)"));
  byId("legend").replaceChildren(...legend);
  Object.assign(state, { colouring: column, colours: column.codes.map((code) => colours[code] ?? BLANK) });
  showOnly(null);
}

function rampOf(column) {
  const quantiles = quantilesOf(column), half = RAMP.length / 2;
  const [low, high] = [RAMP.slice(0, half), RAMP.slice(half)].map((colours) => {
    const bar = element("span", { className: "ramp" });
    bar.style.background = `linear-gradient(to right, ${colours})`;
    return bar;
  });
  const median = column.cells[quantiles.findIndex((share) => share >= 0.5)];
  return [
    quantiles.map((share) => RAMP[Math.floor(share * RAMP.length)]),
    [column.cells[0], low, median, high, column.cells.at(-1)].map((part) => (part.style ? part : element("bdi", {}, part))),
  ];
}

function swatchesOf(column) {
  const counts = countsOf(column), colours = [];
  let codes = counts.map((_, code) => code);
  if (codes.length > MOST_COLOURS) codes = codes.sort((a, b) => counts[b] - counts[a]).slice(0, MOST_COLOURS);
  const legend = codes.map((code, n) => {
    colours[code] = nthColour(n);
    const onclick = () => showOnly(state.only === code ? null : code);
    const name = element("bdi", {}, column.cells[code].slice(0, 40));
    return element("button", { type: "button", value: code, onclick }, chip(colours[code]), name);
  });
  if (codes.length < counts.length) legend.push(element("span", {}, chip(BLANK), "others"));
  return [colours, legend];
}

function showOnly(code) {
  state.only = code;
  for (const button of byId("legend").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", Number(button.value) === code);
  }
  redraw();
}

function isLit(row) {
  const isShown = state.only === null || state.colouring.codes[row] === state.only;
  return isShown && (state.found === null || state.found.has(row));
}

// ---- Drawing

const screenX = (row) => (xs[row] - view.x) * view.scale + view.width / 2;
const screenY = (row) => (ys[row] - view.y) * view.scale + view.height / 2;
const groupRows = data.titles.map((_, group) => everyRow.filter((row) => data.groups[row] === group));

// A group's number stands at its row nearest to its median, which lies within it whatever its shape.
const groupMiddles = groupRows.map((rows) => {
  const [x, y] = [xs, ys].map((axis) => rows.map((row) => axis[row]).sort((a, b) => a - b)[rows.length >> 1]);
  return closest(rows, (row) => Math.hypot(xs[row] - x, ys[row] - y));
});

function closest(rows, distance, reach = Infinity) {
  let best = -1;
  for (const row of rows) {
    const found = distance(row);
    if (found < reach) [best, reach] = [row, found];
  }
  return best;
}

let isDrawPending = false;
function redraw() {
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    draw();
  });
}

function draw() {
  pen.clearRect(0, 0, view.width, view.height);
  const zoom = view.scale / view.wholeScale;
  const crowding = Math.sqrt((view.width * view.height) / xs.length);
  const radius = Math.min(Math.max(crowding / 6, 1) * Math.sqrt(zoom), 5);
  // Changing colour is slow, so the points of each are drawn together, the faded ones first.
  const batches = new Map([[FADED, []]]);
  for (const row of everyRow) {
    const x = screenX(row), y = screenY(row);
    if (x < -5 || y < -5 || x > view.width + 5 || y > view.height + 5) continue;
    const colour = isLit(row) ? state.colours[row] : FADED;
    if (!batches.has(colour)) batches.set(colour, []);
    batches.get(colour).push(row);
  }
  // The few rows that a search has found must not be lost among the rest.
  const radiusOf = (colour) => (state.found?.size < MOST_CIRCLES && colour !== FADED ? Math.max(radius, 2.5) : radius);
  const inView = [...batches.values()].reduce((sum, rows) => sum + rows.length, 0);
  (inView > MOST_CIRCLES ? drawPixels : drawCircles)(batches, radiusOf);
  for (const row of data.odd.filter(isLit)) drawRing(row, radius + 2.5, 1);
  if (state.colouring === groupColumn && data.titles.length > 1) groupMiddles.forEach(drawNumber);
  if (state.chosen >= 0) {
    for (const row of data.neighbors[state.chosen]) {
      drawLine(screenX(state.chosen), screenY(state.chosen), screenX(row), screenY(row));
      drawRing(row, radius + 1, 1.5);
    }
    drawRing(state.chosen, radius + 5, 3);
  }
  if (state.pointed >= 0) drawRing(state.pointed, radius + 3, 2);
  if (canvas.matches(":focus-visible")) {
    const x = view.width / 2, y = view.height / 2;
    drawLine(x - 12, y, x + 12, y);
    drawLine(x, y - 12, x, y + 12);
  }
}

function drawCircles(batches, radiusOf) {
  for (const [colour, rows] of batches) {
    pen.fillStyle = colour;
    for (const row of rows) {
      pen.beginPath();
      pen.arc(screenX(row), screenY(row), radiusOf(colour), 0, 2 * Math.PI);
      pen.fill();
    }
  }
}

// Small squares look like dots, and setting their pixels is many times faster than drawing shapes.
function drawPixels(batches, radiusOf) {
  const { width, height } = canvas, ratio = width / view.width;
  const image = pen.createImageData(width, height), pixels = new Uint32Array(image.data.buffer);
  for (const [colour, rows] of batches) {
    pen.fillStyle = colour; // It reads back as #rrggbb, however it was written.
    const bytes = [1, 3, 5].map((at) => parseInt(pen.fillStyle.slice(at, at + 2), 16));
    const [value] = new Uint32Array(Uint8Array.of(...bytes, 255).buffer);
    const side = Math.round(1.8 * radiusOf(colour) * ratio);
    for (const row of rows) {
      const left = Math.round(screenX(row) * ratio - side / 2), top = Math.round(screenY(row) * ratio - side / 2);
      for (let y = Math.max(top, 0); y < Math.min(top + side, height); y++) {
        for (let x = Math.max(left, 0); x < Math.min(left + side, width); x++) pixels[y * width + x] = value;
      }
    }
  }
  pen.putImageData(image, 0, 0);
}

function drawRing(row, radius, lineWidth) {
  Object.assign(pen, { strokeStyle: INK, lineWidth });
  pen.beginPath();
  pen.arc(screenX(row), screenY(row), radius, 0, 2 * Math.PI);
  pen.stroke();
}

function drawLine(x1, y1, x2, y2) {
  Object.assign(pen, { strokeStyle: INK, lineWidth: 1 });
  pen.beginPath();
  pen.moveTo(x1, y1);
  pen.lineTo(x2, y2);
  pen.stroke();
}

function drawNumber(row, group) {
  // It would hide the chosen row.
  if (Math.hypot(screenX(row) - screenX(state.chosen), screenY(row) - screenY(state.chosen)) < 20) return;
  Object.assign(pen, { font: "700 15px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  Object.assign(pen, { strokeStyle: "#fff", fillStyle: INK, lineWidth: 4, lineJoin: "round" });
  pen.strokeText(group, screenX(row), screenY(row));
  pen.fillText(group, screenX(row), screenY(row));
}

// ---- Moving the view

function frameOf(rows) {
  const [[left, right], [top, bottom]] = [xs, ys].map((axis) => {
    const values = rows.map((row) => axis[row]);
    return [Math.min(...values), Math.max(...values)];
  });
  const scale = 0.9 * Math.min(view.width / Math.max(right - left, 500), view.height / Math.max(bottom - top, 500));
  return { x: (left + right) / 2, y: (top + bottom) / 2, scale };
}

function moveTo(frame) {
  Object.assign(view, frame);
  point(-1);
}

function pan(right, down) {
  moveTo({ x: view.x + right / view.scale, y: view.y + down / view.scale });
}

// The place under the pixel (x, y) stays where it is.
function zoom(factor, x = view.width / 2, y = view.height / 2) {
  const scale = Math.min(Math.max(view.scale * factor, view.wholeScale / 2), view.wholeScale * 100);
  const shift = 1 / view.scale - 1 / scale;
  moveTo({ x: view.x + (x - view.width / 2) * shift, y: view.y + (y - view.height / 2) * shift, scale });
}

function resize() {
  const isFirst = view.width === 0, zoomed = view.scale / view.wholeScale;
  Object.assign(view, { width: canvas.clientWidth, height: canvas.clientHeight });
  canvas.width = view.width * devicePixelRatio;
  canvas.height = view.height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const whole = frameOf(everyRow);
  Object.assign(view, isFirst ? whole : { scale: whole.scale * zoomed }, { wholeScale: whole.scale });
  draw();
}

// ---- Showing rows

function heading(row) {
  const group = data.groups[row];
  return [chip(nthColour(group)), element("bdi", {}, data.names[row])];
}

// A row's pictures and texts. Words that it shares with the row `beside` are marked.
function longCells(row, beside = -1) {
  return data.columns.filter(isLong).map((column) => {
    const address = column.pictures?.[column.codes[row]], text = cellOf(column, row);
    if (address) return element("img", { className: "thumbnail", src: address, alt: text });
    const pieces = (words) => words.split(/([\p{L}\p{N}'’]{3,})/u);
    const shared = new Set(beside < 0 ? [] : pieces(cellOf(column, beside).toLowerCase()));
    // Splitting on a captured word puts the words at the odd places.
    const marked = pieces(text).map((piece, n) => (n % 2 && shared.has(piece.toLowerCase()) ? element("mark", {}, piece) : piece));
    return element("p", { dir: "auto" }, ...marked);
  });
}

function cellTable(row, columns) {
  const lines = columns.map((column) =>
    element("tr", {}, element("th", { scope: "row" }, element("bdi", {}, column.name)), element("td", {}, element("bdi", {}, cellOf(column, row)))),
  );
  return element("table", { className: "cells" }, element("tbody", {}, ...lines));
}

function rowButton(row, ...more) {
  const button = element("button", { type: "button", className: "row" }, ...heading(row), ...more);
  button.dataset.row = row;
  return button;
}

function whyNear(row, other, rank) {
  const reasons = (data.reasons[row * data.neighbors[row].length + rank] ?? []).filter(([, share]) => share > 0);
  const differing = reasons.map(([at]) => data.columns[at]);
  const both = (column, word) => {
    const [first, second] = [other, row].map((each) => cellOf(column, each));
    return isLong(column) ? column.name : `${column.name} ${first === second ? first : `${first} ${word} ${second}`}`;
  };
  // The columns come in order of weight, so these are the likenesses that count most.
  const alike = data.columns.filter((column) => {
    if (!("source" in column) || differing.includes(column)) return false;
    const [a, b] = [column.codes[row], column.codes[other]];
    return a === b || (column.kind === "amount" && Math.abs(quantilesOf(column)[a] - quantilesOf(column)[b]) < 0.1);
  });
  const lines = [
    ["Alike: ", alike.slice(0, 3).map((column) => both(column, "and"))],
    ["Differs most: ", reasons.map(([at, share]) => `${both(data.columns[at], "against")} (${share}%)`)],
  ];
  return lines
    .filter(([, parts]) => parts.length)
    .map(([word, parts]) => element("p", {}, element("span", { className: "same" }, word), element("bdi", {}, parts.join("; "))));
}

function rowDetails(row) {
  const short = data.columns.filter((column) => !isLong(column));
  const neighbors = data.neighbors[row].map((other, rank) =>
    element("div", { className: "neighbor" }, element("p", {}, rowButton(other)), ...longCells(other, row), ...whyNear(row, other, rank)),
  );
  const rest = element("details", {}, element("summary", {}, "More columns"), cellTable(row, short.slice(6)));
  return [
    element("h3", {}, ...heading(row)),
    ...longCells(row),
    cellTable(row, [groupColumn, oddColumn, ...short.slice(0, 6)]),
    short.length > 6 ? rest : "",
    element("h3", {}, "Nearest rows"),
    ...neighbors,
  ];
}

function searchResults() {
  const text = data.columns.find((column) => isLong(column) && !column.pictures);
  return [...state.found].slice(0, MOST_RESULTS).map((row) => rowButton(row, text ? `: ${cellOf(text, row).slice(0, 90)}` : ""));
}

function choose(row) {
  state.chosen = row;
  const { found } = state;
  let status = "";
  if (found) status = `Rows found: ${found.size.toLocaleString("en")}.`;
  if (found?.size > MOST_RESULTS && row < 0) status += ` The first ${MOST_RESULTS} are listed.`;
  if (row >= 0) status += ` Chosen: row ${data.names[row]}.`;
  byId("status").textContent = status;
  byId("details").replaceChildren(...(row >= 0 ? rowDetails(row) : found ? searchResults() : []));
  byId("help").hidden = row >= 0 || found !== null;
  byId("panel").scrollTop = 0;
  point(-1);
}

function point(row) {
  const tip = byId("tip");
  tip.hidden = row < 0;
  if (row >= 0 && row !== state.pointed) {
    const short = data.columns.filter((column) => !isLong(column)).slice(0, 6);
    const columns = new Set([groupColumn, ...(isLong(state.colouring) ? [] : [state.colouring]), ...short]);
    tip.replaceChildren(element("div", {}, element("b", {}, ...heading(row))), ...longCells(row), cellTable(row, [...columns]));
    const before = (at, size, room) => Math.max(at + 14 + size > room ? at - 14 - size : at + 14, 0);
    tip.style.left = `${before(screenX(row), tip.offsetWidth, view.width)}px`;
    tip.style.top = `${before(screenY(row), tip.offsetHeight, view.height)}px`;
  }
  state.pointed = row;
  redraw();
}

function rowAt(x, y, reach) {
  return closest(everyRow, (row) => (isLit(row) ? Math.hypot(screenX(row) - x, screenY(row) - y) : Infinity), reach);
}

// A row is found if each word is in its name or in one of its cells. A name typed whole comes first.
function search(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  let rows = everyRow;
  for (const word of words) {
    const has = (text) => text.toLowerCase().includes(word);
    const hits = data.columns.map((column) => column.cells.map(has));
    rows = rows.filter((row) => has(data.names[row]) || data.columns.some((column, at) => hits[at][column.codes[row]]));
  }
  const named = rows.filter((row) => data.names[row].toLowerCase() === words.join(" "));
  state.found = words.length ? new Set([...named, ...rows]) : null;
  choose(-1);
}

// ---- What the reader does

const pointers = new Map();
let travelled = 0;

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  travelled = pointers.size > 1 ? Infinity : 0;
};

canvas.onpointermove = ({ pointerId, offsetX: x, offsetY: y }) => {
  if (!pointers.has(pointerId)) return point(rowAt(x, y, 12));
  const [fromX, fromY] = pointers.get(pointerId);
  const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
  pointers.set(pointerId, [x, y]);
  travelled += Math.hypot(x - fromX, y - fromY);
  if (!other) return pan(fromX - x, fromY - y);
  zoom(Math.hypot(x - other[0], y - other[1]) / (Math.hypot(fromX - other[0], fromY - other[1]) || 1), ...other);
};

canvas.onpointerup = (event) => {
  // A hand always moves a little during a click, and a finger is broader than a pointer.
  const isClick = pointers.delete(event.pointerId) && travelled < 8;
  if (isClick) choose(rowAt(event.offsetX, event.offsetY, event.pointerType === "touch" ? 24 : 12));
};

canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
canvas.onpointerleave = () => point(-1);
canvas.onfocus = canvas.onblur = redraw;

canvas.onwheel = (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  zoom(Math.exp(-pixels / 400), event.offsetX, event.offsetY);
};

const KEYS = {
  ArrowLeft: () => pan(-30, 0),
  ArrowRight: () => pan(30, 0),
  ArrowUp: () => pan(0, -30),
  ArrowDown: () => pan(0, 30),
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  Home: () => moveTo(frameOf(everyRow)),
  Enter: () => choose(rowAt(view.width / 2, view.height / 2)),
  Escape: () => choose(-1),
};

canvas.onkeydown = (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
};

byId("closer").onclick = KEYS["+"];
byId("farther").onclick = KEYS["-"];
byId("whole").onclick = KEYS.Home;
byId("search").oninput = (event) => search(event.target.value);
byId("panel").onkeydown = (event) => {
  if (event.key !== "Escape") return;
  choose(-1);
  byId("panel").focus();
};

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-row]");
  if (!button) return;
  const row = Number(button.dataset.row), isInPanel = byId("panel").contains(button);
  choose(row);
  if (view.scale > view.wholeScale * 1.01 || !isInView(row)) moveTo({ x: xs[row], y: ys[row] });
  if (!isInPanel) byId("explorer").scrollIntoView();
  // The button may just have been replaced, and the keyboard must not lose its place.
  byId("panel").focus({ preventScroll: true });
});

function isInView(row) {
  return screenX(row) > 0 && screenX(row) < view.width && screenY(row) > 0 && screenY(row) < view.height;
}

for (const card of document.querySelectorAll("[data-group]")) {
  const group = Number(card.dataset.group), button = card.querySelector(".show");
  card.style.setProperty("--colour", nthColour(group));
  button.hidden = false;
  button.onclick = () => {
    byId("colour").selectedIndex = 0;
    colourBy(groupColumn);
    showOnly(group);
    moveTo(frameOf(groupRows[group]));
    byId("explorer").scrollIntoView();
    canvas.focus({ preventScroll: true });
  };
}

const colourings = [groupColumn, oddColumn, ...data.columns.filter((column) => !isLong(column))];
byId("colour").append(...colourings.map((column) => element("option", {}, column.name)));
byId("colour").onchange = (event) => colourBy(colourings[event.target.selectedIndex]);
byId("explorer").hidden = false;
colourBy(groupColumn);
resize();
new ResizeObserver(resize).observe(canvas);
