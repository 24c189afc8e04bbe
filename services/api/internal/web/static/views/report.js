import { get, sessionKey, withQuery } from '../api.js';
import { h, region, toast } from '../dom.js';
import { count, duration, kindAndName, when } from '../format.js';
import { filters } from '../lists.js';
import { card, empty, heading, link, named, table } from '../parts.js';

const periods = [['7d', '7 days'], ['30d', '30 days'], ['90d', '90 days']];
const groupings = new Map([['team', 'Team'], ['namespace', 'Namespace'], ['workload', 'Workload'], ['cause', 'Cause'], ['reason', 'Reason']]);
const shownGroups = 100;
const mostGroups = 10000;
// A report reads every summary, so it does not follow each event of a storm.
const freshMillis = 4000;

const moment = (at) => new Date(at).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short', hourCycle: 'h23' });
const median = (times) => (times ? duration(times.medianSeconds) : '–');

const parameters = ({ team, ...rest }) => ({ labelSelector: team && `team=${team}`, ...rest });

function coverage({ since, until, begins, catchingUp }) {
  const short = new Date(begins) > new Date(since);
  return h('p.muted', `Incidents opened from ${moment(since)} to ${moment(until)}. `,
    h(short ? 'strong' : 'span', `History begins at ${moment(begins)}.`, short && ' Earlier incidents may be missing.'),
    catchingUp && h('strong', ' Some events have yet to be summarized, so the figures may be too low.'));
}

function totals(total) {
  const tile = (name, value, note) => h('div.card.pad', h('dt.muted', name), h('dd.figure', value), h('dd.muted.small', note));
  const time = (name, times, n, verb) => tile(name, median(times),
    times ? `median of ${n.toLocaleString()} · 90% within ${duration(times.p90Seconds)}` : `none ${verb}`);
  return h('dl.totals',
    tile('Incidents', total.incidents.toLocaleString(),
      `${total.critical.toLocaleString()} critical · ${total.open.toLocaleString()} still open · ${count(total.crashes, 'crash', 'crashes')}`),
    time('Time to acknowledge', total.timeToAcknowledge, total.acknowledged, 'acknowledged'),
    time('Time to recover', total.timeToRecover, total.recovered, 'recovered'),
    tile('Pages saved', total.pagesSaved.toLocaleString(), 'by grouping into outages'));
}

function workloadLink(workload, query) {
  const only = { ...query, cluster: workload.cluster, namespace: workload.namespace, workload: kindAndName(workload), by: 'reason' };
  return [h('a', { href: link('report', only) }, named(workload.namespace, workload.name)), h('p.muted.small', `${workload.kind} · ${workload.cluster}`)];
}

function groupTable(by, groups, query) {
  const name = (group) => {
    if (group.workload) return workloadLink(group.workload, query);
    return group.name ? h('span.name', group.name) : h('span.muted', `No ${by}`);
  };
  return table(groups, {
    [groupings.get(by)]: name,
    Incidents: (group) => group.incidents.toLocaleString(),
    Critical: (group) => group.critical.toLocaleString(),
    Open: (group) => group.open.toLocaleString(),
    Crashes: (group) => group.crashes.toLocaleString(),
    Acked: (group) => group.acknowledged.toLocaleString(),
    'Median to ack': (group) => median(group.timeToAcknowledge),
    'Median to recover': (group) => median(group.timeToRecover),
    'Pages saved': (group) => group.pagesSaved.toLocaleString(),
  });
}

function bugTable(bugs, query) {
  return table(bugs, {
    Fingerprint: (bug) => h('code', bug.fingerprint),
    Incidents: (bug) => bug.incidents.toLocaleString(),
    Workloads: (bug) => bug.workloads.toLocaleString(),
    'First seen': (bug) => when(bug.firstSeen),
    'Last seen': (bug) => when(bug.last.openedAt),
    'Last in': (bug) => workloadLink(bug.last.workload, query),
    Why: (bug) => bug.last.reason ?? bug.last.cause,
  });
}

function figures({ by, total, groups, omittedGroups, noisiest, recurring }, query) {
  if (total.incidents === 0) return h('div.card', empty('No incidents match'));
  return [
    totals(total),
    card(`By ${by}`, [
      groupTable(by, groups, query),
      omittedGroups > 0 && h('footer', h('span.muted', `${groups.length} of ${count(groups.length + omittedGroups, 'group')}. A download has up to ${mostGroups.toLocaleString()}.`)),
    ]),
    by !== 'workload' && card('Noisiest workloads', groupTable('workload', noisiest, query)),
    card('Recurring fingerprints', recurring.length > 0 ? bugTable(recurring, query) : empty('No bug came back')),
  ];
}

// A plain link would not do, since it cannot send the session's key.
function download(text, format, extension, query) {
  const onclick = async () => {
    try {
      const response = await fetch(withQuery('api/v1/report', { ...parameters(query), format, limit: mostGroups }), { headers: { 'Crashfeed-Session-Key': sessionKey() } });
      if (!response.ok) throw new Error((await response.json()).error);
      const href = URL.createObjectURL(await response.blob());
      h('a', { href, download: `crashfeed-report.${extension}` }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      toast(`Cannot download the report: ${error.message}`, { lasting: true });
    }
  };
  return h('button', { type: 'button', 'aria-label': `Download as ${text}`, onclick }, text);
}

export function report(address) {
  const query = { since: '30d', by: 'namespace', ...address };
  const period = region(coverage);
  const body = region((found) => figures(found, query));
  body.classList.add('report');
  let askedAt = -Infinity;
  let asked;
  const ask = async () => {
    const { since, until, begins, catchingUp, ...found } = await get('report', { limit: shownGroups, ...parameters(query) });
    period.show({ since, until, begins, catchingUp });
    body.show(found);
  };
  return {
    title: 'Report',
    content: [
      heading('Report', undefined, h('div.line', h('span.muted', 'Download'),
        download('CSV', 'csv', 'csv', query), download('Markdown', 'markdown', 'md', query), download('JSON', 'json', 'json', query))),
      filters('report', query, {
        since: ['Period', periods],
        by: ['Group by', [...groupings]],
        namespace: ['Namespace', 'any'],
        workload: ['Workload', 'any'],
        cluster: ['Cluster', 'any'],
        team: ['Team', 'any'],
      }),
      period,
      body,
    ],
    refresh() {
      if (performance.now() - askedAt > freshMillis) [askedAt, asked] = [performance.now(), ask()];
      return asked;
    },
  };
}
