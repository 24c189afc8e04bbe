import { get } from '../api.js';
import { chart } from '../chart.js';
import { h, region } from '../dom.js';
import { count, kindAndName } from '../format.js';
import { card, empty, heading, incidentLink, incidentRows, link, named } from '../parts.js';

// Each period divides into buckets of a round length.
const periods = new Map([['1h', [60, 'hour']], ['6h', [72, '6 hours']], ['24h', [48, '24 hours']], ['7d', [56, '7 days']]]);
const rank = { critical: 0, warning: 1, info: 2 };
const shown = 20;

function worstWorkloads(workloads) {
  if (workloads.length === 0) return empty('None crashed');
  return h('ol.worst', workloads.slice(0, 5).map((workload) => h('li',
    h('a', { href: workload.incidentID ? incidentLink(workload.incidentID) : link('incidents', { namespace: workload.namespace, workload: kindAndName(workload) }) },
      named(workload.namespace, workload.name), h('span.number', workload.crashes.toLocaleString()),
      h('span.meter', h('span', { style: { width: `${(100 * workload.crashes) / workloads[0].crashes}%` } }))))));
}

function openIncidents({ items, total }) {
  if (total === 0) return empty('No open incidents', 'New ones appear here as they happen.');
  return [
    incidentRows(items),
    total > items.length && h('footer', h('a', { href: link('incidents', { state: 'open' }) }, `All ${count(total, 'open incident')}`)),
  ];
}

export function overview(query) {
  const since = periods.has(query.period) ? query.period : '1h';
  const [buckets, period] = periods.get(since);
  const head = region(({ open, critical, crashes }) => heading(
    open === 0 ? 'No open incidents' : count(open, 'open incident'),
    `${critical > 0 ? `${critical.toLocaleString()} critical · ` : ''}${count(crashes, 'crash', 'crashes')} in the last ${period}`));
  const crashes = region(chart);
  const worst = region(worstWorkloads);
  const open = region(openIncidents);
  const choice = h('div.segments', { role: 'group', 'aria-label': 'Period' },
    [...periods.keys()].map((key) => h('a', { href: link('', { period: key }), name: key, 'aria-current': key === since && 'true' }, key)));
  return {
    title: 'Overview',
    content: [head, h('div.columns.trends', card('Crashes', crashes, choice), card('Worst workloads', worst)), card('Open now', open)],
    async refresh() {
      const [all, critical, stats] = await Promise.all([
        get('incidents', { state: 'open', limit: shown }),
        get('incidents', { state: 'open', severity: 'critical', limit: shown }),
        get('stats', { since, buckets }),
      ]);
      // Critical ones come first, however old.
      const items = [...new Map([...critical.items, ...all.items].map((item) => [item.id, item])).values()]
        .sort((a, b) => rank[a.severity] - rank[b.severity]).slice(0, shown);
      head.show({ open: all.total, critical: critical.total, crashes: stats.total });
      open.show({ items, total: all.total });
      crashes.show(stats);
      worst.show(stats.workloads);
    },
  };
}
