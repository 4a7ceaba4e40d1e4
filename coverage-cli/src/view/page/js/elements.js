//! Building elements. Strings only ever become text nodes, and the CSP forbids anything else.

const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child);

/** `h("p.dim", {title}, ...children)`. Attributes are optional and falsy children are dropped. */
function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

const fill = (element, ...children) => element.replaceChildren(...present(children));
const section = (title, ...children) => h("section", h("h3", title), children);

/** The first column is text and the others are figures. */
function table(head, rows) {
  const cells = (tag, row) => h("tr", row.map((cell, at) => h(at ? `${tag}.num` : tag, cell)));
  const body = h("tbody", rows.map((row) => cells("td", row)));
  return h("div.scroll", h("table", h("thead", cells("th", head)), body));
}

/** Draws the first `count` items, and a button for more. */
function someOf(items, count, noun, draw) {
  const box = h("div", { tabindex: -1 });
  const show = (count) => {
    const onclick = () => (show(count * 4), box.focus({ preventScroll: true }));
    const more = items.length > count &&
      h("button.more", { onclick }, `Show more: ${number(count)} of ${counted(items.length, noun)}`);
    fill(box, draw(items.slice(0, count)), more);
  };
  show(count);
  return box;
}

function copyButton(title, text) {
  const onclick = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(text());
      target.textContent = "Copied";
    } catch {
      target.textContent = "Copy it by hand";
    }
    setTimeout(() => (target.textContent = title), 1500);
  };
  return h("button", { onclick }, title);
}

/** Stands in for an empty list: either the filters hid it all, or `otherwise` is why. */
function nothing(unfiltered, otherwise) {
  if (!unfiltered.length) return h("p.empty", otherwise);
  const onclick = () => go(Object.fromEntries(FILTERS.map((key) => [key, ""])));
  return h("p.empty", "Nothing matches these filters. ", h("button", { onclick }, "Clear filters"));
}
