import { empty, filters, heading, incidentRows, pagedList } from '../parts.js';

export function incidents(query) {
  const list = pagedList('incidents', query, 'incident', (items) => incidentRows(items, query.labelSelector), empty('No incidents match'));
  return {
    title: 'Incidents',
    content: [
      heading('Incidents', 'One per workload, from its first failure to its end. Newest first.'),
      filters('incidents', query, {
        namespace: ['Namespace', 'any'],
        workload: ['Workload', 'any'],
        cause: ['Cause', 'any'],
        cluster: ['Cluster', 'any'],
        fingerprint: ['Fingerprint', 'any'],
        labelSelector: ['Labels', 'key=value'],
        state: ['State', [['', 'Any'], ['open', 'Open'], ['resolved', 'Resolved']]],
        since: ['Period', [['', 'Any'], ['1h', 'Last hour'], ['24h', 'Last day'], ['7d', 'Last week']]],
      }),
      list,
    ],
    refresh: list.refresh,
  };
}
