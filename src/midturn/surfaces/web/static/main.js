// The page's start: the token, the address, and the keys that work everywhere.

import { setToken } from "./api.js";
import { dialog, field, reporting } from "./dialogs.js";
import { $, el } from "./dom.js";
import { Screen } from "./screen.js";
import { Sidebar } from "./sidebar.js";

const sidebar = new Sidebar();
let screen = null;
let askingForToken = false;

function route() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (address.has("token")) {
    setToken(address.get("token"));
    address.delete("token");
    history.replaceState(null, "", `#${address}`);
  }
  const id = address.get("session");
  screen?.leave();
  screen = new Screen(id && encodeURIComponent(id), sidebar);
  screen.composer.focus();
  sidebar.select(id);
}

async function askForToken() {
  if (askingForToken) return;
  askingForToken = true;
  const [label, input] = field("Token", { type: "password", required: true, autofocus: true, pattern: "\\s*[!-~]+\\s*" });
  const advice = el("p", "Open the address that ", el("code", "midturn serve"), " printed, or paste its token here.");
  if (await dialog({ title: "The token is missing or wrong", content: [advice, label], confirm: "Connect", cancel: null })) {
    setToken(input.value.trim());
    route();
  }
  askingForToken = false;
}

function onKey(event) {
  if (event.isComposing || document.querySelector("dialog[open], :popover-open")) return;
  if (event.key === "Escape") {
    if (sidebar.isOpen) sidebar.toggle(false);
    else if (!event.repeat) reporting(() => screen.session.escape())();
  } else if (/^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey && !event.target.closest("textarea, select")) {
    $("box").focus(); // typing goes to the box, wherever the focus was
  }
}

addEventListener("hashchange", route);
addEventListener("unauthorized", askForToken);
addEventListener("keydown", onKey);
// A browser allows six connections to a server. Streams of tabs out of sight must not leave Stop waiting for one.
document.addEventListener("visibilitychange", () => (document.hidden ? screen.session.unfollow() : screen.session.follow()));
route();
