// The server renders every page. This keeps the parts marked data-live current, adds the keys,
// and empties a page whose session has ended.

const REFRESH_MS = 2000;
const DOUBLE_CLICK_MS = 500;
const FINGER_PX = 60; // The two taps of a double tap can be this far apart.

// A table waits while someone selects from it. The status never does, since it would mislead.
function isInUse(part) {
  if (part.dataset.live === "always") return false;
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(part);
  return isSelected || part.contains(document.activeElement);
}

function show(problem) {
  const trouble = document.getElementById("trouble");
  if (trouble.textContent !== problem) trouble.textContent = problem;
  trouble.hidden = !problem;
  document.body.classList.toggle("stale", Boolean(problem));
}

// Take the texts off the screen at once, and then load the page that asks for the token.
function leave() {
  const address = document.body.dataset.signedInAt;
  document.body.replaceChildren();
  document.title = "smsfilter";
  if (address) location.replace(address);
  else location.reload();
}

async function checkSession() {
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(15000) };
  const response = await fetch("session", options).catch(() => null);
  if (response?.status === 401) leave();
}

async function watchSession() {
  await checkSession();
  setTimeout(watchSession, REFRESH_MS);
}

// Browsers slow the timers of hidden tabs, so the sign-in page also tells the other tabs to check.
const tabs = new BroadcastChannel("smsfilter-session");
addEventListener("DOMContentLoaded", () => {
  if (document.getElementById("sign-in")) tabs.postMessage("check");
  if (!document.body.dataset.signedInAt) return;
  tabs.onmessage = checkSession;
  document.addEventListener("visibilitychange", () => document.hidden || checkSession());
  setTimeout(watchSession, REFRESH_MS);
});

async function refresh() {
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(15000) };
  const response = await fetch(location.href, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const isWaiting = Boolean(document.querySelector("[data-retries]"));
  if (response.status === 401) return leave();
  if (isWaiting && response.ok) return location.reload();
  if (isWaiting) return;
  if (!response.ok) return show(page.getElementById("problem")?.textContent ?? `The server answers ${response.status}.`);
  show("");
  document.title = page.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && !fresh.isEqualNode(part) && !isInUse(part)) part.replaceWith(fresh);
  }
}

async function keepLive() {
  const startedAt = Date.now();
  if (!document.hidden) await refresh().catch(() => show("smsfilter serve does not answer. This page keeps trying."));
  const pause = 10 * (Date.now() - startedAt); // A costly page comes less often.
  setTimeout(keepLive, Math.max(REFRESH_MS, Math.min(pause, 5 * REFRESH_MS)));
}

addEventListener("DOMContentLoaded", () => {
  if (document.querySelector("[data-live], [data-retries]")) setTimeout(keepLive, REFRESH_MS);
});

// A page that answers a posted form takes its form's address, so that Back and reload post nothing.
addEventListener("DOMContentLoaded", () => {
  const address = document.body.dataset.postedFrom;
  if (address) history.replaceState(null, "", address);
});

// A form is posted once. The second click of a double click can also land on the next page.
let isPosting = false;
addEventListener("pageshow", () => (isPosting = false));
addEventListener("submit", (event) => {
  if (!event.target.matches("[method=post]:not([data-repeatable])")) return;
  if (isPosting) event.preventDefault();
  isPosting = true;
});
addEventListener("click", (event) => {
  if (!event.detail || !event.target.closest("[method=post] :is(button, a)")) return; // Or a key.
  const [at, x, y] = JSON.parse(sessionStorage.getItem("click") ?? "[0, 0, 0]");
  const isSecond = Date.now() - at < DOUBLE_CLICK_MS && Math.hypot(event.x - x, event.y - y) < FINGER_PX;
  if (isSecond) event.preventDefault();
  else sessionStorage.setItem("click", JSON.stringify([Date.now(), event.x, event.y]));
});

// A key answers only a question that is on the screen. On a layout with no Latin letters, a key
// counts as the letter that an English keyboard has in its place.
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const isLatin = /^[ -~]+$/.test(event.key) && event.key !== "Process"; // That is an input method.
  const key = (isLatin ? event.key : event.code.replace(/^Key/, "")).toLowerCase();
  const place = document.getElementById("question")?.getBoundingClientRect();
  const bottom = document.querySelector(".answers")?.getBoundingClientRect().top;
  const isSeen = place && Math.min(place.bottom, bottom) - Math.max(place.top, 0) >= 40;
  if (isSeen || key === "u") document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.click();
});
