// The line under the box: what is going on, what Esc would end, and what has been spent.

import { $, setText } from "./dom.js";
import { capital, count, dollars, dotted } from "./format.js";

const STATUSES = { idle: "Ready", pausing: "Pausing after this step", paused: "Paused", stopping: "Stopping…" };
const ESCAPES = { question: "Esc closes the side question", turn: "Esc stops the turn", jobs: "Esc stops the jobs" };

export function showStatus({ view, offline }) {
  const status = view?.status ?? "idle";
  $("offline").hidden = !offline;
  $("status").dataset.status = view?.approval ? "asks" : status;
  setText($("status"), dotted(STATUSES[status] ?? capital(view.activity), view?.plan && "plan mode"));
  setText($("hint"), ESCAPES[view?.escape] ?? "");
  setText($("usage"), view ? summary(view) : "");
  $("usage").title = view ? breakdown(view.usage) : "";
}

function summary({ model, effort, usage, context_tokens: used, context_window: window }) {
  const context = window ? `${Math.round((100 * used) / window)}% of context` : `${count(used)} in context`;
  const tokens = usage.input_tokens + usage.output_tokens;
  return dotted(usage.cost ? dollars(usage.cost) : tokens && `${count(tokens)} tokens`, used && context, model, effort);
}

const breakdown = (usage) =>
  `${count(usage.input_tokens)} tokens in (${count(usage.cache_read_tokens)} from cache), ${count(usage.output_tokens)} out`;
