// The list of sessions, which is a drawer on a narrow screen.

import { api } from "./api.js";
import { $, Keyed, el, setText } from "./dom.js";
import { ago } from "./format.js";

const POLL_MS = 3000;
const LISTED = 200;

function row({ id }) {
  const [title, state] = [el("span.title"), el("span.state")];
  const link = el("a", { href: `#session=${id}` }, title, state);
  const update = (session) => {
    const busy = session.status && session.status !== "idle";
    const doing = session.asks ? "needs approval" : busy ? session.status : session.live && !session.owned && "live elsewhere";
    setText(title, session.title || "New session");
    setText(state, doing || ago(session.updated));
    state.dataset.status = session.asks ? "asks" : (session.status ?? (session.live ? "idle" : "stored"));
    link.ariaCurrent = session.current ? "page" : null;
  };
  return { node: el("li", link), update };
}

export class Sidebar {
  #list = new Keyed($("sessions"), row);
  #sessions = [];
  #current = null;
  #timer;
  #fetching = false;
  #again = false;

  constructor() {
    $("drawer").onclick = () => this.toggle(true);
    $("scrim").onclick = $("sidebar").onclick = () => this.toggle(false);
  }

  get isOpen() {
    return document.body.classList.contains("drawer");
  }

  toggle(open) {
    document.body.classList.toggle("drawer", open);
    $("drawer").ariaExpanded = String(open);
    if (open) $("new").focus();
  }

  select(id) {
    this.#current = id;
    this.#show();
    this.refresh();
  }

  async refresh() {
    if ((this.#again = this.#fetching)) return;
    clearTimeout(this.#timer);
    this.#fetching = true;
    this.#sessions = await api("GET", `/sessions?limit=${LISTED}`).catch(() => this.#sessions);
    this.#fetching = false;
    this.#timer = setTimeout(() => this.refresh(), this.#again ? 0 : POLL_MS);
    this.#show();
  }

  #show() {
    this.#list.show(this.#sessions.map((session) => ({ ...session, current: session.id === this.#current })));
    const asking = this.#sessions.some((session) => session.asks);
    document.title = asking ? "● Approval needed · midturn" : "midturn";
  }
}
