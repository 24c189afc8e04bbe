import { get } from '../api.js';
import { chart } from '../chart.js';
import { h, region } from '../dom.js';
import { clock, count, kindAndName, unseen } from '../format.js';
import { outageCard } from '../outage-card.js';
import { card, empty, heading, incidentRows, isRecovering, link, named } from '../parts.js';

// Each period divides into buckets of a round length.
const periods = new Map([['1h', [60, 'hour']], ['6h', [72, '6 hours']], ['24h', [48, '24 hours']], ['7d', [56, '7 days']]]);
const rank = { critical: 0, warning: 1, info: 2 };
const shownIncidents = 20;
const shownOutages = 5;

function worstWorkloads({ workloads, since }) {
  if (workloads.length === 0) return empty('None crashed');
  const hasNamesake = (one) => workloads.some((other) => other !== one && other.namespace === one.namespace && other.name === one.name);
  return h('ol.worst', workloads.slice(0, 5).map((workload) => {
    const { cluster, namespace, kind, name, crashes } = workload;
    const href = link('incidents', { cluster, namespace, workload: kindAndName(workload), since });
    return h('li', { 'data-key': href }, h('a', { href },
      h('span.name', named(namespace, name), hasNamesake(workload) && h('span.muted.small', ` ${kind} · ${cluster}`)), h('span.number', crashes.toLocaleString() + unseen(workload)),
      h('span.meter', h('span', { style: { width: `${(100 * crashes) / workloads[0].crashes}%` } }))));
  }));
}

// worstOpen gets the first of a list, with the critical ones before all others however old they are.
async function worstOpen(route, limit, filter) {
  const [all, critical] = await Promise.all([undefined, 'critical'].map((severity) => get(route, { ...filter, state: 'open', severity, limit })));
  const items = [...new Map([...critical.items, ...all.items].map((item) => [item.id, item])).values()]
    .sort((a, b) => isRecovering(a) - isRecovering(b) || rank[a.severity] - rank[b.severity]).slice(0, limit);
  return { items, total: all.total, critical: critical.total - critical.items.filter(isRecovering).length };
}

function headline({ outages, alone }) {
  if (outages === 0) return alone === 0 ? 'No open incidents' : count(alone, 'open incident');
  return count(outages, 'outage') + (alone > 0 ? ` and ${count(alone, 'other incident')}` : '');
}

function openOutages({ items, total }) {
  return [
    items.map((item) => outageCard(item)),
    total > items.length && h('a', { href: link('outages', { state: 'open' }) }, `All ${count(total, 'open outage')}`),
  ];
}

// The outage that began last stays in view after its end, for whoever comes to look after being paged.
function endedOutage({ items: [latest], total, since }) {
  return latest && [
    h('div.line.apart', h('h2', 'Ended lately'), total > 1 && h('a', { href: link('outages', { state: 'resolved', since }) }, `All ${total.toLocaleString()}`)),
    outageCard(latest),
  ];
}

function openIncidents({ items, total, besideOutages }) {
  if (total === 0) return !besideOutages && card('Open now', empty('No open incidents', 'New ones appear here as they happen.'));
  return card(besideOutages ? 'Standing alone' : 'Open now', [
    incidentRows(items),
    total > items.length && h('footer', h('span.muted', `${items.length} of ${total.toLocaleString()}`), h('a', { href: link('incidents', { state: 'open' }) }, 'All open incidents')),
  ]);
}

export function overview(query) {
  const since = periods.has(query.period) ? query.period : '1h';
  const [buckets, period] = periods.get(since);
  const head = region((counts) => heading(headline(counts), [
    counts.critical > 0 && `${counts.critical.toLocaleString()} critical · `,
    `${count(counts.crashes, 'crash', 'crashes')} in the last ${period}${unseen(counts)}`,
    counts.completeSince && `, with no full record before ${clock(counts.completeSince, false)}`,
  ]));
  const grouped = region(openOutages);
  const ended = region(endedOutage);
  const crashes = region(chart);
  const worst = region(worstWorkloads);
  const open = region(openIncidents);
  const choice = h('div.segments', { role: 'group', 'aria-label': 'Period' },
    [...periods.keys()].map((key) => h('a', { href: link('', { period: key }), 'aria-current': key === since && 'true' }, key)));
  return {
    title: 'Overview',
    content: [head, grouped, open, ended, h('div.columns', card('Crashes', crashes, choice), card('Worst workloads', worst))],
    async refresh() {
      const [outages, alone, past, stats] = await Promise.all([
        worstOpen('outages', shownOutages),
        worstOpen('incidents', shownIncidents, { outage: 'none' }),
        get('outages', { state: 'resolved', since, limit: 1 }),
        get('stats', { since, buckets }),
      ]);
      head.show({
        outages: outages.total, alone: alone.total, critical: outages.critical + alone.critical, crashes: stats.total, completeSince: stats.completeSince,
        missedRestarts: stats.missedRestarts,
      });
      grouped.show(outages);
      open.show({ ...alone, besideOutages: outages.total > 0 });
      ended.show({ ...past, since });
      crashes.show(stats);
      worst.show({ workloads: stats.workloads, since });
    },
  };
}
