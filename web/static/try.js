import { api } from "./api.js";
import { $, el, figure } from "./dom.js";

const NOTICEABLE = 0.05; // In log-odds.
const STRONG = 0.5;
const LISTED = 4;

function highlighted({ text, push }) {
  if (Math.abs(push) < NOTICEABLE) return text;
  return el("span", `${push > 0 ? "spam" : "ham"} ${Math.abs(push) >= STRONG ? "strong" : ""}`, text);
}

function towards(name, direction, pushes) {
  const strongest = pushes
    .filter(({ push }) => push * direction >= NOTICEABLE)
    .sort((a, b) => direction * (b.push - a.push))
    .slice(0, LISTED);
  const list = strongest.map(({ text, push }) => `${text} ${push > 0 ? "+" : "−"}${Math.abs(push).toFixed(1)}`);
  return list.length ? el("p", "muted", `Towards ${name}: ${list.join(", ")}`) : "";
}

$("try").addEventListener("submit", async (event) => {
  event.preventDefault();
  $("try-text").focus(); // Or the next keys would label messages in Review.
  $("try-result").replaceChildren(el("p", "muted", "Asking a worker…"));
  try {
    const { verdict, score, reason, decided_by: why, pieces, words, signs } = await api("explain", { text: $("try-text").value });
    const pushes = [...words, ...signs.map(({ text, push }) => ({ text: `(${text})`, push }))];
    $("try-result").replaceChildren(
      el("p", "", el("b", verdict, verdict), `, score ${figure(score)}${reason ? ` (${reason})` : ""}`),
      el("p", "muted", `Decided by: ${why}.`),
      el("p", "message", ...pieces.map(highlighted)),
      towards("spam", 1, pushes),
      towards("ham", -1, pushes),
    );
  } catch (error) {
    $("try-result").replaceChildren(el("p", "bad", error.message));
  }
});
