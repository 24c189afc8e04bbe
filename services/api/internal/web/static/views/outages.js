import { ackControls, ackNote } from '../ack.js';
import { find, mayChange } from '../api.js';
import { h, region } from '../dom.js';
import { filters, historyFields, noMatch, pagedList } from '../lists.js';
import { outageCard } from '../outage-card.js';
import { empty, heading, incidentRows, link } from '../parts.js';

export function outages(query) {
  const { namespace, workload, reason, cluster, labelSelector, state, since } = historyFields;
  const cards = (items) => items.map((item) => outageCard(item, query.labelSelector));
  const list = pagedList('outages', query, 'outage', cards, h('div.card', noMatch('outages', query)), { limit: 10, ...query });
  list.classList.replace('card', 'stack');
  return {
    title: 'Outages',
    content: [
      heading('Outages', 'Incidents of several workloads that have one root. Newest first.'),
      filters('outages', query, { namespace, workload, reason, cluster, labelSelector, state, since }),
      list,
    ],
    refresh: list.refresh,
  };
}

const unknown = (id) => h('div.card', empty('There is no such outage', [
  'Its incidents may have proved to have different roots, ended too long ago, or be outside what you may see. ', h('a', { href: link(`incidents/${id}`) }, 'Look for an incident with this id'),
]));

// The id is any member's. It comes from the address, still percent-encoded.
export function outage(id, query, refresh) {
  const { namespace, workload, labelSelector, state } = historyFields;
  const head = region((found) => (found ? [
    heading('Outage', null, found.members.some((member) => mayChange(member)) && h('div.line', ackControls('outages', found, refresh))),
    ackNote(found),
    outageCard(found, query.labelSelector),
  ] : unknown(id)));
  const rows = (items) => incidentRows(items, query.labelSelector, { markOutage: false });
  const members = pagedList('incidents', query, 'incident', rows, noMatch('members', query), { ...query, outage: id });
  const below = h('div.stack', h('h2', 'Members'), filters(`outages/${id}`, query, { namespace, workload, labelSelector, state }), members);
  return {
    title: 'Outage',
    content: [head, below],
    async refresh() {
      const found = await find(`outages/${id}`, { labelSelector: query.labelSelector });
      head.show(found);
      below.hidden = !found;
      if (!found) return;
      if (head.isConnected) document.title = `${found.title} · crashfeed`;
      await members.refresh();
    },
  };
}
