// What sits above the box: the approval, the side question, jobs and pending messages.

import { showOutput } from "./calls.js";
import { reporting } from "./dialogs.js";
import { diffView } from "./diff.js";
import { $, Keyed, el, icon, iconButton, setText } from "./dom.js";
import { duration, exact } from "./format.js";
import { Markdown } from "./markdown.js";
import { pendingRow } from "./queue.js";

// A click or a key that was meant for whatever stood there before must not approve.
const ARMING_MS = 500;
const JOB_KINDS = { aside: "moved aside", agent: "subagent", background: "background", leftover: "left running" };

export class Panels {
  #session;
  #lists;

  constructor(session, composer) {
    const builders = { approval: approvalCard, question: questionCard, jobs: jobRow, queue: pendingRow };
    this.#session = session;
    this.#lists = {};
    for (const [id, build] of Object.entries(builders)) {
      $(id).replaceChildren();
      this.#lists[id] = new Keyed($(id), (item) => build(item, session, composer));
    }
  }

  get #pending() {
    return this.#session.view?.pending.filter((message) => message.source === "user") ?? [];
  }

  show() {
    const { view } = this.#session;
    this.#lists.approval.show(view?.approval ? [view.approval] : []);
    this.#lists.question.show(view?.question ? [view.question] : []);
    this.#lists.jobs.show(view?.running.filter((each) => each.job) ?? []);
    this.#lists.queue.show(this.#pending);
  }

  /** False if no message is pending. */
  editLast() {
    const row = this.#lists.queue.get(this.#pending.at(-1)?.id);
    row?.edit();
    return Boolean(row);
  }
}

function approvalCard({ id, tool, title, detail, format, rule, asker }, session, composer) {
  const button = (spec, answer, ...label) => {
    const onclick = reporting(() => {
      composer.focus();
      return session.call("POST", `/approvals/${id}`, { answer });
    });
    const node = el(spec, { disabled: true, onclick }, ...label);
    setTimeout(() => (node.disabled = false), ARMING_MS);
    return node;
  };
  const body = format === "diff" ? diffView(detail) : el("pre.output", { tabIndex: 0 }, exact(detail || title));
  const node = el(
    "section.card.approval",
    { ariaLabel: "Approval" },
    el(
      "h3",
      icon("warn"),
      el("span", `Allow ${tool}${asker ? ` for ${asker}` : ""}?`),
      format !== "command" && detail && el("span.title", exact(title)),
    ),
    body,
    el(
      "div.buttons",
      button("button.primary", "yes", "Allow"),
      button("button", "no", "Deny"),
      rule && button("button.always", "always", "Always allow ", el("code", exact(rule))),
      el("span.aside", "or type a steer instead"),
    ),
  );
  return { node };
}

function questionCard({ id, text }, session, composer) {
  const close = () => {
    composer.focus();
    return session.call("DELETE", `/questions/${id}`);
  };
  const onclick = reporting(() => session.call("POST", `/questions/${id}/share`).then(close));
  const share = el("button.quiet.small", { title: "Hand this answer to the main thread", onclick }, "Share");
  const [answer, state] = [new Markdown(), el("p.aside")];
  const node = el(
    "section.card.question",
    { ariaLabel: "Side question" },
    el("h3", icon("ask"), el("span.asked", text), share, iconButton("cross", "Close (Esc)", reporting(close))),
    el("div.answer", answer.node, state),
  );
  const update = (question) => {
    answer.set(question.answer, question.state === "answering");
    setText(state, question.error || (question.answer ? "" : "Thinking…"));
    share.hidden = question.state !== "answered";
  };
  return { node, update };
}

function jobRow({ job }, session) {
  const [kind, age, output] = [el("span.tag"), el("span.aside"), el("pre.output.live")];
  const watch = el("a", { title: "Watch or steer it alone" }, "Open");
  const kill = iconButton("cross", `Kill job ${job.id}`, reporting(() => session.call("DELETE", `/jobs/${job.id}`)));
  const summary = el("summary", icon("spin"), kind, el("span.title", job.title), icon("chevron"));
  const node = el("li.job", el("details.fold", summary, output), el("div.tools", watch, age, kill));
  const update = (running) => {
    const progress = session.progress(running.id);
    setText(kind, `job ${job.id} · ${JOB_KINDS[running.job.kind]}`);
    setText(age, duration(progress.seconds));
    Object.assign(watch, { hidden: !running.job.session, href: `#session=${running.job.session}` });
    showOutput(output, progress.output);
  };
  return { node, update };
}
