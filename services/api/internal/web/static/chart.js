import { h } from './dom.js';
import { clock, count } from './format.js';

const colours = 4;

// An even ceiling keeps the middle gridline on a whole number.
function ceiling(n) {
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(Math.max(n, 1))));
  return [1, 2, 4, 6, 8, 10].map((m) => m * unit).find((top) => top >= n && top % 2 === 0);
}

// chart draws crashes per bucket, stacked by the commonest causes. Restarts that nobody saw have none, and go on top.
export function chart(stats) {
  const totals = new Map();
  for (const [cause, n] of stats.buckets.flatMap((bucket) => Object.entries(bucket.causes ?? {}))) {
    totals.set(cause, (totals.get(cause) ?? 0) + n);
  }
  const causes = [...totals.keys()].sort((a, b) => totals.get(b) - totals.get(a) || a.localeCompare(b));
  const series = causes.slice(0, colours).map((cause) => ({ name: cause, causes: [cause] }));
  if (causes.length > colours) series.push({ name: 'Other', causes: causes.slice(colours) });
  const sum = (one, of) => one.causes.reduce((total, cause) => total + (of(cause) ?? 0), 0);
  const top = ceiling(Math.max(...stats.buckets.map((bucket) => bucket.crashes)));

  const counts = (bucket) => Object.entries({ ...bucket.causes, ...(bucket.missedRestarts && { Unseen: bucket.missedRestarts }) });
  const bar = (bucket) => h('div.bar',
    { title: [clock(bucket.start, false), ...counts(bucket).map(([cause, n]) => `${cause}: ${n}`)].join('\n') },
    series.map((one, i) => {
      const n = sum(one, (cause) => bucket.causes?.[cause]);
      return n > 0 && h(`div.series-${i}`, { style: { height: `${(100 * n) / top}%` } });
    }),
    bucket.missedRestarts > 0 && h('div.unseen', { style: { height: `${(100 * bucket.missedRestarts) / top}%` } }));
  const span = new Date(stats.until) - new Date(stats.since);
  const gap = stats.completeSince && h('div.gap', { style: { width: `${Math.min(100, (100 * (new Date(stats.completeSince) - new Date(stats.since))) / span)}%` } });
  const middle = stats.buckets[Math.floor(stats.buckets.length / 2)].start;
  return h('figure.chart',
    h('div.scale', { 'aria-hidden': 'true' }, [top, top / 2, 0].map((n) => h('span', n.toLocaleString()))),
    h('div.plot', { role: 'img', 'aria-label': `${count(stats.total, 'crash', 'crashes')} since ${clock(stats.since, false)}` }, gap, stats.buckets.map(bar)),
    h('div.axis', { 'aria-hidden': 'true' }, [stats.since, middle, stats.until].map((at) => h('span', clock(at, false)))),
    h('figcaption', series.length === 0 && h('span.muted', gap ? 'No crashes on record' : 'No crashes in this period'),
      series.map((one, i) => h('span', h(`i.series-${i}`), one.name, h('span.muted', sum(one, (cause) => totals.get(cause)).toLocaleString()))),
      stats.missedRestarts > 0 && h('span', h('i.unseen'), 'Unseen', h('span.muted', stats.missedRestarts.toLocaleString())),
      gap && h('span.muted', h('i.gap'), `No full record before ${clock(stats.completeSince, false)}`)));
}
