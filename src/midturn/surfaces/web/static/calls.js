// A call in the transcript: its live output while it runs, then its result or its diff.

import { diffSize, diffView } from "./diff.js";
import { el, icon, setText } from "./dom.js";
import { duration, plain } from "./format.js";

const OUTCOMES = {
  ok: ["check", ""],
  error: ["cross", "failed"],
  denied: ["dash", "denied"],
  not_started: ["dash", "not started"],
  interrupted: ["stop", "interrupted"],
  detached: ["steer", "runs on"],
  unknown: ["warn", "outcome unknown"],
};

/** A fold whose body is built only once it is opened, which keeps a long session light. */
export function fold(spec, summary, body) {
  const node = el(`details.fold.${spec}`, el("summary", summary, icon("chevron")));
  node.addEventListener("toggle", () => node.append(body()), { once: true });
  return node;
}

/** Output that keeps its end in sight, unless the reader has scrolled back. */
export function showOutput(pre, text) {
  const atEnd = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 24;
  setText(pre, plain(text).trimEnd());
  if (atEnd) pre.scrollTop = pre.scrollHeight;
}

export class Call {
  node = el("div.call");
  #label;
  #age = el("span.aside");
  #output = el("pre.output.live");

  constructor({ name, title }, toBackground) {
    this.#label = [el("span.name", name), el("span.title", { title }, title)];
    const aside = el("button.small", { title: "Let the turn go on without it", onclick: toBackground }, "To background");
    const slow = ["bash", "sub_agent", "workflow"].includes(name) || name.startsWith("mcp__");
    this.node.append(el("div.head", icon("spin"), this.#label, slow && aside, this.#age), this.#output);
    this.node.dataset.outcome = "running";
  }

  progress({ output, seconds }) {
    setText(this.#age, duration(seconds));
    showOutput(this.#output, output);
  }

  end({ outcome, text, diff, job }) {
    const [symbol, word] = OUTCOMES[outcome];
    const aside = diff ? diffSize(diff) : outcome === "detached" ? `${word} as job ${job?.id}` : word;
    const body = () => (diff ? diffView(diff) : el("pre.output", { tabIndex: 0 }, plain(text).trimEnd()));
    const link = job?.session && el("a", { href: `#session=${job.session}` }, "Open");
    const details = fold("result", [icon(symbol), ...this.#label, link, el("span.aside", aside)], body);
    details.open = Boolean(diff) || outcome === "error";
    this.node.dataset.outcome = outcome;
    this.node.replaceChildren(details);
  }
}
