import { el } from "./dom.js";

const MARGIN = { left: 40, right: 14, top: 14, bottom: 22 };
const SERIES = { precision: "Precision", recall: "Recall", auc: "AUC" };

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Axes from 0 to 1 each way. Ticks are pairs of a place and its name. */
function frame(width, height, label, xTicks, yTicks) {
  const x = (share) => MARGIN.left + share * (width - MARGIN.left - MARGIN.right);
  const y = (share) => height - MARGIN.bottom - share * (height - MARGIN.top - MARGIN.bottom);
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  for (const [at, name] of yTicks) {
    svg.append(
      shape("line", { class: "grid", x1: x(0), x2: x(1), y1: y(at), y2: y(at) }),
      shape("text", { x: x(0) - 6, y: y(at) + 4, "text-anchor": "end" }, name),
    );
  }
  for (const [at, name] of xTicks) {
    const anchor = at === 0 ? "start" : at === 1 ? "end" : "middle";
    svg.append(shape("text", { x: x(at), y: height - 5, "text-anchor": anchor }, name));
  }
  return { svg, x, y };
}

/** `prefix` is "audit_" for the audit figures. An undefined figure leaves a gap. */
export function historyChart(points, prefix) {
  const values = points.flatMap((point) => Object.keys(SERIES).map((name) => point[prefix + name] ?? 1));
  const lowest = values.reduce((low, value) => Math.min(low, value), 0.9);
  const floor = Math.floor(lowest * 10) / 10;
  const start = points[0].updated_at;
  const span = Math.max(1, points.at(-1).updated_at - start);
  const { svg, x, y } = frame(
    780,
    220,
    "Precision, recall and AUC over time",
    [0, 0.5, 1].map((at) => [at, new Date(start + at * span).toLocaleTimeString()]),
    [0, 0.5, 1].map((at) => [at, (floor + at * (1 - floor)).toFixed(2)]),
  );
  const when = (point) => x((point.updated_at - start) / span);

  points.forEach((point, index) => {
    if (!index || point.drifts <= points[index - 1].drifts) return;
    svg.append(
      shape("line", { class: "drift", x1: when(point), x2: when(point), y1: y(0), y2: y(1) }),
      shape("text", { x: when(point), y: 10, "text-anchor": "middle" }, "drift"),
    );
  });
  for (const name of Object.keys(SERIES)) {
    const steps = points.map((point, index) => {
      const value = point[prefix + name];
      if (value === null) return "";
      const place = `${when(point)} ${y((value - floor) / (1 - floor))}`;
      return points[index - 1]?.[prefix + name] == null ? `M${place} L${place}` : `L${place}`;
    });
    svg.append(shape("path", { class: `series ${name}`, d: steps.join(" ") }));
  }
  const legend = Object.entries(SERIES).map(([name, title]) => el("span", name, `━ ${title}`));
  return [svg, el("p", "legend", ...legend)];
}

/** Points are [share of ham blocked, recall]. The scale is a root, since the left edge matters most. */
export function rocChart(points, marked) {
  const { svg, x, y } = frame(
    360,
    230,
    "ROC curve",
    [0, 0.01, 0.1, 0.5, 1].map((share) => [Math.sqrt(share), `${share * 100}%`]),
    [0, 0.5, 1].map((share) => [share, `${share * 100}%`]),
  );
  const place = ([ham, spam]) => [x(Math.sqrt(ham)), y(spam)];
  const [cx, cy] = place(marked);
  svg.append(
    shape("polyline", { class: "series precision", points: points.map(place).join(" ") }),
    shape("circle", { class: "spam", cx, cy, r: 4.5 }),
  );
  return [svg, el("p", "muted", "Spam caught against ham blocked. The dot is the slider’s threshold.")];
}
