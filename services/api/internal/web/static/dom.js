// Every node is built here, and strings only ever become text nodes.
import { patch } from './patch.js';

// Control and direction characters in a log could hide or reorder what a person reads.
const unprintable = /(?![\t\n\r])[\p{Control}\u202a-\u202e\u2066-\u2069]/gu;

function nodes(children) {
  return children.flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(String(child).replace(unprintable, '\ufffd'))));
}

// h('a.row.open', {href}, ...children) builds an element. The attributes are optional.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element[name] = value;
    else if (name === 'style') Object.assign(element.style, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...nodes(children));
  return element;
}

// fill sets the children of an element, and leaves alone those that are already so.
export function fill(element, ...children) {
  patch(element, nodes(children));
}

const atEnd = (pre) => pre.scrollHeight - pre.scrollTop - pre.clientHeight < 2;

// region is a part of a view that is redrawn when its data changes. A log in it shows its end, until the reader scrolls back.
export function region(draw) {
  const element = h('div.region');
  let shown;
  element.show = (data) => {
    const next = JSON.stringify(data);
    if (next === shown) return;
    const scrolledBack = [...element.querySelectorAll('pre')].filter((pre) => !atEnd(pre));
    fill(element, draw(data));
    shown = next;
    for (const pre of element.querySelectorAll('pre')) {
      if (!scrolledBack.includes(pre)) pre.scrollTop = pre.scrollHeight;
    }
  };
  return element;
}

const toastMillis = 5000;
let toastTimer;

// toast tells of a result. One that is lasting stays until it is dismissed, or the next takes its place.
export function toast(text, { lasting = false } = {}) {
  const element = document.getElementById('toast');
  const dismiss = () => element.replaceChildren();
  element.replaceChildren(...nodes([h('p', text), lasting && h('button', { type: 'button', onclick: dismiss }, 'Dismiss')]));
  clearTimeout(toastTimer);
  if (!lasting) toastTimer = setTimeout(dismiss, toastMillis);
}
