import { call, session } from '../api.js';
import { fill, h, toast } from '../dom.js';
import { when } from '../format.js';
import { action, card, empty, field, heading, link, pagedList, select, table } from '../parts.js';

const lists = { namespaces: 'Namespaces', workloads: 'Workloads', causes: 'Causes', clusters: 'Clusters' };

const naming = ['clusters', 'namespaces', 'workloads'];

// matchOf takes the names that an incident filled in as they are, whatever signs they hold. Once one is edited, they are patterns.
function matchOf({ labels, ...texts }, query) {
  const exact = Boolean(query.exact) && naming.every((name) => texts[name] === (query[name] ?? ''));
  const values = (name, text) => (exact && naming.includes(name) ? [text] : text.split(',').map((value) => value.trim())).filter(Boolean);
  return { exact, labels, ...Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, values(name, text)])) };
}

function form(query, created) {
  if (session.access !== 'write') return h('p.pad.muted', 'Adding a silence needs the write token. ', h('a', { href: '#/sign-in' }, 'Sign in'));
  const problem = h('p.problem', { role: 'alert' });
  const onsubmit = async (event) => {
    event.preventDefault();
    const { author, comment, duration, ...fields } = Object.fromEntries(new FormData(event.target));
    try {
      await call('POST', 'silences', { match: matchOf(fields, query), author, comment, duration });
      event.target.reset();
      fill(problem);
      toast('Silence added');
      await created();
    } catch (error) {
      fill(problem, error.message);
    }
  };
  return h('form.pad.steps', { onsubmit },
    h('p.muted', 'All fields that you fill in must match. Separate several values with commas; shop-* is a pattern.'),
    h('div.filters',
      Object.entries(lists).map(([name, label]) => field(label, h('input', { name, value: query[name], placeholder: 'any' }))),
      field('Labels', h('input', { name: 'labels', value: query.labels, placeholder: 'key=value' }))),
    h('div.filters',
      field('For', select('duration', '2h', [['30m', '30 minutes'], ['2h', '2 hours'], ['8h', '8 hours'], ['1d', '1 day'], ['7d', '1 week']])),
      field('Your name', h('input', { name: 'author', required: true, autocomplete: 'name' })),
      field('Why', h('input.wide', { name: 'comment', required: true })),
      h('button.primary', 'Add silence')),
    problem);
}

export function silences(query) {
  const expired = query.state === 'expired';
  const columns = {
    Mutes: (silence) => Object.entries(silence.match).filter(([name]) => name !== 'exact')
      .map(([name, value]) => h('code.chip', `${name}: ${[value].flat().join(', ')}`)),
    Why: (silence) => silence.comment,
    By: (silence) => silence.author,
    [expired ? 'Ended' : 'Ends']: (silence) => when(silence.expiresAt, expired ? 'ago' : 'in'),
  };
  if (!expired) {
    columns.Action = (silence) => action('Expire', {
      method: 'DELETE', path: `silences/${encodeURIComponent(silence.id)}`, done: 'Silence expired', then: list.refresh,
    });
  }
  const list = pagedList('silences', { state: query.state, continue: query.continue }, 'silence',
    (items) => table(items, columns), empty(expired ? 'No expired silences' : 'Nothing is silenced'));
  const choice = h('div.segments',
    h('a', { href: link('silences'), 'aria-current': !expired && 'true' }, 'Active'),
    h('a', { href: link('silences', { state: 'expired' }), 'aria-current': expired && 'true' }, 'Expired'));
  return {
    title: 'Silences',
    content: [heading('Silences', 'A silence mutes notifications. Incidents still show here and on the stream.', choice), list, card('New silence', form(query, list.refresh))],
    refresh: list.refresh,
  };
}
