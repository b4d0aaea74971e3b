// One case: its photos with their layers, the verdict, and similar cases.

import { $, ask, fill, isTyping, save, tell } from "./page.js";
import { Zoom } from "./zoom.js";

const film = [...document.querySelectorAll(".film button")], photo = $("#photo");
const PAN = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };
let chosen;

const zoom = new Zoom($("#stage"), $("#layers"), () => {
  const full = `${chosen.dataset.photo}?size=full`;
  if (zoom.scale > 1 && photo.getAttribute("src") !== full) photo.src = full;
});

function note(message) {
  $("#stage-note").hidden = !message;
  tell($("#stage-note"), message ?? "");
}

const fetched = new Map();

/** Show or hide the chosen photo's "map" or "outline". */
async function showLayer(name) {
  const layer = $(`#${name}`), wanted = () => $(`#show-${name}`)?.checked && chosen.dataset[name], address = wanted();
  layer.hidden = true;
  if (!address) return;
  if (name === "map") note("Computing the map…");
  if (!fetched.has(address)) fetched.set(address, ask(address).then(response => response.blob()).then(URL.createObjectURL));
  try {
    const picture = await fetched.get(address);
    if (wanted() !== address) return;
    Object.assign(layer, { src: picture, hidden: false });
    if (name === "map") note();
  } catch (error) {
    fetched.delete(address);
    if (wanted() === address) note(error.message);
  }
}

function choose(button) {
  chosen = button;
  for (const one of film) one.ariaPressed = one === button;
  const screen = `${button.dataset.photo}?size=screen`;
  if (photo.getAttribute("src") !== screen) photo.src = screen;
  $("#about-photo").replaceChildren(button.querySelector("template").content.cloneNode(true));
  zoom.most = Math.max(8, (4 * button.dataset.width) / $("#stage").clientWidth);
  zoom.by(0);
  note();
  showLayer("map");
  showLayer("outline");
}

const sayWhy = () => ask(photo.src).catch(error => note(`This photo cannot be shown: ${error.message}.`));
photo.addEventListener("error", sayWhy);

// The layers stay as she set them, from case to case.
for (const name of ["map", "outline"]) {
  const box = $(`#show-${name}`);
  if (!box) continue;
  box.checked = sessionStorage[name] === "true";
  box.addEventListener("change", () => {
    sessionStorage[name] = box.checked;
    note();
    showLayer(name);
  });
}
if ($("#opacity")) {
  const apply = () => $("#stage").style.setProperty("--opacity", (sessionStorage.opacity = $("#opacity").value) / 100);
  $("#opacity").value = sessionStorage.opacity ?? $("#opacity").value;
  $("#opacity").addEventListener("input", apply);
  apply();
}

for (const button of film) button.addEventListener("click", () => choose(button));
$("#zoom-in").addEventListener("click", () => zoom.by(1.5));
$("#zoom-out").addEventListener("click", () => zoom.by(1 / 1.5));
$("#fit").addEventListener("click", () => zoom.by(0));
document.addEventListener("keydown", event => {
  if (isTyping(event)) return;
  if (event.key.toLowerCase() === "p") choose(film.at((film.indexOf(chosen) + (event.shiftKey ? -1 : 1)) % film.length));
  else if (event.shiftKey && event.key in PAN) zoom.pan(...PAN[event.key]);
  else return;
  event.preventDefault();
});
choose(film.find(button => button.ariaPressed === "true"));
if (photo.complete && !photo.naturalWidth) sayWhy();

const form = $("#verdict");

/** A verdict on the label moves on to the next case. After a reading she stays, to see what was hidden. */
function give(verdict, value = null) {
  const { target, labels, dataset, case: name } = form.dataset;
  const body = { verdict, value, target, labels: JSON.parse(labels), image_id: chosen.dataset.id, note: form.note.value };
  const words = {
    right: "the label is right",
    wrong: `the label should be ${value}`,
    unsure: "unsure",
    unusable: "the photo is unusable",
    reading: `read as ${value ?? "unsure"}`,
  };
  save(form.action, body, ({ number }) => ({
    next: verdict === "unusable" || verdict === "reading" ? null : $("#next")?.href,
    notice: {
      text: `Saved for ${name}: ${words[verdict]}.`,
      undo: { address: `/datasets/${dataset}/verdicts/${number}/undo`, back: location.href },
    },
  }));
}

for (const button of form.querySelectorAll("[type=button]")) button.addEventListener("click", () => give(button.value));
form.addEventListener("submit", event => {
  event.preventDefault();
  give(event.submitter.value, new FormData(form).get("value"));
});

// This case's own photos come first, and one that she only passes through is not searched for.
const SETTLED = 150; // milliseconds
const similar = $("#similar");
if (similar) addEventListener("load", () => setTimeout(() => fill(similar, ask(similar.dataset.source)), SETTLED));
