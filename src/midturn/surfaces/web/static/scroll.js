// The transcript follows its end, until the reader scrolls away from it.

import { $ } from "./dom.js";

const NEAR = 32;
const scroller = $("scroller");
let following = true;
let lastTop = 0;

export function toEnd() {
  following = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  $("latest").hidden = true;
}

function measure() {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR;
  following = atEnd || (following && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
  $("latest").hidden = following;
}

const observer = new ResizeObserver(() => (following ? toEnd() : measure()));
observer.observe(scroller);
observer.observe($("page"));
scroller.addEventListener("scroll", measure);
// Whoever opens a fold wants to read it from its top.
scroller.addEventListener("click", (event) => (following &&= !event.target.closest("summary")));
$("latest").onclick = toEnd;
