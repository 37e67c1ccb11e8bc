// Undo, redo, rewind and the turn's changes. Each shows what would change, asks, and then does exactly that.

import { dialog, notify } from "./dialogs.js";
import { diffView } from "./diff.js";
import { el } from "./dom.js";
import { plural, typed } from "./format.js";

const FILES_LISTED = 200;
const ACTIONS = { restore: "restored", delete: "deleted", recreate: "brought back" };
const SCOPES = { both: "Conversation and files", conversation: "Conversation only", files: "Files only" };

const fate = ({ action, merged }) => ACTIONS[action] + (merged ? ", keeping others' changes" : "");
const row = (name, what) => el("li", el("code", name), el("span", what));

function list(label, things, toRow) {
  const more = things.length - FILES_LISTED;
  const rows = things.slice(0, FILES_LISTED).map(toRow);
  return things.length && el("ul.files", { tabIndex: 0, ariaLabel: label }, rows, more > 0 && el("li", `and ${more} more`));
}

/** Adds to `picked` and takes from it as boxes are ticked. None is ticked at first. */
function unsureList(files, picked) {
  const boxes = new Map();
  const tick = (paths, on) => {
    for (const path of paths) on ? picked.add(path) : picked.delete(path);
    for (const [path, box] of boxes) box.checked = picked.has(path);
    all.checked = picked.size === files.length;
  };
  const box = (paths) => el("input", { type: "checkbox", onchange: ({ target }) => tick(paths, target.checked) });
  const all = box(files.map(({ path }) => path));
  const toRow = (file) => {
    boxes.set(file.path, box([file.path]));
    return el("li", el("label", boxes.get(file.path), el("code", file.path)), el("span", `${fate(file)} if ticked`));
  };
  return el(
    "fieldset.unsure",
    el("legend", "Unsure who changed these"),
    el("p", "They may be yours, so they stay unless you tick them."),
    list("Unsure", files, toRow),
    files.length > 1 && el("label", all, `All ${plural(files.length, "file")}`),
  );
}

function describe({ files, unsure, left_alone, uncovered, commits, note }, picked) {
  const staying = [
    ...left_alone.map((path) => [path, "left alone, so that no change is lost"]),
    ...uncovered.map((path) => [path, "left alone: not covered"]),
    ...commits.map((commit) => [commit, "this commit stays"]),
  ];
  const parts = [
    list("Going back", files, (file) => row(file.path, fate(file))),
    unsure.length && unsureList(unsure, picked),
    list("Staying", staying, ([name, why]) => row(name, why)),
    note && el("p", note),
  ];
  return el("div.plan", parts.some(Boolean) ? parts : el("p", "No file goes back."));
}

/** Gives what was done, or nothing if the user declined. A plan that has gone stale is shown again, and not done. */
async function askAndDo(session, route, { title, lead, confirm, fields = {}, scopes = false }) {
  const preview = () => session.call("POST", route, { ...fields, preview: true });
  let shown = await preview();
  for (;;) {
    let picked = new Set();
    let files = describe(shown, picked);
    // Until another scope's list is on show, a confirmation names the old plan and comes back stale.
    const choose = async (what) => {
      fields.what = what;
      const next = await preview().catch((error) => notify(error.message));
      if (next && fields.what === what) files.replaceWith((files = describe((shown = next), (picked = new Set()))));
    };
    const scope = ([what, label]) =>
      el("label", el("input", { type: "radio", name: "what", checked: what === fields.what, onchange: () => choose(what) }), label);
    const content = [
      shown.stale && el("p.stale", { role: "alert" }, "That plan no longer held, so no file was touched. This is the new one."),
      el("p", session.view.status !== "idle" && "This stops the turn first. ", lead(shown)),
      el("blockquote", typed(shown.message).slice(0, 1000)),
      scopes && el("div.choices", Object.entries(SCOPES).map(scope)),
      files,
    ];
    const alone = shown.files_gone && shown.conversation && !scopes;
    if (!(await dialog({ title, content, confirm: alone ? `${confirm} the conversation alone` : confirm }))) return;
    const pick = picked.size ? { pick: [...picked] } : {};
    shown = await session.call("POST", route, { ...fields, ...pick, plan: shown.plan });
    if (!shown.stale) return shown;
  }
}

export function undo(session) {
  const lead = ({ conversation }) => (conversation ? "The session goes back to before:" : "Only files change, for:");
  return askAndDo(session, "/undo", { title: "Undo the last turn?", lead, confirm: "Undo" });
}

export function redo(session) {
  const lead = () => "This brings back what followed:";
  return askAndDo(session, "/redo", { title: "Take the undo back?", lead, confirm: "Redo" });
}

export function rewind(session, message_id) {
  const [lead, fields] = [() => "The session goes back to before:", { message_id, what: "both" }];
  return askAndDo(session, "/rewind", { title: "Rewind to before this message?", lead, confirm: "Rewind", fields, scopes: true });
}

export async function showChanges(session) {
  const { diff } = await session.call("GET", "/diff");
  const content = diff ? diffView(diff, { names: true }) : el("p", "It changed no file that undo covers.");
  await dialog({ title: "The latest turn's changes", content, cancel: "Close", wide: Boolean(diff) });
}
