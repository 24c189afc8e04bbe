// Pieces that several views share.
import { withQuery } from './api.js';
import { h, toast } from './dom.js';
import { allCrashes, between, count, culpritName, path, unseen, when, who } from './format.js';

export const link = (page, parameters) => withQuery(`#/${page}`, parameters);
export const incidentLink = (id, labelSelector) => link(`incidents/${encodeURIComponent(id)}`, { labelSelector });
export const outageLink = (id, labelSelector) => link(`outages/${encodeURIComponent(id)}`, { labelSelector });

// A tone is good, warning, critical, info or neutral.
export const badge = (text, tone = 'neutral') => h('span.badge', { 'data-tone': tone }, text);
export const state = (text, tone) => h('span.state', { 'data-tone': tone }, text);
export const isRecovering = (incident) => incident.state === 'open' && Boolean(incident.recoveringSince);
export function toneOf(incident) {
  if (incident.state === 'open') return isRecovering(incident) ? 'info' : incident.severity;
  return incident.resolution === 'recovered' ? 'good' : 'neutral';
}

// verdict leads with why it fails, where that is known, and then says what happened last.
export function verdict(incident) {
  const tone = incident.state === 'open' && !isRecovering(incident) ? incident.severity : 'neutral';
  const cause = incident.latest?.cause ?? incident.cause;
  return incident.diagnosis ? [badge(incident.diagnosis.reason, tone), badge(cause)] : badge(cause, tone);
}

// standing says in a word or two how an incident is now. Its severity is the worst that it has been, so that may not be it.
export function standing(incident) {
  if (incident.state === 'open') return isRecovering(incident) ? 'recovering' : incident.severity;
  return incident.resolution === 'unwatched' ? 'no longer watched' : incident.resolution;
}

export const ackWord = (ack) => (ack.until ? 'snoozed' : 'acknowledged');
export const ackMark = ({ ack }) => ack && badge(`${ackWord(ack)} by ${who(ack.by, ack.as)}`, 'info');

// A failure that counts only once it has lasted began before its incident opened.
export function lasted({ openedAt, resolvedAt, failures = [] }) {
  return between(Math.min(new Date(openedAt), ...failures.filter((f) => f.at && !f.crashed).map((f) => new Date(f.at))), resolvedAt);
}

export const chips = (labels) => Object.entries(labels).map(([key, value]) => h('code.chip', `${key}=${value}`));

export const heading = (title, lead, ...aside) => h('div.heading', h('div', h('h1', title), lead && h('p.muted', lead)), aside);
export const card = (title, body, aside) => h('section.card', { 'data-key': title }, h('header', h('h2', title), aside), body);
export const empty = (title, text) => h('div.empty', h('strong', title), text && h('p.muted', text));
export const named = (namespace, name) => h('span.name', namespace && h('span.muted', `${namespace}/`), name);

// table takes columns as {title: (item) => content}. On a phone each row becomes a labelled block.
export function table(items, columns) {
  return h('table',
    h('thead', h('tr', Object.keys(columns).map((title) => h('th', { scope: 'col' }, title)))),
    h('tbody', items.map((item) => h('tr', { 'data-key': item.id ?? item.uid },
      Object.entries(columns).map(([title, cell]) => h('td', { 'data-label': title }, h('div', cell(item))))))));
}

export const facts = (pairs) => h('dl.facts', Object.entries(pairs).map(([name, value]) => value && [
  h('dt', { 'data-key': name }, name), h('dd', { 'data-key': name }, value),
]));

const rootName = (root) => (root.namespace ? path(root.namespace, root.name) : culpritName(root));

function incidentRow(incident, labelSelector, markOutage) {
  const { pods, crashCount, openedAt, resolvedAt } = incident;
  return h('a.incident', { href: incidentLink(incident.id, labelSelector), 'data-tone': toneOf(incident) },
    h('div.what',
      h('div.line', named(incident.namespace, incident.workload.name), verdict(incident), ackMark(incident), incident.silenced && badge('silenced'),
        h('span.muted.small', [
          standing(incident), incident.workload.kind, incident.cluster,
          incident.flaps > 0 && 'flapping', incident.downAgain > 0 && 'went down again',
          markOutage && incident.outage && `outage of ${rootName(incident.outage.root)}`,
        ].filter(Boolean).join(' · '))),
      h('p.summary', incident.diagnosis?.summary ?? incident.summary)),
    h('div.figures',
      // The pods of an incident that has ended are no longer counted.
      h('span', resolvedAt ? openedAt && `lasted ${lasted(incident)}` : pods.total > 0 && `${pods.ready}/${pods.total} ready`),
      h('span', crashCount > 0 && count(allCrashes(incident), 'crash', 'crashes'), incident.missedRestarts > 0 && h('div.muted.small', unseen(incident))),
      h('span.muted', resolvedAt ? ['ended ', when(resolvedAt)] : ['opened ', when(openedAt)])));
}

// A row that was found by labels leads to the incident as those labels see it.
export function incidentRows(incidents, labelSelector, { markOutage = true } = {}) {
  return h('ul.rows', incidents.map((incident) => h('li', { 'data-key': incident.id }, incidentRow(incident, labelSelector, markOutage))));
}

export const field = (label, control) => h('label', h('span', label), control);

export function select(name, value, options) {
  // A value from the address is in force, so it is shown even if it is none of the usual ones.
  const all = value && !options.some(([key]) => key === value) ? [...options, [value, value]] : options;
  return h('select', { name }, all.map(([key, text]) => h('option', { value: key, selected: key === value }, text)));
}

// offering is a text field that offers some values, and takes others too.
export function offering(attributes, values) {
  const list = `${attributes.name}-offers`;
  return [h('input', { ...attributes, list, autocomplete: 'off' }), h('datalist', { id: list }, values.map((value) => h('option', { value })))];
}

async function copy(event) {
  const code = event.currentTarget.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    toast('Copied');
  } catch {
    // Plain HTTP off localhost has no clipboard.
    getSelection().selectAllChildren(code);
    toast('Selected: copy it with your keyboard');
  }
}

export function command(text) {
  return h('div.command', { 'data-key': text }, h('code', text), h('button', { type: 'button', 'aria-label': `Copy ${text}`, onclick: copy }, 'Copy'));
}
