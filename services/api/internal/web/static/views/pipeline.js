import { h, region } from '../dom.js';
import { duration, when } from '../format.js';
import { lacks, lacksNATS } from '../health.js';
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

const problems = (all) => all.length > 0 && card('Problems', h('ul.rows', all.map((problem) => h('li.pad',
  h('div.line', state(problem.health, tones[problem.health]), h('span.name', problem.stage), badge(problem.reason, tones[problem.health])),
  h('p', problem.message)))));

const backlog = {
  Waiting: (reader) => reader.pending.toLocaleString(),
  Oldest: (reader) => (reader.pending > 0 ? duration(reader.lagSeconds) : '–'),
};

const watchers = (sources, storeAway) => (sources.length === 0 ? empty(storeAway ? 'Unknown' : 'None has reported') : table(sources, {
  Cluster: (source) => h('span.name', source.cluster),
  Source: (source) => source.name,
  // Without the store, the api has only what it read last.
  Health: (source) => (storeAway ? state('unknown', 'neutral') : state(source.health, tones[source.health])),
  'Last proved alive': (source) => when(source.aliveAt),
  'Cannot see': (source) => source.unseen?.join(', ') ?? '–',
}));

const sinks = (all) => (all.length === 0 ? empty('No sinks', 'Nobody is notified until the policy names one.') : table(all, {
  Sink: (sink) => h('span.name', sink.name),
  Problem: (sink) => (sink.failingSince ? [state('failing', 'critical'), ' for ', when(sink.failingSince, 'age'), h('p.muted.small', sink.error)] : '–'),
  ...backlog,
}));

function stages(status) {
  return [
    card('Watchers', watchers(status.sources, lacks(status, 'StoreUnavailable'))),
    h('div.columns.even', card('Classifier', partitions(status.partitions)), card('Sinks', sinks(status.sinks))),
    status.subscribers && card('Subscribers', table(status.subscribers, { Consumer: ({ name }) => h('span.name', name), ...backlog }),
      h('span.muted.small', 'They delay nobody else')),
  ];
}

function draw(status) {
  if (!status) return heading('Pipeline', 'The api has not said how it is.', state('unknown', 'neutral'));
  return [
    heading('Pipeline', leads[status.health], state(status.health, tones[status.health])),
    problems(status.problems),
    // Without NATS the api knows nothing of the stages, and empty lists would pass for facts.
    !lacksNATS(status) && stages(status),
  ];
}

export function pipeline() {
  const content = region(draw);
  return { title: 'Pipeline', content, showStatus: content.show };
}
