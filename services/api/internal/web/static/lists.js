// Filters and pages. Both are kept in the address, so that any part of a list can be shared.
import { get } from './api.js';
import { h, region } from './dom.js';
import { count } from './format.js';
import { valuesOf } from './forms.js';
import { causes, reasons } from './names.js';
import { empty, field, link, offering, select } from './parts.js';

const pageSize = 50;
const here = () => location.hash.slice(2).split('?')[0];

// historyFields are the filters of incidents and outages, each as [label, choices] or [label, placeholder, values to offer].
export const historyFields = {
  namespace: ['Namespace', 'any'],
  workload: ['Workload', 'any'],
  reason: ['Reason', [['', 'Any'], ...reasons.toSorted().map((reason) => [reason, reason])]],
  cause: ['Cause', 'any', causes.toSorted()],
  cluster: ['Cluster', 'any'],
  fingerprint: ['Fingerprint', 'any'],
  labelSelector: ['Labels', 'key=value'],
  state: ['State', [['', 'Any'], ['open', 'Open'], ['resolved', 'Resolved']]],
  since: ['Period', [['', 'Any'], ['1h', 'Last hour'], ['6h', 'Last 6 hours'], ['24h', 'Last day'], ['7d', 'Last week']]],
};

export function filters(page, query, fields) {
  const control = (name, hint, offers) => {
    if (Array.isArray(hint)) return select(name, query[name], hint);
    const attributes = { name, value: query[name], placeholder: hint, type: 'search', autocomplete: 'off', spellcheck: 'false' };
    return offers ? offering(attributes, offers) : h('input', attributes);
  };
  const apply = (event) => {
    event.preventDefault();
    location.hash = link(page, valuesOf(event.currentTarget));
  };
  return h('form.filters', { role: 'search', onsubmit: apply, onchange: (event) => event.target.matches('select') && apply(event) },
    Object.entries(fields).map(([name, [label, ...how]]) => field(label, control(name, ...how))),
    h('button', { name: 'filter' }, 'Filter'));
}

// noMatch tells a list that is empty from one whose filters leave nothing.
export function noMatch(plural, query, hint) {
  if (!Object.values(query).some(Boolean)) return empty(`No ${plural}`);
  return empty(`No ${plural} match`, [hint && `${hint} `, h('a', { href: link(here()) }, 'Clear the filters')]);
}

function range({ items, total, continue: more }, before, noun) {
  if (items.length === 0 || items.length === total) return count(total, noun);
  // Items may have come or gone since the earlier pages were read.
  const last = more ? Math.min(before + items.length, total - 1) : total;
  return `${(last - items.length + 1).toLocaleString()}–${last.toLocaleString()} of ${count(total, noun)}`;
}

// pagedList shows one page of an api list. The api only leads forward, so the address keeps the way back, in "after".
export function pagedList(route, query, noun, draw, nothing, parameters = query) {
  const page = here();
  const trail = query.after?.split(' ') ?? [];
  const request = { limit: pageSize, ...parameters, after: '', continue: trail.at(-1) };
  const step = (text, after) => h('a', { href: link(page, { ...query, after: after.join(' ') }), 'data-key': text }, text);
  const element = region((list) => (list.items.length === 0 && trail.length === 0 ? nothing.cloneNode(true) : [
    list.items.length > 0 ? draw(list.items) : empty('Nothing is left on this page'),
    h('footer', h('span.muted', range(list, trail.length * request.limit, noun)),
      trail.length > 1 && step('First', []),
      trail.length > 0 && step('Previous', trail.slice(0, -1)),
      list.continue && step('Next', [...trail, list.continue])),
  ]));
  element.classList.add('card');
  element.refresh = async () => {
    const list = await get(route, request);
    element.show(list);
    return list;
  };
  return element;
}
