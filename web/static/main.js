import { api, setToken } from "./api.js";
import { $, count, el, row } from "./dom.js";
import { showMetrics } from "./metrics.js";
import { refillReview } from "./review.js";
import "./try.js";

const WARM_UP = 20;
const REFRESH_MS = 2000;
const LONG_SPAN_REFRESH_MS = 30_000;
const main = document.querySelector("main");
let timer;

const command = (line) => el("code", "", line);
const notice = (kind, ...parts) => el("p", `notice ${kind}`, ...parts);

function setState(kind, status, notices) {
  $("status").className = `pill ${kind}`;
  $("status").textContent = status;
  $("notices").replaceChildren(...notices.filter(Boolean));
  $("loading").hidden = true;
}

function warmUpNotice({ spam_lessons: spam, ham_lessons: ham }) {
  const bar = el("progress");
  bar.max = 2 * WARM_UP;
  bar.value = Math.min(spam, WARM_UP) + Math.min(ham, WARM_UP);
  const progress = `Warming up: ${spam}/${WARM_UP} spam, ${ham}/${WARM_UP} ham. Until then every verdict is unsure. `;
  return notice("warn", progress, "Teach it with ", command("smsfilter produce labelled.csv"), " or in Review.", bar);
}

function showState(metrics) {
  const coverage = `Only ${Math.round(100 * metrics.label_coverage)}% of recent messages have a label, so the graded figures describe what was reported, not the traffic. `;
  const [kind, status] = !metrics.workers ? ["bad", "No worker"] : metrics.ready ? ["good", "Running"] : ["warn", "Warming up"];
  setState(kind, status, [
    !metrics.workers && notice("bad", "No worker is running, so messages wait. Start one: ", command("smsfilter worker")),
    !metrics.ready && warmUpNotice(metrics),
    metrics.ready && metrics.coverage_is_low && notice("warn", coverage, "Trust the audit figures, which Review feeds."),
  ]);
}

function showDeadLetters(letters, total) {
  const rows = letters.map((letter) => row("td", letter.reason ?? "", letter.id ?? "", letter.text ?? ""));
  const advice = el("p", "muted", `${count(total)} so far. To send them again: `, command("smsfilter dead requeue"));
  const table = el("table", "", row("th", "Reason", "Id", "Text"), ...rows);
  $("dead").replaceChildren(...(rows.length ? [table, advice] : [el("p", "muted", "None. Refused entries appear here.")]));
}

function showFailure(error) {
  const needsToken = error.status === 401 || error.status === 403;
  $("login").hidden = !needsToken;
  main.classList.add("stale");
  if (needsToken) {
    main.hidden = true;
    setState("warn", "Locked", [sessionStorage.getItem("token") && notice("bad", "That is not the teaching token.")]);
  } else if (error.status === 503) {
    const advice = ". Callers get “unsure” meanwhile. Start Redis again, or check SMSFILTER_REDIS_URL. This page keeps trying.";
    setState("bad", "Redis is down", [notice("bad", error.message.replace(/\.$/, ""), advice)]);
  } else {
    setState("bad", "Offline", [notice("bad", error.message)]);
  }
}

async function refresh() {
  const points = Number($("span").value);
  try {
    const [metrics, letters] = await Promise.all([api(`metrics?history=${points}`), api("dead"), refillReview()]);
    showState(metrics);
    showMetrics(metrics);
    showDeadLetters(letters, metrics.dead);
    main.hidden = false;
    main.classList.remove("stale");
    $("login").hidden = true;
  } catch (error) {
    showFailure(error);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, points > 1000 ? LONG_SPAN_REFRESH_MS : REFRESH_MS);
}

$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken($("token").value.trim());
  refresh();
});
$("span").addEventListener("change", refresh);
refresh();
