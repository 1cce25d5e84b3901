// The server renders every page. This keeps the parts marked data-live current, adds the keys,
// and empties a page whose session has ended.

const REFRESH_MS = 2000;
const DOUBLE_CLICK_MS = 500;

function isInUse(part) {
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
  const isSecond = Date.now() - at < DOUBLE_CLICK_MS && Math.hypot(event.x - x, event.y - y) < 8;
  if (isSecond) event.preventDefault();
  else sessionStorage.setItem("click", JSON.stringify([Date.now(), event.x, event.y]));
});

// A key answers only a question that is on the screen.
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const place = document.getElementById("question")?.getBoundingClientRect();
  const isSeen = place && place.top >= 0 && place.top + Math.min(place.height, 60) <= innerHeight;
  if (isSeen || key === "u") document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.click();
});
