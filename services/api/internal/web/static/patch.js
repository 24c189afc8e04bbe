// A redraw changes only what differs, so that the selection, the focus and what is unfolded stay with what has not changed.

// These come from what the reader did, and not from the data.
const readersOwn = ['open', 'tabindex'];
const handlers = ['onclick', 'onchange', 'oninput', 'onsubmit'];

// keyOf tells an element from its like. An item of a list needs a data-key, or it would take the place of one that has left.
export const keyOf = (element) => element.dataset?.key ?? element.getAttribute?.('href') ?? element.getAttribute?.('name');

const identity = (node) => `${node.nodeName}.${node.getAttribute?.('class') ?? ''} ${keyOf(node) ?? ''}`;

function patchAttributes(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && !readersOwn.includes(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) === value) continue;
    // The page's Content-Security-Policy allows a style only by this way.
    if (name === 'style') shown.style.cssText = value;
    else shown.setAttribute(name, value);
  }
  for (const handler of handlers) shown[handler] = wanted[handler];
}

function patchNode(shown, wanted) {
  if (shown instanceof Text) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
  } else {
    patchAttributes(shown, wanted);
    patchChildren(shown, [...wanted.childNodes]);
  }
  return shown;
}

function patchChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const children = wanted.map((node) => {
    const shown = spare.get(identity(node))?.shift();
    return shown ? patchNode(shown, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

// placesOf lists an element and its ancestors within root, each with its position.
function placesOf(element, root) {
  const places = [];
  for (let at = element; at !== root; at = at.parentNode) places.push({ parent: at.parentNode, index: [...at.parentNode.children].indexOf(at) });
  return places;
}

// heir is what stands where a removed element stood. It is never a control, which a key that is still held would work.
function heir(places, root) {
  const { parent, index } = places.find((place) => root.contains(place.parent));
  const neighbour = parent.children[index] ?? parent.lastElementChild;
  const element = neighbour?.matches('a, button') ? parent : neighbour ?? root.closest('main');
  if (element.tabIndex < 0) element.tabIndex = -1;
  return element;
}

// patch makes the children of root like the wanted ones. If the focused element goes, Tab continues from where it was.
export function patch(root, wanted) {
  const focused = document.activeElement;
  const places = root.contains(focused) && focused !== root && placesOf(focused, root);
  patchChildren(root, wanted);
  if (places && document.activeElement !== focused) (root.contains(focused) ? focused : heir(places, root)).focus({ preventScroll: true });
}
