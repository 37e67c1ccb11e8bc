// Calling the user back to a session that asks, or whose turn has ended: in the tab's title, and by the browser.

import { $ } from "./dom.js";

const NEWS = { approval: "Approval needed", failed: "The turn failed", idle: "The turn has ended" };
let known = null;

// Browsers have no notifications for a page that is neither on loopback nor behind TLS.
const permission = () => globalThis.Notification?.permission;
const offer = () => ($("notify").hidden = permission() !== "default");

/** Takes each new list of the sessions. */
export function callBack(sessions, current) {
  document.title = sessions.some(({ state }) => state === "approval") ? `● ${NEWS.approval} · midturn` : "midturn";
  const before = known;
  known = new Map(sessions.map(({ id, state }) => [id, state]));
  for (const { id, title, state } of permission() === "granted" && before ? sessions : []) {
    const isNews = state !== before.get(id) && (state === "approval" || ["working", "approval"].includes(before.get(id)));
    if (!isNews || !NEWS[state] || (id === current && document.hasFocus())) continue;
    new Notification(NEWS[state], { body: title, tag: id, icon: "icon.svg" }).onclick = () => {
      location.hash = `session=${id}`;
      window.focus();
    };
  }
}

$("notify").onclick = () => Notification.requestPermission().then(offer);
offer();
