import { call, getAll, mayChange } from '../api.js';
import { h, region, toast } from '../dom.js';
import { count, when } from '../format.js';
import { action } from '../forms.js';
import { pagedList } from '../lists.js';
import { empty, heading, incidentLink, named, state, table } from '../parts.js';

// A browser has six connections to a host, and the page needs some for itself.
const atOnce = 3;

const outcomes = { delivered: 'Delivered', dead: 'Refused again', skipped: 'Not sent', dropped: 'Dropped first', queued: 'Queued' };
const pathOf = (letter) => `dead-letters/${encodeURIComponent(letter.id)}`;
const isMine = (letter) => mayChange(letter.event.data);

async function resend(letter) {
  toast('Sending…', { lasting: true });
  const { outcome, reason, as } = await call('POST', `${pathOf(letter)}/resend`);
  toast([outcomes[outcome] ?? outcome, reason ?? (as && `by ${as}`)].filter(Boolean).join(': '), { lasting: outcome !== 'delivered' });
}

async function drop(letter) {
  await call('DELETE', pathOf(letter));
  toast('Dropped');
}

// resendAll goes oldest first. A refusal that concerns one letter holds back no other, and any other failure leaves the rest untried.
async function resendAll(sink) {
  const waiting = (await getAll('dead-letters')).filter((letter) => isMine(letter) && (!sink || letter.sink === sink));
  const total = waiting.length;
  const results = [];
  let failure;
  const work = async () => {
    while (waiting.length > 0 && !failure) {
      toast(`Sending… ${results.length} of ${total.toLocaleString()}`, { lasting: true });
      try {
        const { outcome } = await call('POST', `${pathOf(waiting.pop())}/resend`);
        results.push(outcomes[outcome] ?? outcome);
      } catch (error) {
        if (error.status !== 404 && error.status !== 409) failure = error;
        results.push(error.status === 404 ? 'Gone already' : `Failed (${error.message})`);
      }
    }
  };
  await Promise.all(Array.from({ length: atOnce }, work));
  const tally = Map.groupBy([...results, ...waiting.map(() => 'Not tried')], (result) => result);
  toast([...tally].map(([result, all]) => `${result}: ${all.length.toLocaleString()}.`).join(' ') || 'Nothing was left to resend.', { lasting: true });
}

function about({ id: letter, event: { type, data } }) {
  const id = data.incidentID ?? data.id;
  const name = named(data.namespace, data.workload.name);
  return [id ? h('a', { href: incidentLink(id), 'data-key': letter }, name) : name, h('p.muted.small', `${data.cause} · ${type.split('.').at(-2)}`)];
}

export function deadLetters(query, refresh) {
  const actions = (letter) => h('div.line.whole',
    letter.resending ? state('resending', 'info') : isMine(letter) && action('Resend', { key: `resend ${letter.id}`, act: () => resend(letter), refresh }),
    isMine(letter) && action('Drop', { key: `drop ${letter.id}`, question: 'Drop this notification for good?', act: () => drop(letter), refresh }));
  const list = pagedList('dead-letters', query, 'dead letter', (items) => table(items, {
    About: about,
    Sink: (letter) => [letter.sink, h('p.muted.small', letter.channel)],
    Reason: (letter) => [h('p.prose', letter.reason), h('p.muted.small', count(letter.attempts, 'attempt'), letter.as && `, last resent by ${letter.as}`)],
    When: (letter) => when(letter.at),
    ...items.some((letter) => isMine(letter) || letter.resending) && { Action: actions },
  }), empty('No dead letters', 'No notification is waiting to be resent.'));
  const head = region((several) => heading('Dead letters', 'Notifications that could not be delivered. Fix the sink, then resend them.',
    several && action('Resend all', { key: 'resend all', act: () => resendAll(query.sink), refresh })));
  head.show(false);
  return {
    title: 'Dead letters',
    content: [head, list],
    async refresh() {
      const { items, total } = await list.refresh();
      head.show(total > 1 && items.some(isMine));
    },
  };
}
