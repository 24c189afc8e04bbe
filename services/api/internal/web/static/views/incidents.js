import { empty, filters, heading, historyFields, incidentRows, pagedList } from '../parts.js';

export function incidents(query) {
  const list = pagedList('incidents', query, 'incident', (items) => incidentRows(items, query.labelSelector), empty('No incidents match'));
  return {
    title: 'Incidents',
    content: [
      heading('Incidents', 'One per workload, from its first failure to its end. Newest first.'),
      filters('incidents', query, historyFields),
      list,
    ],
    refresh: list.refresh,
  };
}
