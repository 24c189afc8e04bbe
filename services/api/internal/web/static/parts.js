// Pieces that several views share.
import { call, get, session, withQuery } from './api.js';
import { h, region, toast } from './dom.js';
import { count, culpritName, path, when } from './format.js';
import { reasons } from './reasons.js';

export const link = (page, parameters) => withQuery(`#/${page}`, parameters);
export const incidentLink = (id, labelSelector) => link(`incidents/${encodeURIComponent(id)}`, { labelSelector });
export const outageLink = (id, labelSelector) => link(`outages/${encodeURIComponent(id)}`, { labelSelector });

// A tone is good, warning, critical, info or neutral.
export const badge = (text, tone = 'neutral') => h('span.badge', { 'data-tone': tone }, text);
export const state = (text, tone) => h('span.state', { 'data-tone': tone }, text);
export function toneOf(incident) {
  if (incident.state === 'open') return incident.severity;
  return incident.resolution === 'recovered' ? 'good' : 'neutral';
}

// verdict leads with why it fails, where that is known, and then says what happened last.
export function verdict(incident) {
  const tone = incident.state === 'open' ? incident.severity : 'neutral';
  const cause = incident.latest?.cause ?? incident.cause;
  return [
    incident.diagnosis ? [badge(incident.diagnosis.reason, tone), badge(cause)] : badge(cause, tone),
    incident.state === 'open' && incident.recoveringSince && badge('recovering', 'good'),
  ];
}

export const ending = ({ resolution }) => (resolution === 'unwatched' ? 'no longer watched' : resolution);
export const chips = (labels) => Object.entries(labels).map(([key, value]) => h('code.chip', `${key}=${value}`));

export const heading = (title, lead, ...aside) => h('div.heading', h('div', h('h1', title), lead && h('p.muted', lead)), aside);
export const card = (title, body, aside) => h('section.card', h('header', h('h2', title), aside), body);
export const empty = (title, text) => h('div.empty', h('strong', title), text && h('p.muted', text));
export const named = (namespace, name) => h('span.name', namespace && h('span.muted', `${namespace}/`), name);

// table takes columns as {title: (item) => content}. On a phone each row becomes a labelled block.
export function table(items, columns) {
  return h('table',
    h('thead', h('tr', Object.keys(columns).map((title) => h('th', { scope: 'col' }, title)))),
    h('tbody', items.map((item) => h('tr',
      Object.entries(columns).map(([title, cell]) => h('td', { 'data-label': title }, h('div', cell(item))))))));
}

export const facts = (pairs) => h('dl.facts', Object.entries(pairs).map(([name, value]) => value && [h('dt', name), h('dd', value)]));

const rootName = (root) => (root.namespace ? path(root.namespace, root.name) : culpritName(root));

// A row that was found by labels leads to the incident as those labels see it.
export function incidentRows(incidents, labelSelector, { markOutage = true } = {}) {
  return h('ul.rows', incidents.map((incident) => h('li', h('a.incident', { href: incidentLink(incident.id, labelSelector), 'data-tone': toneOf(incident) },
    h('div.what',
      h('div.line', named(incident.namespace, incident.workload.name), verdict(incident),
        incident.silenced && badge('silenced'),
        h('span.muted.small', [
          ending(incident) ?? incident.severity, incident.workload.kind, incident.cluster,
          incident.flaps > 0 && 'flapping', incident.downAgain > 0 && 'went down again',
          markOutage && incident.outage && `outage of ${rootName(incident.outage.root)}`,
        ].filter(Boolean).join(' · '))),
      h('p.summary', incident.diagnosis?.summary ?? incident.summary)),
    h('div.figures',
      h('span', incident.pods.total > 0 && `${incident.pods.ready}/${incident.pods.total} ready`),
      h('span', incident.crashCount > 0 && count(incident.crashCount, 'crash', 'crashes')),
      h('span.muted', when(incident.openedAt)))))));
}

export const field = (label, control) => h('label', h('span', label), control);

export function select(name, value, options) {
  return h('select', { name }, options.map(([key, text]) => h('option', { value: key, selected: key === value }, text)));
}

// historyFields are the filters of incidents and outages, each as [label, placeholder or choices].
export const historyFields = {
  namespace: ['Namespace', 'any'],
  workload: ['Workload', 'any'],
  reason: ['Reason', [['', 'Any'], ...reasons.toSorted().map((reason) => [reason, reason])]],
  cause: ['Cause', 'any'],
  cluster: ['Cluster', 'any'],
  fingerprint: ['Fingerprint', 'any'],
  labelSelector: ['Labels', 'key=value'],
  state: ['State', [['', 'Any'], ['open', 'Open'], ['resolved', 'Resolved']]],
  since: ['Period', [['', 'Any'], ['1h', 'Last hour'], ['6h', 'Last 6 hours'], ['24h', 'Last day'], ['7d', 'Last week']]],
};

// filters keeps its values in the address, so that a filtered list can be shared.
export function filters(page, query, fields) {
  const control = (name, hint) => (Array.isArray(hint)
    ? select(name, query[name], hint)
    : h('input', { name, value: query[name], placeholder: hint, type: 'search', autocomplete: 'off', spellcheck: 'false' }));
  const apply = (event) => {
    event.preventDefault();
    location.hash = link(page, Object.fromEntries(new FormData(event.currentTarget)));
  };
  return h('form.filters', { role: 'search', onsubmit: apply, onchange: (event) => event.target.matches('select') && apply(event) },
    Object.entries(fields).map(([name, [label, hint]]) => field(label, control(name, hint))),
    h('button', { name: 'filter' }, 'Filter'));
}

// pagedList shows one page of an api list, with links to the next and the first.
export function pagedList(route, query, noun, draw, nothing, parameters = query) {
  const [page] = location.hash.slice(2).split('?');
  const element = region((list) => (list.items.length === 0 && !query.continue ? nothing : [
    draw(list.items),
    h('footer', h('span.muted', list.items.length < list.total && `${list.items.length} of `, count(list.total, noun)),
      query.continue && h('a', { href: link(page, { ...query, continue: '' }) }, 'First page'),
      list.continue && h('a', { href: link(page, { ...query, continue: list.continue }) }, 'Next page')),
  ]));
  element.classList.add('card');
  element.refresh = async () => element.show(await get(route, { limit: 50, ...parameters }));
  return element;
}

// action is a button that writes. With a question, it asks first. done is what to say afterwards, or makes that of the answer.
export function action(text, { method, path, question, pending, done, then }) {
  const onclick = async () => {
    if (question && !confirm(question)) return;
    try {
      if (pending) toast(pending);
      const answer = await call(method, path);
      toast(typeof done === 'string' ? done : done(answer));
    } catch (error) {
      toast(error.message);
    }
    await then().catch((error) => toast(error.message));
  };
  const readOnly = session.access !== 'write';
  return h('button', { type: 'button', 'data-key': `${method} ${path}`, disabled: readOnly, title: readOnly && 'This needs the write token', onclick }, text);
}

export function command(text) {
  const code = h('code', text);
  const onclick = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      toast('Copied');
    } catch {
      // Plain HTTP off localhost has no clipboard.
      getSelection().selectAllChildren(code);
      toast('Selected: copy it with your keyboard');
    }
  };
  return h('div.command', code, h('button', { type: 'button', 'data-key': text, 'aria-label': `Copy ${text}`, onclick }, 'Copy'));
}
