// Building elements. A string is always added as text, never parsed.

export const $ = (id) => document.getElementById(id);

/** `el("p.note", {title: "…"}, "text", child)`. The properties may be left out, and empty children are skipped. */
export function el(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (rest[0]?.constructor === Object) Object.assign(node, rest.shift());
  node.append(...rest.flat().filter(Boolean));
  return node;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#i-${name}`);
  svg.classList.add(`i-${name}`);
  svg.append(use);
  return svg;
}

export const iconButton = (name, label, onclick) =>
  el("button.quiet.small", { title: label, ariaLabel: label, onclick }, icon(name));

/** The first half of a gesture may have put another button under the pointer, or under a key that is held. */
export function ignoreRepeatedGestures() {
  const ignore = (event) => {
    const repeated = event.detail > 1 || (event.repeat && event.key === "Enter");
    if (!repeated || !event.target.closest("button, a")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click", "keydown"]) addEventListener(type, ignore, { capture: true });
}

/** Writes only a change, so that a selection survives and a screen reader stays quiet. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * One child for each item, kept for as long as an item has its id, so that focus and selection survive.
 * `build(item)` gives `{node, update?, leave?}`.
 */
export class Keyed {
  #parent;
  #build;
  #rows = new Map();

  constructor(parent, build) {
    this.#parent = parent;
    this.#build = build;
  }

  get(id) {
    return this.#rows.get(id);
  }

  show(items) {
    const before = this.#rows;
    this.#rows = new Map(items.map((item) => [item.id, before.get(item.id) ?? this.#build(item)]));
    for (const [id, row] of before) {
      if (this.#rows.has(id)) continue;
      row.leave?.();
      row.node.remove();
    }
    let next = this.#parent.firstChild;
    for (const item of items) {
      const row = this.#rows.get(item.id);
      row.update?.(item);
      if (row.node === next) next = next.nextSibling;
      else this.#parent.insertBefore(row.node, next);
    }
  }
}
