// One case: its verdict, similar cases, and moving to another case without loading a whole page.

import { $, alone, ask, fill, moving, notify, save } from "./page.js";
import { startViewer } from "./viewer.js";

const SETTLED = 150; // milliseconds, after which she is looking at a case and not passing through
let shown = new AbortController();
let ahead = new Map(); // the next case's pictures, already loaded, by address

/** A verdict on the label moves on to the next case. After a reading she stays, to see what was hidden. */
function give(form, verdict, value = null) {
  const { target, labels, dataset, case: name } = form.dataset;
  const { id } = $(".film [aria-pressed=true]").dataset;
  const body = { verdict, value, target, labels: JSON.parse(labels), image_id: id, note: form.note.value };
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

const parsed = async address => new DOMParser().parseFromString(await (await ask(address)).text(), "text/html");

async function loadAhead(signal) {
  const pictures = (await parsed($("#next").href)).querySelectorAll(".viewer img[src]");
  if (signal.aborted) return;
  for (const picture of pictures) {
    picture.loading = "eager";
    ahead.set(picture.getAttribute("src"), document.adoptNode(picture));
    picture.decode().catch(() => {}); // the viewer says why, if she goes there
  }
}

function start() {
  shown.abort();
  const { signal } = (shown = new AbortController()), form = $("#verdict"), similar = $("#similar");
  startViewer(signal);
  for (const button of form.querySelectorAll("[type=button]")) button.addEventListener("click", () => give(form, button.value));
  form.addEventListener("submit", event => {
    event.preventDefault();
    give(form, event.submitter.value, new FormData(form).get("value"));
  });
  setTimeout(async () => {
    if (!signal.aborted && $("#next")) await loadAhead(signal).catch(() => {});
    if (!signal.aborted && similar) fill(similar, ask(similar.dataset.source));
  }, SETTLED);
}

// The text is fetched afresh, since another tab may have given a verdict. Only pictures are loaded ahead.
const loadPage = moving.to;
moving.to = async (address, notice) => {
  const page = await parsed(address).catch(() => null), moved = address !== location.href;
  if (!page) {
    if (notice) return notify(notice); // her verdict is saved, and a dead server would hide that
    return loadPage(address);
  }
  // A slot keeps each loaded picture's place: the picture would load again after a stay in the other document.
  for (const picture of page.querySelectorAll(".viewer img[src]")) {
    const source = picture.getAttribute("src"), loaded = ahead.get(source);
    if (!ahead.delete(source)) continue;
    picture.replaceWith(Object.assign(document.createElement("slot"), { loaded }));
  }
  $("main").replaceChildren(...page.querySelector("main").childNodes);
  for (const slot of document.querySelectorAll("main slot")) slot.replaceWith(slot.loaded);
  ahead = new Map();
  document.title = page.title;
  $("#blind").checked = page.querySelector("#blind").checked;
  if (notice) notify(notice);
  else $("#notice").hidden = true;
  start();
  $("main").focus({ preventScroll: true });
  history[moved ? "pushState" : "replaceState"](null, "", address);
  if (moved) scrollTo(0, 0);
};
addEventListener("popstate", () => location.hash || location.reload());
document.addEventListener("click", event => {
  const link = event.target.closest(".case-head a.button");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  alone(() => moving.to(link.href));
});
start();
