import { ackControls, ackNote } from '../ack.js';
import { find, mayChange } from '../api.js';
import { h, region } from '../dom.js';
import { allCrashes, clock, count, culpritName, kindAndName, path, unseen, when, who } from '../format.js';
import {
  badge, card, chips, command, empty, facts, incidentLink, isRecovering, lasted, link, named, outageLink, standing, state, table, toneOf, verdict,
} from '../parts.js';

const entryTones = { opened: 'critical', updated: 'warning', crash: 'warning', ack: 'info' };
const outcomeTones = { acknowledged: 'info', delivered: 'good', digested: 'good', folded: 'good', retrying: 'warning', dead: 'critical' };

function head(incident, labelSelector, refresh) {
  const { cluster, namespace, workload } = incident;
  const failing = incident.state === 'open' && !isRecovering(incident);
  const onPods = workload.kind !== 'Source';
  const pods = workload.kind === 'Node' ? { cluster, node: workload.name } : { cluster, namespace, workload: kindAndName(workload) };
  const only = {
    exact: 'true', clusters: cluster, namespaces: namespace, workloads: kindAndName(workload), labels: incident.partial && labelSelector,
  };
  return h('div.heading',
    h('div',
      h('div.line', h('h1', named(namespace, workload.name)), verdict(incident),
        state(failing ? `open, ${incident.severity}` : standing(incident), toneOf(incident)), incident.silenced && badge('silenced')),
      incident.diagnosis?.summary ? [h('p.lead', incident.diagnosis.summary), h('p.muted', incident.summary)] : h('p.lead', incident.summary),
      incident.seenBefore && h('p.muted', incident.seenBefore.summary),
      isRecovering(incident) && h('p.muted', `It has been well since ${clock(incident.recoveringSince)}. The incident ends if it stays so.`),
      incident.resolution === 'unwatched' && h('p.muted', 'crashfeed was told to stop watching it. It may still be failing.'),
      incident.partial && h('p.muted', 'Only the pods with ', h('code', labelSelector), ' are shown. ', h('a', { href: incidentLink(incident.id) }, 'Show all pods'))),
    h('div.line',
      mayChange(incident) && ackControls('incidents', incident, refresh),
      onPods && h('a.button', { href: link('pods', pods) }, 'Pods'),
      mayChange(incident) && h('a.button', { href: link('silences', only) }, 'Silence')));
}

function memberOf(incident, labelSelector) {
  const { id, title } = incident.outage;
  return h('p.member-of', { 'data-tone': toneOf(incident) }, h('strong', 'Part of an outage:'), h('a', { href: outageLink(id, labelSelector) }, title));
}

function change(c) {
  return card('What changed', [
    h('p.pad', `Revision ${c.previousRevision} → ${c.revision}`, c.at && [', ', when(c.at)], '. ', c.onlyNewRevisionFailing && `Revision ${c.previousRevision} ran well.`),
    c.fields && table(c.fields, {
      Field: (f) => [f.field, f.container && h('span.muted', ` of ${f.container}`)],
      Before: (f) => (f.from ? h('code.before', f.from) : '–'),
      After: (f) => (f.to ? h('code.after', f.to) : '–'),
    }),
  ]);
}

function logTail({ log, logLine }) {
  const lines = (log ?? logLine).trimEnd().split(/\r?\n/);
  const telling = logLine ? lines.findLastIndex((line) => line.includes(logLine)) : -1;
  return card('Log tail', h('pre.log', { tabindex: 0, 'data-key': 'log', role: 'group', 'aria-label': 'Log tail' },
    lines.map((line, i) => h(i === telling ? 'mark' : 'span', `${line}\n`))));
}

// parts names each group of pods by the labels that set it apart.
function parts(incident) {
  const own = (labels = {}) => Object.fromEntries(Object.entries(labels).filter(([key]) => !Object.hasOwn(incident.labels ?? {}, key)));
  return card('Pods by their labels', table(incident.parts, {
    Labels: (part) => (Object.keys(own(part.labels)).length > 0 ? chips(own(part.labels)) : 'No other labels'),
    Cause: (part) => [part.diagnosis && h('p.whole', part.diagnosis.reason), h('p.whole', part.cause)],
    Crashes: (part) => allCrashes(part).toLocaleString() + unseen(part),
    Seen: (part) => [part.diagnosis?.summary ?? part.summary, part.evidence.logLine && h('p', h('code', part.evidence.logLine))],
  }));
}

function silences(all) {
  return card('Silenced', h('ul.rows', all.map((silence) => h('li.pad', { 'data-key': silence.id },
    h('div.line.apart', h('span.name', who(silence.author, silence.as)), h('span.muted', 'ends ', when(silence.expiresAt, 'in'))),
    silence.comment && h('p.muted.small', silence.comment)))), h('a.small', { href: link('silences') }, 'All silences'));
}

// runs groups neighbouring crashes, so that a crash loop does not bury the rest.
function runs(entries) {
  const all = [];
  for (const entry of entries) {
    if (entry.kind === 'crash' && all.at(-1)?.[0].kind === 'crash') all.at(-1).push(entry);
    else all.push([entry]);
  }
  return all.flatMap((run) => (run.length > 3 ? [run] : run.map((entry) => [entry])));
}

// The api's sentence has the end of a snooze in UTC, and the page has every other time in the reader's zone.
const entryText = ({ text, ack }) => (ack?.until ? text.replace(/(?<= until )\d{4}-[\d-]+T[\d:]+Z/, clock(ack.until, false)) : text);

function moment([entry, ...earlier], endTone) {
  const first = earlier.at(-1);
  const { kind, at, eventID } = first ?? entry;
  const tone = { ...entryTones, resolved: endTone }[kind] ?? outcomeTones[entry.delivery?.outcome] ?? 'neutral';
  return h('li', { 'data-key': `${kind} ${at} ${eventID}`, 'data-tone': tone },
    h('time', { datetime: entry.at }, clock(entry.at)),
    h('div', entryText(entry), first && h('details.muted',
      h('summary', `${earlier.length} more since ${clock(first.at)}`),
      earlier.map((crash) => h('p.small', `${clock(crash.at)} ${crash.text}`)))));
}

function timeline(incident) {
  const { timeline: entries, omittedCrashes } = incident;
  return card('Timeline', [
    h('ol.timeline', runs(entries.toReversed()).map((run) => moment(run, toneOf(incident)))),
    omittedCrashes && h('footer.muted', `And ${count(omittedCrashes, 'earlier crash', 'earlier crashes')}`),
  ], h('span.muted.small', 'Newest first'));
}

function details(incident, labelSelector) {
  const { pods, diagnosis, evidence: { fingerprint } } = incident;
  const ref = (r) => `${r.kind} ${r.name}`;
  return card('Details', facts({
    Reason: diagnosis && h('a', { href: link('incidents', { reason: diagnosis.reason, labelSelector }), title: 'Incidents with the same reason' }, diagnosis.reason),
    Culprit: diagnosis && culpritName(diagnosis.culprit),
    Cluster: incident.cluster,
    Workload: ref(incident.workload),
    Owners: incident.owners?.map(ref).join(', '),
    'Caused by': incident.causedBy && h('a', { href: link('incidents', { cluster: incident.cluster, workload: kindAndName(incident.causedBy) }) }, ref(incident.causedBy)),
    Opened: incident.openedAt && [clock(incident.openedAt), h('span.muted', ' · ', when(incident.openedAt)), incident.preexisting && ' (already failing when first seen)'],
    Ended: incident.resolvedAt && [clock(incident.resolvedAt), h('span.muted', ' · ', when(incident.resolvedAt))],
    Lasted: incident.resolvedAt && incident.openedAt && lasted(incident),
    'At its worst': standing(incident) !== incident.severity && incident.severity,
    [incident.resolvedAt ? 'Pods at its end' : 'Pods']: pods.total > 0 && `${pods.ready} of ${pods.total} ready, ${pods.failing} failing`,
    Crashes: incident.crashCount > 0 && allCrashes(incident).toLocaleString() + unseen(incident),
    Causes: incident.causes?.length > 1 && incident.causes.join(', '),
    Recurring: incident.recurring && 'It keeps coming back, so the incident ends only when that has stopped',
    Flaps: incident.flaps > 0 && incident.flaps,
    'Down again': incident.downAgain > 0 && count(incident.downAgain, 'time'),
    Affected: incident.affected?.join(', '),
    Fingerprint: fingerprint && h('a', { href: link('incidents', { fingerprint, labelSelector }), title: 'Incidents with the same bug' }, h('code', fingerprint)),
    Labels: incident.labels && chips(incident.labels),
    ID: h('code', incident.id),
  }));
}

function deliveries(all) {
  const latest = [...new Map(all.map((d) => [`${d.sink} ${d.channel}`, d])).values()];
  return card('Notifications', latest.length === 0 ? empty('No sink has handled it') : h('ul.rows', latest.map((d) => h('li.pad',
    h('div.line.apart', h('span.name', d.sink, d.channel && h('span.muted', ` ${d.channel}`)), state(d.outcome, outcomeTones[d.outcome] ?? 'neutral')),
    d.foldedInto && h('p.small', h('a', { href: incidentLink(d.foldedInto) }, 'The incident whose page took it')),
    d.reason && h('p.muted.small', d.reason), d.mayHaveArrived && h('p.muted.small', 'It may have arrived all the same.')))));
}

function draw(incident, labelSelector, refresh) {
  const { evidence } = incident;
  const undo = evidence.change?.onlyNewRevisionFailing && evidence.change.undo;
  // After the end, a rollback would undo whatever mended it.
  const commands = incident.state === 'resolved' ? [] : [...new Set([undo, ...evidence.commands ?? []])].filter(Boolean);
  const advice = [evidence.hint, evidence.change?.advice].filter(Boolean);
  return [
    head(incident, labelSelector, refresh),
    ackNote(incident),
    incident.outage && memberOf(incident, labelSelector),
    h('div.columns',
      h('div.stack',
        advice.length + commands.length > 0 && card(incident.state === 'resolved' ? 'What was seen' : 'What to do',
          h('div.pad.steps', advice.map((text) => h('p', text)), commands.map(command))),
        incident.parts && parts(incident),
        evidence.change && change(evidence.change),
        (evidence.log || evidence.logLine) && logTail(evidence),
        evidence.events && card('Kubernetes Events', table(evidence.events, {
          Reason: (e) => h('span.whole', e.reason), Message: (e) => e.message, Count: (e) => e.count, Last: (e) => when(e.at),
        })),
        incident.failures?.length > 1 && card('Where it showed', table(incident.failures, {
          Pod: (f) => f.pod ?? '–', Cause: (f) => h('span.whole', f.cause), Seen: (f) => f.summary,
        })),
        timeline(incident)),
      h('div.stack', incident.silences && silences(incident.silences), details(incident, labelSelector), !incident.partial && deliveries(incident.deliveries))),
  ];
}

const unknown = () => h('div.card', empty('There is no such incident', [
  'Its link may be cut short, it may have ended too long ago, or it may not be yours to see. ', h('a', { href: link('incidents') }, 'All incidents'),
]));

// The id comes from the address, still percent-encoded.
export function incidentView(id, { labelSelector }, refresh) {
  const content = region((detail) => (detail ? draw(detail, labelSelector, refresh) : unknown()));
  return {
    title: 'Incident',
    content,
    async refresh() {
      const detail = await find(`incidents/${id}`, { labelSelector });
      content.show(detail);
      if (detail && content.isConnected) document.title = `${path(detail.namespace, detail.workload.name)} ${detail.diagnosis?.reason ?? detail.cause} · crashfeed`;
    },
  };
}
