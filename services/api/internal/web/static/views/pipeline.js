import { get } from '../api.js';
import { h, region } from '../dom.js';
import { duration, when } from '../format.js';
import { badge, card, empty, heading, state, table } from '../parts.js';

const tones = { ok: 'good', behind: 'warning', blind: 'critical' };
const leads = {
  ok: 'Every source is watched, and nothing is late.',
  behind: 'Some events or notifications are late, or may not come.',
  blind: 'Failures may pass unseen, and no incident can recover meanwhile.',
};

function partitions(all) {
  const waiting = all.filter((partition) => partition.pending > 0);
  if (all.length === 0) return empty('Unknown');
  if (waiting.length === 0) return empty('Up to date', `No snapshot waits in any of the ${all.length} partitions.`);
  return table(waiting, { Partition: (p) => p.partition, Waiting: (p) => p.pending.toLocaleString(), Oldest: (p) => duration(p.lagSeconds) });
}

const draw = (status) => [
  heading('Pipeline', leads[status.health], state(status.health, tones[status.health])),
  status.problems.length > 0 && card('Problems', h('ul.rows', status.problems.map((problem) => h('li.pad',
    h('div.line', state(problem.health, tones[problem.health]), h('span.name', problem.stage), badge(problem.reason, tones[problem.health])),
    h('p', problem.message))))),
  card('Watchers', status.sources.length === 0 ? empty('None has reported') : table(status.sources, {
    Cluster: (source) => h('span.name', source.cluster),
    Source: (source) => source.name,
    Health: (source) => state(source.health, tones[source.health]),
    'Last proved alive': (source) => when(source.aliveAt),
    'Cannot see': (source) => source.unseen?.join(', ') ?? '–',
  })),
  h('div.columns.even',
    card('Classifier', partitions(status.partitions)),
    card('Sinks', status.sinks.length === 0 ? empty('No sinks', 'Nobody is notified until the policy names one.') : table(status.sinks, {
      Sink: (sink) => h('span.name', sink.name),
      Problem: (sink) => (sink.failingSince ? [state('failing', 'critical'), ' since ', when(sink.failingSince), h('p.muted.small', sink.error)] : '–'),
      Waiting: (sink) => sink.pending.toLocaleString(),
      Oldest: (sink) => (sink.pending > 0 ? duration(sink.lagSeconds) : '–'),
    }))),
  Boolean(status.subscribers) && card('Subscribers', table(status.subscribers, {
    Consumer: (subscriber) => h('span.name', subscriber.name),
    Waiting: (subscriber) => subscriber.pending.toLocaleString(),
    Oldest: (subscriber) => (subscriber.pending > 0 ? duration(subscriber.lagSeconds) : '–'),
  })),
];

export function pipeline() {
  const content = region(draw);
  return { title: 'Pipeline', content, refresh: async () => content.show(await get('status')) };
}
