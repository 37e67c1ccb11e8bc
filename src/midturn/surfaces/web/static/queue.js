// A pending message, which can be edited, given another time or withdrawn until it goes.

import { reporting } from "./dialogs.js";
import { el, icon, iconButton, setText } from "./dom.js";

const WHEN = { now: "Now", step: "After this step", turn: "After this turn" };

export function pendingRow(message, session, composer) {
  const path = `/messages/${encodeURIComponent(message.id)}`;
  const words = el("span.words");
  const parked = el("span.tag", { title: "It goes when you resume" }, "parked");
  const when = el(
    "select",
    { ariaLabel: "When it goes", onchange: reporting(() => session.call("PATCH", path, { when: when.value })) },
    Object.entries(WHEN).map(([value, label]) => el("option", { value }, label)),
  );
  const withdraw = reporting(() => {
    composer.focus();
    return session.call("DELETE", path);
  });
  const tools = el("div.tools", when, iconButton("edit", "Edit", edit), iconButton("cross", "Withdraw", withdraw));
  const node = el("li.pending", icon("queue"), parked, words, tools);
  let editor = null;

  function edit() {
    if (editor) return editor.focus();
    editor = el("textarea", { value: message.text, rows: 1, ariaLabel: "Pending message", onkeydown, onblur: save });
    words.replaceWith(editor);
    editor.focus();
    editor.selectionStart = editor.value.length;
  }

  /** Ends the editing, and gives the text if it was changed. */
  function finish() {
    const ending = editor;
    editor = null;
    if (!ending) return null;
    ending.onblur = null;
    ending.replaceWith(words);
    return ending.value.trim() && ending.value !== message.text ? ending.value : null;
  }

  function onkeydown(event) {
    if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) return;
    event.preventDefault();
    event.stopPropagation();
    event.key === "Enter" ? save() : finish();
    composer.focus();
  }

  /** An edit that loses the race against delivery is not lost: it lands in the box. */
  const save = reporting(async () => {
    const text = finish();
    try {
      if (text) await session.call("PATCH", path, { text });
    } catch (error) {
      composer.restore(text);
      throw error;
    }
  });

  function update(latest) {
    if (latest.when !== when.dataset.shown) when.value = when.dataset.shown = latest.when;
    message = latest;
    parked.hidden = !message.parked;
    setText(words, message.text.slice(0, 1000));
  }

  return { node, update, edit, leave: save };
}
