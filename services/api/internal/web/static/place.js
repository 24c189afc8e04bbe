// The reader's place in a view. The browser cannot keep it, because a view is empty until its data has come.
import { keyOf } from './patch.js';
import { forThisTab } from './storage.js';

history.scrollRestoration = 'manual';

const main = document.querySelector('main');
let entry;

export function currentPlace() {
  const focused = main.contains(document.activeElement) ? document.activeElement : main;
  return { scrolled: scrollY, tag: focused.tagName, key: keyOf(focused), top: focused.getBoundingClientRect().top };
}

// leave stores the place in the view that is shown.
export function leave() {
  if (entry) forThisTab.set(`place ${entry}`, JSON.stringify(currentPlace()));
}

// enter returns the place that was stored for this entry of the tab's history, or null if the entry is new.
export function enter() {
  if (!history.state) history.replaceState(`${Date.now()} ${Math.random()}`, '');
  entry = history.state;
  return JSON.parse(forThisTab.get(`place ${entry}`));
}

// goTo puts what had the focus back where it was on the screen, even if rows have come or gone above it.
export function goTo({ scrolled, tag, key, top }) {
  const element = key && [...main.querySelectorAll(tag)].find((one) => keyOf(one) === key);
  if (!element) {
    scrollTo(0, scrolled);
    return;
  }
  element.focus({ preventScroll: true });
  scrollBy(0, element.getBoundingClientRect().top - top);
}
