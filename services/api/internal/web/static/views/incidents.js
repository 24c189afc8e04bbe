import { get } from '../api.js';
import { region } from '../dom.js';
import { filters, historyFields, noMatch, pagedList } from '../lists.js';
import { card, heading, incidentRows } from '../parts.js';

// A link from a pod also names its node, whose loss is one incident for all the workloads on it.
export function incidents(query) {
  const { node, ...filter } = query;
  const ofNode = region((items) => items.length > 0 && card(`Its node ${node}`, incidentRows(items)));
  const nothing = noMatch('incidents', query, query.workload && 'A lost node has one incident for all its workloads, and not every crash opens one.');
  const list = pagedList('incidents', query, 'incident', (items) => incidentRows(items, query.labelSelector), nothing, filter);
  const refreshNode = async () => ofNode.show((await get('incidents', { cluster: query.cluster, workload: `Node/${node}`, state: 'open' })).items);
  return {
    title: 'Incidents',
    content: [
      heading('Incidents', 'One per workload, from its first failure to its end. Newest first.'),
      filters('incidents', query, historyFields),
      ofNode,
      list,
    ],
    refresh: () => Promise.all([list.refresh(), node && refreshNode()]),
  };
}
