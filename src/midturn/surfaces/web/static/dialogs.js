// Modal questions, and the line that tells of a failed command.

import { $, el } from "./dom.js";

const NOTICE_MS = 8000;
let noticeTimer;

export function notify(text) {
  Object.assign($("notice"), { textContent: text, hidden: !text });
  clearTimeout(noticeTimer);
  if (text) noticeTimer = setTimeout(notify, NOTICE_MS, "");
}

/** For a click or a key: runs `work`, and shows its failure. */
export const reporting = (work) => async (...args) => {
  try {
    await work(...args);
  } catch (error) {
    notify(error.message);
  }
};

/** True if the button named `confirm` was chosen. Without one, the dialog only shows something. */
export function dialog({ title, content, confirm, cancel = "Cancel", wide = false }) {
  const node = el("dialog", { ariaLabel: title, className: wide ? "wide" : "" });
  const buttons = el(
    "div.buttons",
    cancel && el("button", { type: "button", onclick: () => node.close() }, cancel),
    confirm && el("button.primary", { autofocus: true }, confirm),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    node.close("confirmed");
  };
  node.append(el("form", { onsubmit }, el("h2", title), el("div.content", content), buttons));
  document.body.append(node);
  node.showModal();
  return new Promise((resolve) => {
    node.onclose = () => {
      node.remove();
      resolve(node.returnValue === "confirmed");
    };
  });
}

export function field(label, properties) {
  const input = el("input", { autocomplete: "off", spellcheck: false, ...properties });
  return [el("label.field", label, input), input];
}
