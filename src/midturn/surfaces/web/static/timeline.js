// Undo, redo, rewind and the turn's changes. Each first shows what would change, and asks.

import { dialog, notify } from "./dialogs.js";
import { diffView } from "./diff.js";
import { el } from "./dom.js";
import { plural } from "./format.js";

const FILES_LISTED = 200;
const ACTIONS = { restore: "restored", delete: "deleted", recreate: "brought back" };
const SCOPES = { both: "Conversation and files", conversation: "Conversation only", files: "Files only" };

function fileList(rows) {
  const items = rows.slice(0, FILES_LISTED).map(([path, action]) => el("li", el("code", path), el("span", action)));
  const more = rows.length - items.length;
  return rows.length && el("ul.files", { tabIndex: 0 }, items, more && el("li", `and ${plural(more, "more file")}`));
}

function describe({ files, left_alone, note }) {
  const rows = [
    ...left_alone.map((path) => [path, "left alone: changed since"]),
    ...files.map(({ path, action }) => [path, ACTIONS[action]]),
  ];
  return el("div", fileList(rows) || (!note && el("p", "No file changes.")), note && el("p", note));
}

const quote = (plan) => el("blockquote", plan.message.text.slice(0, 1000));

/** A preview goes stale while its dialog is open, so files that were skipped after all are named. */
function tellSurprises(plan, done) {
  const skipped = done.left_alone.filter((path) => !plan.left_alone.includes(path));
  if (skipped.length) notify(`Left alone, having changed meanwhile: ${skipped.join(", ")}`);
  return done;
}

/** These give what was done, or nothing if the user declined. */
export async function undo(session) {
  const plan = await session.call("POST", "/undo", { preview: true });
  const stops = session.view.status !== "idle" && "This stops the turn first. ";
  const content = [el("p", stops, "The session goes back to before:"), quote(plan), describe(plan)];
  if (await dialog({ title: "Undo the last turn?", content, confirm: "Undo" })) {
    // By its message, since a follow-up may have begun another turn while the dialog was open.
    return tellSurprises(plan, await session.call("POST", "/rewind", { message_id: plan.message.id }));
  }
}

export async function redo(session) {
  const plan = await session.call("POST", "/redo", { preview: true });
  const content = [el("p", "This brings back what followed:"), quote(plan), describe(plan)];
  if (await dialog({ title: "Take the undo back?", content, confirm: "Redo" })) {
    return tellSurprises(plan, await session.call("POST", "/redo"));
  }
}

export async function rewind(session, message_id) {
  const plan = await session.call("POST", "/rewind", { message_id, preview: true });
  const files = describe(plan);
  let what = "both";
  const choice = ([value, label]) => {
    const onchange = () => (files.hidden = (what = value) === "conversation");
    return el("label", el("input", { type: "radio", name: "what", checked: value === what, onchange }), label);
  };
  const content = [quote(plan), el("div.choices", Object.entries(SCOPES).map(choice)), files];
  if (await dialog({ title: "Rewind to before this message?", content, confirm: "Rewind" })) {
    return tellSurprises(plan, await session.call("POST", "/rewind", { message_id, what }));
  }
}

export async function showChanges(session) {
  const { diff } = await session.call("GET", "/diff");
  const content = diff ? diffView(diff, { names: true }) : el("p", "No file has changed.");
  await dialog({ title: "The latest turn's changes", content, cancel: "Close", wide: Boolean(diff) });
}
