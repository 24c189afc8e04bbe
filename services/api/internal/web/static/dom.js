// Every node is built here, and strings only ever become text nodes.

// Control and direction characters in a log could hide or reorder what a person reads.
const unprintable = /[\u0000-\u0008\u000b\u000c\u000e-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;

function nodes(children) {
  return children.flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : String(child).replace(unprintable, '\ufffd')));
}

// h('a.row.open', {href}, ...children) builds an element. The attributes are optional.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (name === 'style') Object.assign(element.style, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...nodes(children));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
}

const focusKey = (element) => element.dataset.key ?? element.getAttribute('href');

// region is a part of a view that is redrawn when its data changes. It keeps the
// keyboard focus and what is unfolded, and holds still while text in it is selected.
export function region(draw) {
  const element = h('div.region');
  let shown;
  element.show = (data) => {
    const next = JSON.stringify(data);
    const selection = getSelection();
    if (next === shown || (!selection.isCollapsed && element.contains(selection.anchorNode))) return;
    shown = next;
    const focused = element.contains(document.activeElement) && focusKey(document.activeElement);
    const unfolded = [...element.querySelectorAll('details[open] > summary')].map(focusKey);
    const scrolled = [...element.querySelectorAll('pre')].map((pre) => pre.scrollTop);
    fill(element, draw(data));
    element.querySelectorAll('pre').forEach((pre, i) => { pre.scrollTop = scrolled[i] ?? pre.scrollHeight; });
    for (const summary of element.querySelectorAll('summary')) summary.parentNode.open = unfolded.includes(focusKey(summary));
    if (focused) [...element.querySelectorAll('[data-key], [href]')].find((e) => focusKey(e) === focused)?.focus({ preventScroll: true });
  };
  return element;
}

let toastTimer;

export function toast(text) {
  const element = document.getElementById('toast');
  fill(element, text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), 5000);
}
