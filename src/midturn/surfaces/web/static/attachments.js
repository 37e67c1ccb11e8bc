// Files from the user's side of the browser. The server keeps each, and the message mentions it as any other: @path.

import { api } from "./api.js";
import { reporting } from "./dialogs.js";
import { $, el } from "./dom.js";

const MAX_MEGABYTES = 20;
const THUMBNAIL_PIXELS = 240;

/** Calls `mention` for each file that is chosen, pasted or dropped. */
export function acceptFiles(mention) {
  const attach = reporting(async (files) => {
    for (const file of [...files]) mention(await upload(file));
  });
  const take = (event, { files }) => {
    if (!files.length) return;
    event.preventDefault();
    attach(files);
  };
  $("attach").onclick = () => $("chooser").click();
  $("chooser").onchange = ({ target }) => {
    attach(target.files);
    target.value = "";
  };
  // Office programs put a picture of the copied text beside the text.
  $("box").onpaste = (event) => void (event.clipboardData.types.includes("text/rtf") || take(event, event.clipboardData));
  document.ondrop = (event) => take(event, event.dataTransfer);
  document.ondragover = (event) => void (event.dataTransfer.types.includes("Files") && event.preventDefault());
}

async function upload(file) {
  if (file.size > MAX_MEGABYTES << 20) throw new Error(`${file.name} is over the limit of ${MAX_MEGABYTES} MB.`);
  const url = await new Promise((resolve, reject) => {
    const onload = ({ target }) => resolve(target.result);
    const onerror = () => reject(new Error(`Cannot read ${file.name}. Attach a folder's files one by one.`));
    Object.assign(new FileReader(), { onload, onerror }).readAsDataURL(file);
  });
  return (await api("POST", "/uploads", { name: file.name, data: url.split(",")[1] ?? "" })).mention;
}

/** On a canvas, since the page's policy loads no image but its own. */
export function thumbnail({ data }) {
  const canvas = el("canvas", { role: "img", ariaLabel: "An attached image", width: 0, height: 0 });
  const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
  const draw = (image) => Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
  createImageBitmap(new Blob([bytes]), { resizeHeight: THUMBNAIL_PIXELS, resizeQuality: "high" }).then(draw, () => canvas.replaceWith("An image"));
  return canvas;
}
