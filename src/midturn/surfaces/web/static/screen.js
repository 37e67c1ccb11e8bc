// One session on show: its parts, wired together.

import { Composer, draftKey } from "./composer.js";
import { dialog, field, notify, reporting } from "./dialogs.js";
import { $, el, setText } from "./dom.js";
import { dotted } from "./format.js";
import { Panels } from "./panels.js";
import { toEnd } from "./scroll.js";
import { Session } from "./session.js";
import { showStatus } from "./status.js";
import { redo, rewind, showChanges, undo } from "./timeline.js";
import { Transcript } from "./transcript.js";

const CHANGES_THE_LIST = ["turn_started", "turn_ended", "approval_asked", "approval_settled"];

export class Screen {
  #transcript;
  #panels;
  #frame = 0;
  #clock = setInterval(() => this.#drawSoon(), 1000);

  constructor(id, sidebar) {
    const session = (this.session = new Session(id));
    const composer = (this.composer = new Composer(session));
    this.#panels = new Panels(session, composer);
    this.#transcript = new Transcript({
      rewind: reporting(async (id) => this.#giveBack(await rewind(session, id))),
      fork: reporting((id, text) => this.#fork(id, text)),
      background: reporting(() => session.call("POST", "/background")),
    });
    composer.onup = () => this.#panels.editLast();
    composer.onsend = toEnd;
    session.addEventListener("change", () => this.#drawSoon());
    session.addEventListener("event", ({ detail: event }) => {
      this.#transcript.take(event);
      if (session.view && CHANGES_THE_LIST.includes(event.type)) sidebar.refresh();
    });
    session.addEventListener("created", () => {
      if (session.left) return;
      history.replaceState(null, "", `#session=${session.id}`);
      localStorage.removeItem(draftKey(null));
      composer.drop(null);
      sidebar.select(session.id);
      session.follow();
    });
    session.addEventListener("gone", () => {
      location.replace("#");
      notify(`There is no session ${session.id}.`);
    });
    this.#wireHeader();
    this.#draw();
    toEnd();
    session.follow();
  }

  leave() {
    this.session.left = true;
    this.session.unfollow();
    clearInterval(this.#clock);
    cancelAnimationFrame(this.#frame);
  }

  #wireHeader() {
    const { session, composer } = this;
    const clicks = {
      changes: () => showChanges(session),
      undo: async () => this.#giveBack(await undo(session)),
      redo: async () => composer.drop((await redo(session))?.message.text),
      plan: () => session.call("POST", "/plan", { on: !session.view.plan }),
      model: () => this.#changeModel(),
      compact: () => session.call("POST", "/compact"),
      fork: () => this.#fork(),
      "stop-all": () => session.stop(true),
      close: () => session.call("POST", "/close").then(() => (location.hash = "")),
    };
    for (const [id, click] of Object.entries(clicks)) {
      $(id).onclick = reporting(async () => {
        $("menu").hidePopover();
        await click();
        composer.focus();
      });
    }
  }

  /** A message that was rewound is in the box again, to be reworded. */
  #giveBack(rewound) {
    if (rewound?.conversation) this.composer.restore(rewound.message.text);
    this.composer.focus();
  }

  async #fork(message_id, text) {
    const { id } = await this.session.call("POST", "/fork", { message_id });
    if (text) localStorage.setItem(draftKey(id), text);
    location.hash = `session=${id}`;
  }

  async #changeModel() {
    const { view } = this.session;
    const [modelField, model] = field("Model", { placeholder: `PROVIDER:NAME, now ${view.model}`, autofocus: true });
    const [effortField, effort] = field("Reasoning effort", { placeholder: "low, medium, high or default" });
    const content = [el("p", "It takes effect from the next step."), modelField, effortField];
    if (await dialog({ title: "Change the model", content, confirm: "Change" })) {
      await this.session.call("POST", "/model", { model: model.value.trim() || null, effort: effort.value.trim() || null });
    }
  }

  #drawSoon() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    const { session } = this;
    const { view } = session;
    const { title, parent, canUndo, canRedo } = this.#transcript;
    this.#frame = 0;
    this.#transcript.showLive(session);
    this.#panels.show();
    this.composer.show();
    showStatus(session);
    setText($("title"), title || (session.id && !view ? "" : "New session"));
    setText($("folder"), dotted(view?.folder.split("/").at(-1), session.id));
    $("folder").title = view?.folder ?? "";
    setText($("plan"), view?.plan ? "Leave plan mode" : "Plan mode: only read");
    Object.assign($("parent"), { hidden: !parent, href: `#session=${parent}` });
    $("welcome").hidden = Boolean(session.id && (!view || title || view.status !== "idle"));
    $("actions").hidden = !view || Boolean(parent);
    $("undo").disabled = !canUndo;
    $("redo").hidden = !canRedo;
  }
}
