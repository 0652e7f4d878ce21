"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("map");
const rows = data.codes.map((_, row) => row);
const vectors = Int8Array.from(atob(data.vectors), (character) => character.charCodeAt(0));
const width = vectors.length / rows.length;
const labels = rows.map((row) => `${data.codes[row]} ${data.names[row]}`);
const searchable = labels.map((label) => label.toLowerCase());
const GREY = "#d5dae1";
const LISTED = 12;
let view = { zoom: 1, x: 0, y: 0 };
let [chosen, cosines, matches, points, colours, order, drag] = [null, null, [], [], [], rows, null];

function dot(a, b) {
  let sum = 0;
  for (let i = 0; i < width; i++) sum += vectors[a * width + i] * vectors[b * width + i];
  return sum;
}

function heat(cosine) {
  const warmth = Math.min(1, Math.max(0, cosine));
  return `hsl(${55 - 60 * warmth} ${Math.min(100, 300 * warmth)}% ${86 - 50 * warmth}%)`;
}

function shade() {
  const by = byId("shade").value;
  let legend;
  if (by === "similarity") {
    colours = rows.map((row) => (cosines ? heat(cosines[row]) : GREY));
    order = cosines ? [...rows].sort((a, b) => cosines[a] - cosines[b]) : rows;
    const scale = [1, 0.75, 0.5, 0.25].map((cosine) => [`cosine ${cosine}`, heat(cosine)]);
    legend = cosines ? [...scale, ["0 or less", heat(0)]] : [["choose a code", GREY]];
  } else {
    const groups = [...new Set(data[by])].filter(Boolean).sort();
    legend = groups.map((group, i) => [group, `hsl(${i * 137.5} 70% ${[42, 60, 30][i % 3]}%)`]);
    const colour = new Map(legend);
    colours = data[by].map((group) => colour.get(group) ?? GREY);
    order = [...rows].sort((a, b) => Boolean(data[by][a]) - Boolean(data[by][b]));
    if (data[by].includes(null)) legend.push(["no class", GREY]);
  }
  byId("legend").replaceChildren(...legend.map(([text, colour]) => {
    const [line, swatch] = [document.createElement("div"), document.createElement("i")];
    swatch.style.background = colour;
    line.append(swatch, text);
    return line;
  }));
  draw();
}

function placed() {
  const layout = data.layouts[byId("layout").value];
  const room = [canvas.clientWidth - (canvas.clientWidth > 700 ? byId("legend").offsetWidth : 0), canvas.clientHeight];
  const [toX, toY] = [0, 1].map((axis) => {
    const low = layout.reduce((least, point) => Math.min(least, point[axis]), Infinity);
    const high = layout.reduce((most, point) => Math.max(most, point[axis]), -Infinity);
    return (value) => (20 + ((value - low) / (high - low || 1)) * (room[axis] - 40)) * view.zoom;
  });
  return layout.map(([x, y]) => [toX(x) + view.x, toY(y) + view.y]);
}

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  points = placed();
  const circle = (row, radius) => {
    pen.beginPath();
    pen.arc(...points[row], radius, 0, 2 * Math.PI);
  };
  for (const row of order) {
    pen.fillStyle = colours[row];
    circle(row, Math.min(5, 2.2 * Math.sqrt(view.zoom)));
    pen.fill();
  }
  for (const row of matches) {
    circle(row, 5);
    pen.stroke();
  }
  if (chosen !== null) {
    pen.lineWidth = 3;
    circle(chosen, 9);
    pen.stroke();
  }
}

function list(id, listed, text) {
  byId(id).replaceChildren(...listed.slice(0, LISTED).map((row) => {
    const button = document.createElement("button");
    button.textContent = text(row);
    button.onclick = () => choose(row);
    return button;
  }));
}

function choose(row) {
  chosen = row;
  cosines = rows.map((other) => dot(row, other) / (Math.sqrt(dot(row, row) * dot(other, other)) || 1));
  byId("chosen").textContent = `Nearest to ${labels[row]}`;
  const others = rows.filter((other) => other !== row).sort((a, b) => cosines[b] - cosines[a]);
  list("nearest", others, (other) => `${cosines[other].toFixed(2)} ${labels[other]}`);
  byId("shade").value = "similarity";
  shade();
}

function under(event) {
  let [best, least] = [null, 10];
  points.forEach(([x, y], row) => {
    const distance = Math.hypot(x - event.offsetX, y - event.offsetY);
    if (distance < least) [best, least] = [row, distance];
  });
  return best;
}

function hover(event) {
  const [row, tip] = [under(event), byId("tip")];
  tip.hidden = row === null;
  if (tip.hidden) return;
  const cosine = cosines && `cosine ${cosines[row].toFixed(2)}`;
  tip.textContent = [labels[row], data.classes[row], cosine].filter(Boolean).join("\n");
  tip.style.left = `${Math.max(0, Math.min(event.offsetX + 12, canvas.clientWidth - 320))}px`;
  tip.style.top = `${Math.min(event.offsetY + 12, canvas.clientHeight - tip.offsetHeight)}px`;
}

byId("search").oninput = (event) => {
  const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
  matches = words.length ? rows.filter((row) => words.every((word) => searchable[row].includes(word))) : [];
  matches.sort((a, b) => labels[a].length - labels[b].length);
  byId("found").textContent = words.length ? `${matches.length} found` : "";
  list("matches", matches, (row) => labels[row]);
  draw();
};
byId("shade").onchange = shade;
byId("layout").onchange = () => {
  view = { zoom: 1, x: 0, y: 0 };
  draw();
};
canvas.onpointerdown = () => (drag = { moved: 0 });
canvas.onpointermove = (event) => {
  if (!drag) return hover(event);
  drag.moved += Math.hypot(event.movementX, event.movementY);
  view.x += event.movementX;
  view.y += event.movementY;
  draw();
};
canvas.onpointerup = (event) => {
  if (drag && drag.moved < 4 && under(event) !== null) choose(under(event));
  drag = null;
};
canvas.onpointerleave = () => {
  drag = null;
  byId("tip").hidden = true;
};
canvas.onwheel = (event) => {
  event.preventDefault();
  const zoom = Math.min(200, Math.max(1, view.zoom * Math.exp(-event.deltaY / 400)));
  const about = (offset, shift) => (zoom === 1 ? 0 : offset - ((offset - shift) * zoom) / view.zoom);
  view = { zoom, x: about(event.offsetX, view.x), y: about(event.offsetY, view.y) };
  draw();
};
onresize = draw;

byId("count").textContent = rows.length.toLocaleString("en");
if (data.chosen === null) shade();
else choose(data.chosen);
