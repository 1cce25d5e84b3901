import { historyChart, rocChart } from "./charts.js";
import { $, count, el, figure, row } from "./dom.js";

let latest;
let isSliderTouched = false;

export function showMetrics(metrics) {
  latest = metrics;
  $("namespace").textContent = metrics.namespace;
  showQuality(metrics);
  $("load").replaceChildren(
    tile(count(metrics.throughput), "messages/s"),
    tile(count(metrics.backlog), metrics.backlog ? `waiting, ${count(metrics.backlog_age_s)} s` : "waiting"),
    tile(count(metrics.workers), metrics.workers === 1 ? "worker" : "workers"),
  );
  $("confusion").replaceChildren(
    row("th", "", "Blocked", "Let through"),
    row("td", "Really spam", count(metrics.tp), count(metrics.fn)),
    row("td", "Really ham", count(metrics.fp), count(metrics.tn)),
  );
  showHistory(metrics);
  if (!isSliderTouched) $("threshold").value = 1000 * (metrics.spam_threshold ?? 0.9);
  showThreshold(metrics);
}

$("threshold").addEventListener("input", () => {
  isSliderTouched = true;
  showThreshold(latest);
});

const tile = (value, name) => el("div", "tile", el("b", "", value), el("span", "", name));
export const isEnough = (metrics, prefix) =>
  metrics[`${prefix}tp`] + Math.min(metrics[`${prefix}fp`], metrics[`${prefix}fn`]) >= metrics.fewest_to_show;
const usesAudits = (metrics) => metrics.coverage_is_low && isEnough(metrics, "audit_");

// A figure that rests on too few messages is left out. Its counts and its interval say what is known.
function shareTile(metrics, prefix, name, mistakes) {
  const [right, low, high] = ["tp", `${name}_low`, `${name}_high`].map((field) => metrics[prefix + field]);
  const total = right + metrics[prefix + mistakes];
  const shown = tile(total >= metrics.fewest_to_show ? figure(metrics[prefix + name]) : "too few", name);
  const interval = total ? `; 95%: ${low.toFixed(2)}–${high.toFixed(2)}` : "";
  shown.append(el("small", "", `${count(right)} of ${count(total)}${interval}`));
  return shown;
}

function showQuality(metrics) {
  const block = (prefix, title) => {
    const overall = (name) => figure(isEnough(metrics, prefix) ? metrics[prefix + name] : null);
    const tiles = [
      shareTile(metrics, prefix, "precision", "fp"),
      shareTile(metrics, prefix, "recall", "fn"),
      tile(overall("f1"), "F1"),
      tile(overall("auc"), "AUC"),
    ];
    const size = metrics[`${prefix}window`];
    const heading = el("h2", "", `Last ${count(size)} ${title} ${size === 1 ? "message" : "messages"}`);
    return el("div", "", heading, el("div", "tiles", ...tiles));
  };
  const blocks = [block("", "graded")];
  if (metrics.coverage_is_low) blocks.unshift(block("audit_", "audited"));
  else if (metrics.audit_window) blocks.push(block("audit_", "audited"));
  blocks[1]?.classList.add("lesser");
  $("quality").replaceChildren(...blocks);
}

function showHistory(metrics) {
  const prefix = usesAudits(metrics) ? "audit_" : "";
  const points = [...metrics.history, metrics].filter((point) => point.updated_at);
  $("history-title").textContent = prefix ? "Audit figures over time" : "Over time";
  const hasFigures = points.some((point) => point[`${prefix}window`]);
  const nothing = el("p", "muted", "This chart starts with the first labels after warm-up.");
  $("history").replaceChildren(...(hasFigures ? historyChart(points, prefix) : [nothing]));
}

function showThreshold(metrics) {
  const bins = metrics.spread[usesAudits(metrics) ? "audit" : "window"];
  const from = (lowest) =>
    bins.reduce(([h, s], [bin, ham, spam]) => (bin >= lowest ? [h + ham, s + spam] : [h, s]), [0, 0]);
  const threshold = $("threshold").valueAsNumber;
  const [ham, spam] = from(0);
  const [blocked, caught] = from(threshold);

  $("threshold-value").textContent = figure(threshold / 1000);
  $("what-if").textContent = bins.length
    ? `Precision ${figure(caught / (caught + blocked))}, recall ${figure(caught / spam)}: ` +
      `${count(blocked)} of ${count(ham)} ${usesAudits(metrics) ? "audited " : ""}ham would be blocked.`
    : "Nothing is graded yet.";

  $("roc-title").textContent = usesAudits(metrics) ? "ROC curve of the audits" : "ROC curve";
  const rates = ([h, s]) => [h / ham, s / spam];
  const curve = [...bins.map(([bin]) => rates(from(bin))), [0, 0]];
  const nothing = el("p", "muted", "The curve needs both spam and ham among the graded messages.");
  $("roc").replaceChildren(...(ham && spam ? rocChart(curve, rates([blocked, caught])) : [nothing]));
}
