// The server renders every page of the console. This script refreshes the elements marked `data-live`,
// handles keyboard shortcuts, and clears a page once the user's session has ended.

const REFRESH_MS = 2000;
const DOUBLE_CLICK_MS = 500;
const FINGER_PX = 60; // Two taps count as a double tap only if they are less than `FINGER_PX` pixels apart.

// An element is not refreshed while it has the focus or the user has selected text in it. An element with
// data-live="always", such as the filter's status, is refreshed anyway, because stale data would mislead.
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

// When the session has ended, remove the message texts from the screen at once, then load the sign-in page.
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

// The sign-in page tells the console's other tabs to check whether their session has ended. Their own
// periodic check may come late, because browsers slow down the timers of hidden tabs.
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
  // The pause before the next refresh grows with the time that this refresh took, so a slow page is fetched
  // less often.
  const pause = 10 * (Date.now() - startedAt);
  setTimeout(keepLive, Math.max(REFRESH_MS, Math.min(pause, 5 * REFRESH_MS)));
}

addEventListener("DOMContentLoaded", () => {
  if (document.querySelector("[data-live], [data-retries]")) setTimeout(keepLive, REFRESH_MS);
});

// If this page is the response to a posted form, replace its history entry with the URL of the form's page,
// so that Back and Reload do not post the form again.
addEventListener("DOMContentLoaded", () => {
  const address = document.body.dataset.postedFrom;
  if (address) history.replaceState(null, "", address);
});

// These listeners stop a form from being posted twice. They also ignore the second click of a double click,
// which could otherwise press a button on the next page.
let isPosting = false;
addEventListener("pageshow", () => (isPosting = false));
addEventListener("submit", (event) => {
  if (!event.target.matches("[method=post]:not([data-repeatable])")) return;
  if (isPosting) event.preventDefault();
  isPosting = true;
});
addEventListener("click", (event) => {
  // Only pointer clicks on a form's buttons and links are checked. `event.detail` is 0 for a key press.
  if (!event.detail || !event.target.closest("[method=post] :is(button, a)")) return;
  const [at, x, y] = JSON.parse(sessionStorage.getItem("click") ?? "[0, 0, 0]");
  const isSecond = Date.now() - at < DOUBLE_CLICK_MS && Math.hypot(event.x - x, event.y - y) < FINGER_PX;
  if (isSecond) event.preventDefault();
  else sessionStorage.setItem("click", JSON.stringify([Date.now(), event.x, event.y]));
});

// A keyboard shortcut answers a review question only while that question is visible on the screen. On a
// keyboard layout with no Latin letters, a key counts as the letter that an English keyboard has in its
// place.
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  // The key name "Process" is not a letter: it means that an input method editor (IME) is handling the key.
  const isLatin = /^[ -~]+$/.test(event.key) && event.key !== "Process";
  const key = (isLatin ? event.key : event.code.replace(/^Key/, "")).toLowerCase();
  const place = document.getElementById("question")?.getBoundingClientRect();
  const bottom = document.querySelector(".answers")?.getBoundingClientRect().top;
  const isSeen = place && Math.min(place.bottom, bottom) - Math.max(place.top, 0) >= 40;
  if (isSeen || key === "u") document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.click();
});
