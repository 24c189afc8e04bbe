import { h } from './dom.js';

export const count = (n, one, many = `${one}s`) => `${n.toLocaleString()} ${n === 1 ? one : many}`;

// unseen follows a count of crashes that includes restarts which nobody saw.
export const unseen = ({ missedRestarts }) => (missedRestarts ? ` (${missedRestarts.toLocaleString()} unseen)` : '');
export const allCrashes = ({ crashCount, missedRestarts = 0 }) => crashCount + missedRestarts;

export function duration(seconds) {
  const s = Math.max(0, Math.round(seconds));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m`;
  if (s < 172800) return `${Math.floor(s / 3600)}h ${Math.floor((s % 3600) / 60)}m`.replace(' 0m', '');
  if (s < 691200) return `${Math.floor(s / 86400)}d ${Math.floor((s % 86400) / 3600)}h`.replace(' 0h', '');
  return `${Math.floor(s / 86400)}d`;
}

const wordings = {
  ago: (s) => (s < 5 ? 'just now' : `${duration(s)} ago`),
  age: duration,
  in: (s) => `in ${duration(-s)}`,
};

const relative = (at, wording) => wordings[wording]((Date.now() - new Date(at)) / 1000);

export function when(at, wording = 'ago') {
  if (!at) return '–';
  return h('time', { datetime: at, title: new Date(at).toLocaleString(), 'data-wording': wording }, relative(at, wording));
}

export function refreshTimes() {
  for (const time of document.querySelectorAll('time[data-wording]')) {
    const text = relative(time.dateTime, time.dataset.wording);
    if (time.textContent !== text) time.firstChild.data = text;
  }
}

export function clock(at, seconds = true) {
  const date = new Date(at);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: 'short', day: 'numeric' };
  return date.toLocaleString([], { ...day, hour: '2-digit', minute: '2-digit', second: seconds ? '2-digit' : undefined, hourCycle: 'h23' });
}

export const between = (from, to) => duration((new Date(to) - new Date(from)) / 1000);

// sentence makes one of an error of the api, which is worded to follow a colon.
export const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/(?<![.?]|\?\))$/, '.');

// who names the author of a change, and adds who was signed in if that is another name.
export const who = (by, as) => (by && as && by !== as && as !== 'anonymous' ? `${by} (as ${as})` : by || as || 'someone');

// The api takes this for one kind of workload, where a name alone may be several.
export const kindAndName = ({ kind, name }) => `${kind}/${name}`;
export const path = (namespace, name) => (namespace ? `${namespace}/${name}` : name);
export const culpritName = ({ kind, namespace, name }) => (name ? `${kind} ${path(namespace, name)}` : kind);
