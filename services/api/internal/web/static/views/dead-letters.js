import { h } from '../dom.js';
import { count, when } from '../format.js';
import { action, empty, heading, incidentLink, named, pagedList, state, table } from '../parts.js';

function about({ id: letter, event: { type, data } }) {
  const id = data.incidentID ?? data.id;
  const name = named(data.namespace, data.workload.name);
  return [id ? h('a', { href: incidentLink(id), 'data-key': letter }, name) : name, h('p.muted.small', `${data.cause} · ${type.split('.').at(-2)}`)];
}

const resendOutcomes = { delivered: 'Delivered', dead: 'Refused again', skipped: 'Not sent', dropped: 'It was dropped first', queued: 'Queued' };
const resent = ({ outcome, reason }) => [resendOutcomes[outcome] ?? outcome, reason].filter(Boolean).join(': ');

export function deadLetters(query) {
  const actions = (letter) => {
    const path = `dead-letters/${encodeURIComponent(letter.id)}`;
    return h('div.line.whole',
      letter.resending ? state('resending', 'info') : action('Resend', { method: 'POST', path: `${path}/resend`, pending: 'Sending…', done: resent, then: list.refresh }),
      action('Drop', { method: 'DELETE', path, question: 'Drop this notification for good?', done: 'Dropped', then: list.refresh }));
  };
  const list = pagedList('dead-letters', query, 'dead letter', (items) => table(items, {
    About: about,
    Sink: (letter) => [letter.sink, h('p.muted.small', letter.channel)],
    Reason: (letter) => [letter.reason, h('p.muted.small', count(letter.attempts, 'attempt'))],
    When: (letter) => when(letter.at),
    Action: actions,
  }), empty('No dead letters', 'No sink has refused a notification.'));
  return {
    title: 'Dead letters',
    content: [heading('Dead letters', 'Notifications that could not be delivered. Fix the sink, then resend them.'), list],
    refresh: list.refresh,
  };
}
