import { api } from "./api.js";
import { $ } from "./dom.js";

const LABELS = { s: "spam", h: "ham" };
const buttons = [...$("review-buttons").children];
const seen = new Set();
const labelled = [];
let queue = [];
let isBusy = false;

export async function refillReview() {
  const [shown] = queue;
  if (shown && (await isGone(shown)) && queue[0] === shown) queue.shift();
  if (!queue.length) {
    const found = await api("review");
    if (!queue.length) queue = found.filter((message) => !seen.has(message.id));
  }
  show();
}

/** Forgotten or expired since it was picked. */
async function isGone({ id }) {
  try {
    return (await api(`messages/${encodeURIComponent(id)}`)).text === null;
  } catch (error) {
    return error.status === 404;
  }
}

function show() {
  const [message] = queue;
  $("review-text").textContent = message?.text ?? "Nothing to review. Unlabelled messages appear here as they come.";
  $("review-text").classList.toggle("muted", !message);
  $("review-sender").textContent = [message?.why, message?.campaign && "Your answer holds for its campaign.", message?.sender && `From ${message.sender}`].filter(Boolean).join(" ");
  for (const button of buttons) button.disabled = button.dataset.key === "u" ? !labelled.length : !message;
}

async function act(key) {
  if (key === "u") {
    await api("labels", { id: labelled.at(-1).id, label: labelled.at(-1).label ?? "undo", scope: labelled.at(-1).campaign && "campaign" });
    queue.unshift(labelled.pop());
    return "Undone.";
  }
  const { id, audit, drawn_before, campaign } = queue[0];
  if (key in LABELS) {
    await api("review", { id, audit, drawn_before, campaign, label: LABELS[key] });
    labelled.push(queue[0]);
  }
  seen.add(queue.shift().id);
  return key in LABELS ? `Labelled as ${LABELS[key]}.` : "Passed over.";
}

async function press(button) {
  if (isBusy || !button || button.disabled) return;
  isBusy = true;
  try {
    $("review-note").textContent = await act(button.dataset.key);
  } catch (error) {
    $("review-note").textContent = `Not saved: ${error.message}`;
  }
  show();
  isBusy = false;
  refillReview().catch(() => {}); // The next refresh reports what is wrong.
}

for (const button of buttons) button.addEventListener("click", () => press(button));
document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("form, select") || document.querySelector("main").hidden;
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  press(buttons.find((button) => button.dataset.key === event.key.toLowerCase()));
});
show();
