// A case's photos: choosing one, zooming, and the layers over it.

import { $, ask, isTyping, tell } from "./page.js";
import { Zoom } from "./zoom.js";

const PAN = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };

/** Bring the viewer on the page to life, until `signal` says that another case has taken its place. */
export function startViewer(signal) {
  const film = [...document.querySelectorAll(".film button")], photo = $("#photo");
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
  signal.addEventListener("abort", () => fetched.forEach(picture => picture.then(URL.revokeObjectURL, () => {})));

  /** Show or hide the chosen photo's "map" or "outline". */
  async function showLayer(name) {
    const layer = $(`#${name}`), wanted = () => $(`#show-${name}`)?.checked && chosen.dataset[name], address = wanted();
    layer.hidden = true;
    if (!address) return;
    if (name === "map") note("Computing the map…");
    if (!fetched.has(address)) fetched.set(address, ask(address).then(response => response.blob()).then(URL.createObjectURL));
    try {
      const picture = await fetched.get(address);
      if (signal.aborted || wanted() !== address) return;
      Object.assign(layer, { src: picture, hidden: false });
      if (name === "map") note();
    } catch (error) {
      fetched.delete(address);
      if (!signal.aborted && wanted() === address) note(error.message);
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

  const sayWhy = () => ask(photo.src).catch(error => signal.aborted || note(`This photo cannot be shown: ${error.message}.`));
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
  }, { signal });
  choose(film.find(button => button.ariaPressed === "true"));
  if (photo.complete && !photo.naturalWidth) sayWhy();
}
