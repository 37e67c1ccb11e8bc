// The box, which is never disabled, and its buttons. Each session's draft survives a reload.

import { notify, reporting } from "./dialogs.js";
import { $, icon } from "./dom.js";

const SIDE_QUESTION = /^\s*\/btw(\s+|$)/;
const touchScreen = matchMedia("(pointer: coarse)");

const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);

export const draftKey = (id) => `draft ${id ?? "new"}`;

export class Composer {
  /** Called when the user sends something. */
  onsend = () => {};
  /** Called for Up in an empty box. True if that did something. */
  onup = () => false;
  #box = $("box");
  #session;
  #refused = null;

  constructor(session) {
    this.#session = session;
    this.#box.value = localStorage.getItem(draftKey(session.id)) ?? "";
    this.#box.oninput = () => this.#changed();
    this.#box.onkeydown = (event) => this.#key(event);
    const clicks = {
      send: () => this.#submit("steer"),
      later: () => this.#submit("queue"),
      ask: () => this.#submit("ask"),
      stop: () => session.stop(),
      pause: () => session.inOrder("/pause"),
      resume: () => session.inOrder("/resume"),
    };
    for (const [id, click] of Object.entries(clicks)) {
      $(id).onclick = reporting((event) => {
        this.focus();
        // Resume appears where Stop or Pause was, under the second half of a double click.
        if (id !== "resume" || event.detail < 2) return click();
      });
    }
    this.#changed();
  }

  /** Not on a touch screen, where the keyboard would cover half of the page. */
  focus() {
    if (!touchScreen.matches) this.#box.focus();
  }

  /** Puts text back, before whatever has been typed since. */
  restore(text) {
    const key = draftKey(this.#session.id);
    if (this.#session.left) return localStorage.setItem(key, [text, localStorage.getItem(key)].filter(Boolean).join("\n"));
    this.#box.value = [text, this.#box.value].filter(Boolean).join("\n");
    this.#changed();
  }

  /** Empties the box if it holds just that text. */
  drop(text) {
    if (this.#box.value === text) this.#box.value = "";
    this.#changed();
  }

  show() {
    const { status = "idle", can_resume, running = [] } = this.#session.view ?? {};
    const working = status !== "idle";
    const label = working ? "Steer" : "Send";
    if ($("send").textContent !== label) $("send").replaceChildren(icon(working ? "steer" : "up"), label);
    this.#box.placeholder = working ? "Steer, queue or ask on the side…" : "Give the agent a task…";
    for (const id of ["send", "later", "ask"]) $(id).disabled = !this.#box.value.trim();
    $("later").hidden = !working;
    $("pause").hidden = status !== "working";
    $("resume").hidden = !can_resume;
    $("stop").hidden = !working && !running.some(({ job }) => ["aside", "agent"].includes(job?.kind));
  }

  #changed() {
    const [key, text] = [draftKey(this.#session.id), this.#box.value];
    this.show();
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight}px`;
    localStorage.removeItem(key);
    try {
      if (text) localStorage.setItem(key, text);
    } catch {
      notify("The browser has no room to keep this draft, so a reload would lose it.");
    }
  }

  #key(event) {
    if (event.isComposing) return;
    if (event.key === "ArrowUp" && !this.#box.value && this.onup()) event.preventDefault();
    const how = event.ctrlKey || event.metaKey ? "ask" : event.altKey ? "queue" : "steer";
    if (event.key !== "Enter" || event.shiftKey || (touchScreen.matches && how === "steer")) return;
    event.preventDefault();
    if (event.repeat) return;
    const resumes = !this.#box.value.trim() && this.#session.view?.can_resume;
    reporting(() => (resumes ? this.#session.inOrder("/resume") : this.#submit(how)))();
  }

  async #submit(how) {
    const typed = this.#box.value;
    const text = typed.replace(SIDE_QUESTION, "");
    if (!text.trim()) return;
    // A message whose receipt was lost may have arrived. With the same id, sending it again is harmless.
    const id = this.#refused?.typed === typed ? this.#refused.id : newId();
    const when = how === "queue" ? "turn" : (this.#session.view?.steer_when ?? "now");
    this.#refused = null;
    this.drop(typed);
    this.onsend();
    notify("");
    try {
      if (how === "ask" || text !== typed) await this.#session.inOrder("/questions", { text });
      else await this.#session.inOrder("/messages", { text, when, id });
    } catch (error) {
      this.#refused = { typed, id };
      this.restore(typed);
      throw error;
    }
  }
}
