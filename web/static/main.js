import { api, setToken } from "./api.js";
import { $, count, el, row } from "./dom.js";
import { isEnough, showMetrics } from "./metrics.js";
import { refillReview } from "./review.js";
import "./try.js";

const REFRESH_MS = 2000;
const HISTORY_MS_PER_POINT = 4; // A day's history is large, and changes slowly.
const main = document.querySelector("main");
let timer;
let history = { points: 0 };

const command = (line) => el("code", "", line);
const notice = (kind, ...parts) => el("p", `notice ${kind}`, ...parts);

function setState(kind, status, notices) {
  $("status").className = `pill ${kind}`;
  $("status").textContent = status;
  $("notices").replaceChildren(...notices.filter(Boolean));
  $("loading").hidden = true;
}

function warmUpNotice({ spam_lessons: spam, ham_lessons: ham, warm_up_lessons: needed }) {
  const bar = el("progress");
  bar.max = 2 * needed;
  bar.value = Math.min(spam, needed) + Math.min(ham, needed);
  const progress = `Warming up: ${spam}/${needed} spam, ${ham}/${needed} ham. Until then every verdict is unsure. `;
  return notice("warn", progress, "Teach it with ", command("smsfilter produce labelled.csv"), " or in Review.", bar);
}

function stalledNotice({ name, stream, unread, age_s: age }) {
  const behind = ` is ${count(unread)} entries behind on ${stream}, the oldest for ${count(age)} s. `;
  const advice = "At max_backlog it stops all producers: start its consumer, or remove it with ";
  return notice("bad", "Consumer group ", command(name), behind, advice, command("XGROUP DESTROY"), ".");
}

function showState(metrics) {
  const coverage = `Only ${Math.round(100 * metrics.label_coverage)}% of recent messages have a label, so the graded figures describe what was reported, not the traffic. `;
  const advice = isEnough(metrics, "audit_") ? "Trust the audit figures, which Review feeds." : "Answer more in Review, which feeds the audit figures.";
  const states = [
    [!metrics.workers, "bad", "No worker"],
    [!metrics.ready, "warn", "Warming up"],
    [metrics.shadow, "warn", "Shadow mode"],
    [metrics.holding, "warn", "Holding back"],
    [true, "good", "Running"],
  ];
  const [, kind, status] = states.find(([applies]) => applies);
  setState(kind, status, [
    !metrics.workers && notice("bad", "No worker is running, so messages wait. Start one: ", command("smsfilter worker")),
    !metrics.ready && warmUpNotice(metrics),
    ...metrics.notices.map((words) => notice("warn", ...words.split("`").map((part, i) => (i % 2 ? command(part) : part)))),
    metrics.ready && metrics.coverage_is_low && notice("warn", coverage, advice),
    ...metrics.groups.filter((group) => group.is_stalled).map(stalledNotice),
  ]);
}

function showDeadLetters(letters, total) {
  const rows = letters.map((letter) => row("td", letter.reason ?? "", letter.id ?? "", letter.text ?? ""));
  const advice = el("p", "muted", `${count(total)} so far. Once its cause is put right, send one again with `, command("smsfilter dead requeue ID"));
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

async function readMetrics() {
  const points = Number($("span").value);
  const isKept = history.points === points && Date.now() < history.until;
  const metrics = await api(`metrics?history=${isKept ? 0 : points}`);
  if (!isKept) history = { points, until: Date.now() + points * HISTORY_MS_PER_POINT, found: metrics.history };
  return { ...metrics, history: history.found };
}

async function refresh() {
  try {
    const [metrics, letters] = await Promise.all([readMetrics(), api("dead"), refillReview()]);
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
  timer = setTimeout(refresh, REFRESH_MS);
}

$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken($("token").value.trim());
  refresh();
});
$("span").addEventListener("change", refresh);
refresh();
