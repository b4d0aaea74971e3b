// What every page does: the reviewer's name, blind mode, keys, requests, notices and undo.

export const $ = selector => document.querySelector(selector);

const YEAR = 365 * 24 * 3600;
const remember = (name, value) => {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=${YEAR}; samesite=lax`;
};
$("#reviewer").addEventListener("input", event => remember("colpo_reviewer", event.target.value));
$("#reviewer").addEventListener("keydown", event => event.key === "Enter" && event.target.blur());
$("#reviewer").addEventListener("change", () => $("#blind").checked && location.reload()); // what she has read differs
$("#blind").addEventListener("change", event => {
  remember("colpo_blind", event.target.checked ? "1" : "0");
  location.reload();
});

/** The server's response, or an Error with its message. With a body, it is a POST. */
export async function ask(address, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, body ? post : {}).catch(() => {
    throw new Error("colpo does not answer. Start `colpo review` again, open its link, and come back to this tab.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Put a message into an element as text, with what stands between backticks as code. */
export function tell(element, message) {
  const piece = (text, n) => (n % 2 ? Object.assign(document.createElement("code"), { textContent: text }) : text);
  element.replaceChildren(...message.split("`").map(piece));
}

/** Fill an element with a part of a page that the server renders and escapes, or with why there is none. */
export async function fill(element, request, isCurrent = () => true) {
  element.ariaBusy = "true";
  const message = Object.assign(document.createElement("p"), { className: "caution" });
  const html = await request.then(response => response.text()).catch(error => tell(message, error.message));
  if (!isCurrent()) return;
  if (html === undefined) element.replaceChildren(message);
  else element.innerHTML = html;
  element.ariaBusy = "false";
}

export function notify({ text, undo, failed = false }) {
  const notice = $("#notice"), button = notice.querySelector("button");
  tell(notice.firstElementChild, text);
  notice.classList.toggle("failed", failed);
  button.hidden = !undo;
  button.dataset.undo = undo?.address ?? "";
  button.dataset.back = undo?.back ?? "";
  notice.hidden = false;
}

/** How an address is opened, with a notice to show there. A page may replace it with a quicker way. */
export const moving = {
  async to(address, notice) {
    if (notice) sessionStorage.notice = JSON.stringify(notice);
    if (address === location.href) location.reload();
    else location.assign(address);
    await new Promise(resolve => addEventListener("pagehide", resolve));
  },
};

let busy = false;

/** Run a step unless one is under way. A key that is pressed meanwhile must not judge a case that she has not seen. */
export async function alone(step) {
  if (busy) return;
  busy = true;
  await step().finally(() => (busy = false));
}

/** Send a change. `then` makes the next page's address and notice from the answer. */
export const save = (address, body, then) => alone(async () => {
  let answer;
  try {
    answer = await (await ask(address, body)).json();
  } catch (error) {
    notify({ text: `Not saved. ${error.message}`, failed: true });
    if (!$("#reviewer").value.trim()) $("#reviewer").focus();
    return;
  }
  const { next, notice } = then(answer);
  await moving.to(next || location.href, notice);
});

addEventListener("pageshow", event => event.persisted && location.reload());
if (sessionStorage.notice) notify(JSON.parse(sessionStorage.notice));
delete sessionStorage.notice;

document.addEventListener("click", event => {
  const { undo, back } = event.target.closest("[data-undo]")?.dataset ?? {};
  if (undo) save(undo, {}, () => ({ next: back, notice: { text: "Undone." } }));
});

/** Whether a key press is meant for the control that has the focus. */
export function isTyping({ target, key, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey || altKey) return true;
  if (target.matches("[type=radio], [type=range]")) return key.startsWith("Arrow");
  return target.matches("textarea, select, input:not([type=checkbox])");
}

let number = { digits: "", time: 0 };

/** The key's name. Digits that follow each other within a second are one number, so that 10 is not 0. */
function named({ key, timeStamp }) {
  if (!/^\d$/.test(key)) return key.length === 1 ? key.toLowerCase() : key;
  const longer = timeStamp - number.time < 1000 && withKey(number.digits + key);
  number = { digits: longer ? number.digits + key : key, time: timeStamp };
  return number.digits;
}

const withKey = key => [...document.querySelectorAll("[data-key]")].find(one => one.dataset.key.split(" ").includes(key));

// An element names its keys in `data-key`. A held key does not repeat, or it would judge case after case.
document.addEventListener("keydown", event => {
  if (event.key === "Escape") event.target.blur();
  if (isTyping(event) || (event.shiftKey && event.key.startsWith("Arrow"))) return;
  const element = withKey(named(event));
  if (!element || element.closest("[hidden]")) return;
  event.preventDefault();
  if (event.repeat) return;
  if (element.disabled) for (const other of element.form.elements) other.checked = false; // or Enter would save another
  if (element.matches("textarea, [type=radio]")) element.focus();
  element.click();
});

// A filter's address holds only what was chosen. A menu that is set by mouse or touch applies at once.
const filters = $("form.filters");
let byPointer = false;
filters?.addEventListener("pointerdown", () => (byPointer = true));
filters?.addEventListener("keydown", () => (byPointer = false));
filters?.addEventListener("change", event => byPointer && event.target.matches("select") && filters.requestSubmit());
filters?.addEventListener("submit", event => {
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value)).toString();
  location.assign(filters.action + (query && `?${query}`));
});
