// Trying a visit. The photos go to the server in one request, and stay in this tab alone.

import { $, ask, fill, notify } from "./page.js";

const form = $("#visit"), files = new Map(); // by row of the list
let version = 0; // an answer is shown only while it is the answer to what the form says

function changed() {
  version += 1;
  $("#result").replaceChildren();
  $("#result").ariaBusy = "false";
  $("button.main").disabled = !files.size;
}

function add(added) {
  const all = [...files.values(), ...added], { mostPhotos, mostBytes } = form.dataset;
  if (all.length > mostPhotos || all.reduce((bytes, file) => bytes + file.size, 0) > mostBytes) {
    return notify({ text: `A visit has at most ${mostPhotos} photos and ${mostBytes / 1e6} MB. Choose fewer.`, failed: true });
  }
  $("#notice").hidden = true;
  for (const file of added) {
    const row = $("#row").content.firstElementChild.cloneNode(true);
    row.firstElementChild.textContent = file.name;
    row.querySelector("button").addEventListener("click", () => {
      files.delete(row);
      row.remove();
      changed();
    });
    files.set(row, file);
    $("#chosen").append(row);
  }
  changed();
}

const base64 = file => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve(reader.result.split("base64,").at(-1));
  reader.onerror = () => reject(new Error(`${file.name} cannot be read. If it is a folder, drop the photos in it.`));
  reader.readAsDataURL(file);
});

async function request() {
  const photos = [...files].map(async ([row, file]) => ({
    name: file.name,
    view: row.querySelector("select").value || null,
    content: file.size ? await base64(file) : "",
  }));
  const clinical = [...form.querySelectorAll("[data-clinical]")].map(field => [field.dataset.clinical, field.value]);
  return ask(form.action, { model: form.model.value, photos: await Promise.all(photos), clinical: Object.fromEntries(clinical) });
}

function askForClinicalFields() {
  const model = form.model.value;
  $("#clinical").replaceChildren();
  fill($("#clinical"), ask(`/visit/clinical?${new URLSearchParams({ model })}`), () => model === form.model.value);
}

if (form) {
  const picker = $("#drop input");
  picker.addEventListener("change", () => {
    add([...picker.files]);
    picker.value = "";
  });
  for (const kind of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(kind, event => {
      event.preventDefault(); // or the browser would leave the page to show the file
      document.body.classList.toggle("dragging", kind === "dragover");
      if (kind === "drop") add([...event.dataTransfer.files]);
    });
  }
  form.addEventListener("input", changed);
  form.model.addEventListener("change", askForClinicalFields);
  form.addEventListener("submit", async event => {
    event.preventDefault();
    const asked = (version += 1);
    $("#result").textContent = "The model is looking at the photos…";
    await fill($("#result"), request(), () => asked === version);
    $("#result").scrollIntoView({ block: "nearest" });
  });
  $("#result").addEventListener("input", event => event.currentTarget.style.setProperty("--opacity", event.target.value / 100));
  askForClinicalFields();
}
