import { get } from '../api.js';
import { h, region } from '../dom.js';
import { outageCard } from '../outage-card.js';
import { empty, filters, heading, historyFields, incidentRows, pagedList } from '../parts.js';

export function outages(query) {
  const { namespace, workload, reason, cluster, labelSelector, state, since } = historyFields;
  const cards = (items) => items.map((item) => outageCard(item, query.labelSelector));
  const list = pagedList('outages', query, 'outage', cards, h('div.card', empty('No outages match')), { limit: 10, ...query });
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

// The id is any member's. It comes from the address, still percent-encoded.
export function outage(id, query) {
  const { namespace, workload, labelSelector, state } = historyFields;
  const card = region((found) => outageCard(found, query.labelSelector));
  const rows = (items) => incidentRows(items, query.labelSelector, { markOutage: false });
  const members = pagedList('incidents', query, 'incident', rows, empty('No members match'), { ...query, outage: id });
  return {
    title: 'Outage',
    content: [heading('Outage'), card, h('h2', 'Members'), filters(`outages/${id}`, query, { namespace, workload, labelSelector, state }), members],
    async refresh() {
      const [found] = await Promise.all([get(`outages/${id}`, { labelSelector: query.labelSelector }), members.refresh()]);
      card.show(found);
      if (card.isConnected) document.title = `${found.title} · crashfeed`;
    },
  };
}
