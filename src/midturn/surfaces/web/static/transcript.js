// The conversation: an item for each record that tells of something, and below them the reply being written.

import { Call, fold } from "./calls.js";
import { $, el, icon, iconButton, setText } from "./dom.js";
import { count, dollars, dotted, duration, plural } from "./format.js";
import { Markdown } from "./markdown.js";

const CUTS = {
  steer: "cut short by a steer",
  stop: "cut short",
  error: "cut short by a failed connection",
  length: "cut short by the output limit",
};
const SOURCES = { system: "Note to the agent", "agent-message": "Message from an agent" };
const LOST = "The program ended while this ran. It may have had effects.";

const joined = (parts, type) => parts.flatMap((part) => (part.type === type ? [part.text] : [])).join("");
const note = (kind, symbol, ...content) => el(`div.note.${kind}`, icon(symbol), el("span", ...content));
const remark = (label, text) => fold("remark", el("span", label), () => el("div.words", text));

export class Transcript {
  title = "";
  parent = null;
  #root = $("transcript");
  #actions;
  #calls = new Map();
  #jobs = new Map();
  #warnings = new Set();
  #undone = [];
  #turnOpen = false;
  #midWork = false;
  #reply;
  #thought;

  /** `actions` has rewind(id), fork(id) and background(). */
  constructor(actions) {
    this.#actions = actions;
    this.#root.replaceChildren();
    this.#newDraft();
  }

  get canUndo() {
    return this.#root.querySelector(".user") !== null;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  take(event) {
    switch (event.type) {
      case "created":
        return (this.parent = event.parent);
      case "opened":
        return this.#lostTurn();
      case "snapshot":
        if (event.view.status === "idle") this.#lostTurn();
        return event.view.warnings.forEach((text) => this.#warnings.has(text) || this.#warn(text));
      case "turn_started":
        this.#turnOpen = true;
        return (this.#midWork = event.cause === "resume");
      case "delivered":
        event.messages.forEach((message) => this.#message(message));
        return (this.#midWork = true);
      case "replied":
        return this.#replied(event);
      case "call_started":
        return this.#calls.set(event.call_id, this.#call(event));
      case "call_ended":
        return this.#callEnded(event);
      case "job_started":
        return this.#jobs.set(event.job.id, event.job);
      case "job_ended":
        return this.#jobEnded(event);
      case "turn_ended":
        return this.#turnEnded(event);
      case "retrying":
        return this.#add(note("warning", "warn", `${event.cause} Retry ${event.attempt} of ${event.of}.`));
      case "warned":
        return this.#warn(event.text);
      case "compacted":
        return this.#add(remark("The history was compacted", event.text));
      case "mode_changed":
        return this.#add(note("plain", "dash", event.plan ? "Plan mode is on: the agent only reads." : "Plan mode is off."));
      case "rewound":
        return this.#rewound(event);
      case "redone":
        return this.#redone();
    }
  }

  showLive(session) {
    const { text = "", thinking = "" } = session.view ?? {};
    this.#reply.set(text, true);
    this.#thought.hidden = !thinking || Boolean(text);
    setText(this.#thought.firstChild, thinking.slice(-1000).trim());
    for (const [id, call] of this.#calls) call.progress(session.progress(id));
  }

  #add(node) {
    this.#root.append(node);
  }

  #newDraft() {
    this.#reply = new Markdown();
    this.#thought = el("div.thought", { hidden: true }, el("div.words"));
    $("draft").replaceChildren(this.#thought, this.#reply.node);
  }

  #message({ id, text, source, images }) {
    if (source in SOURCES) this.#add(remark(SOURCES[source], text));
    if (source !== "user") return; // a job's notice repeats what its end has shown
    this.title ||= text.slice(0, 200);
    this.#undone = [];
    const tools = el(
      "div.tools",
      iconButton("undo", "Rewind to before this message", () => this.#actions.rewind(id)),
      iconButton("fork", "Fork from before this message", () => this.#actions.fork(id, text)),
    );
    const bubble = el(
      "div.bubble",
      this.#midWork && el("span.label", icon("steer"), "Steer"),
      el("div.words", text),
      images.length && el("span.label", plural(images.length, "image")),
    );
    const node = el("div.user", tools, bubble);
    node.dataset.id = id;
    this.#add(node);
  }

  /** The draft's own element moves up, so nothing flickers and a selection in it survives. */
  #replied({ parts, cut }) {
    const [text, thinking] = [joined(parts, "text"), joined(parts, "thinking")];
    if (thinking.trim()) this.#add(remark("Thinking", thinking.trim()));
    if (text.trim()) {
      this.#reply.set(text);
      this.#add(el("div.reply", this.#reply.node, cut && el("span.cut", CUTS[cut])));
    }
    this.#newDraft();
  }

  #call(event) {
    const call = new Call(event, this.#actions.background);
    this.#add(call.node);
    return call;
  }

  #callEnded(event) {
    const call = this.#calls.get(event.result.call_id) ?? this.#call(event);
    this.#calls.delete(event.result.call_id);
    call.end({ ...event.result, diff: event.diff, job: this.#jobs.get(event.job_id) });
    if (event.result.outcome !== "detached") this.#jobs.delete(event.job_id); // its end has been shown
  }

  #jobEnded(event) {
    const job = this.#jobs.get(event.job_id);
    if (job) this.#call({ name: `job ${job.id}`, title: event.title }).end({ ...event, job });
  }

  #turnEnded({ reason, detail, seconds, usage, jobs }) {
    this.#turnOpen = false;
    const tokens = usage.input_tokens + usage.output_tokens;
    const spent = dotted(seconds >= 1 && duration(seconds), tokens && `${count(tokens)} tokens`, usage.cost && dollars(usage.cost));
    const spared = jobs.length && `still running: ${jobs.map((job) => `job ${job.id}`).join(", ")}`;
    if (reason === "done") this.#add(note("plain", "check", dotted("Done", spent)));
    else if (reason === "stopped") this.#add(note("plain", "stop", dotted("Stopped", detail, spent, spared)));
    else this.#add(note(reason === "error" ? "failure" : "warning", "warn", detail));
  }

  /** A turn that has no end was cut by a crash, or by the fork that copied it. */
  #lostTurn() {
    for (const call of this.#calls.values()) call.end({ outcome: "unknown", text: LOST });
    this.#calls.clear();
    if (this.#turnOpen) this.#add(note("plain", "stop", "The turn broke off here."));
    this.#turnOpen = false;
  }

  #warn(text) {
    this.#warnings.add(text);
    this.#add(note("warning", "warn", text));
  }

  #rewound({ message_id, conversation, files }) {
    const nodes = [...this.#root.children];
    const at = conversation ? nodes.findIndex((node) => node.dataset.id === message_id) : -1;
    const removed = at < 0 ? [] : nodes.slice(at);
    for (const node of removed) node.remove();
    const changed = Object.keys(files).length;
    const marker = note("plain", "undo", dotted(conversation && "Rewound to here", changed && `${plural(changed, "file")} put back`) || "No file had changed");
    this.#undone.push({ marker, removed });
    this.#add(marker);
  }

  #redone() {
    const { marker, removed } = this.#undone.pop() ?? {};
    for (const node of removed ?? []) marker.before(node);
    marker?.remove();
  }
}
