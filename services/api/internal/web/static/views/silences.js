import { call, mayChange, session } from '../api.js';
import { fill, h, toast } from '../dom.js';
import { count, when, who } from '../format.js';
import { action, durationField, nameField, valuesOf, writingForm } from '../forms.js';
import { pagedList } from '../lists.js';
import { causes } from '../names.js';
import { card, empty, field, heading, incidentLink, link, named, offering, table } from '../parts.js';
import { forThisTab } from '../storage.js';

const naming = { namespaces: 'Namespaces', workloads: 'Workloads', clusters: 'Clusters' };

// matchOf takes the names that an incident filled in as they are, whatever signs they hold. Once one is edited, they are patterns.
function matchOf({ labels, ...texts }, query) {
  const exact = Boolean(query.exact) && Object.keys(naming).every((name) => texts[name] === (query[name] ?? ''));
  const values = (name, text) => (exact && name in naming ? [text] : text.split(',').map((value) => value.trim())).filter(Boolean);
  return { exact, labels, ...Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, values(name, text)])) };
}

const covered = ({ incidents }) => (incidents === 0 ? 'no open incident' : count(incidents, 'open incident'));

function added({ matches, warnings = [] }) {
  return h('div.note', { 'data-tone': warnings.length > 0 ? 'warning' : 'good' },
    h('p', h('strong', 'Silence added.'), matches && ` It matches ${covered(matches)}.`), warnings.map((warning) => h('p', warning)));
}

// What is typed is kept as a draft, so that it is still there after a look at another view, or a new sign-in.
function form(query, result, refresh) {
  if (session.access !== 'write') return h('p.pad.muted', 'You may not add silences. ', h('a', { href: '#/sign-in' }, 'Sign in for write access'));
  const draftKey = `draft ${link('silences', { ...query, state: '', after: '' })}`;
  const draft = JSON.parse(forThisTab.get(draftKey)) ?? {};
  const submit = async ({ author, comment, duration, ...fields }, filled) => {
    fill(result);
    const silence = await call('POST', 'silences', { match: matchOf(fields, query), author, comment, duration });
    forThisTab.set(draftKey, 'null');
    filled.elements.comment.value = '';
    fill(result, added(silence));
    await refresh();
    result.scrollIntoView({ block: 'nearest' });
  };
  const text = (name, placeholder) => ({ name, placeholder, value: draft[name] ?? query[name], spellcheck: 'false', autocapitalize: 'off' });
  const element = writingForm(submit,
    h('p.muted', 'All fields that you fill in must match. Separate several values with commas; shop-* is a pattern.'),
    h('div.filters',
      Object.entries(naming).map(([name, label]) => field(label, h('input', text(name, 'any')))),
      field('Causes', offering(text('causes', 'any'), causes.toSorted())),
      field('Labels', h('input', text('labels', 'key=value')))),
    h('div.filters',
      durationField(draft.duration ?? '2h'),
      nameField('author', { required: true }),
      field('Why', h('input.wide', { name: 'comment', value: draft.comment, required: true, autofocus: Boolean(query.exact) })),
      h('button.primary', 'Add silence')));
  element.oninput = () => forThisTab.set(draftKey, JSON.stringify(valuesOf(element)));
  element.append(result);
  return h('div.pad', element);
}

const mayExpire = ({ match: { clusters = [''], namespaces = [''] } }) => clusters.every((cluster) => namespaces.every((namespace) => mayChange({ cluster, namespace })));

function matching({ matches }) {
  return matches && [
    h('p.whole', covered(matches)),
    matches.examples?.map((one) => h('p.small.prose', h('a', { href: incidentLink(one.id) }, named(one.namespace, one.workload.name)))),
  ];
}

export function silences(query, refresh) {
  const result = h('div', { role: 'status' });
  const expire = async ({ id }) => {
    await call('DELETE', `silences/${encodeURIComponent(id)}`);
    fill(result);
    toast('Silence expired');
  };
  const expired = query.state === 'expired';
  const columns = {
    Mutes: (silence) => Object.entries(silence.match).filter(([name]) => name !== 'exact')
      .map(([name, value]) => h('code.chip', `${name}: ${[value].flat().join(', ')}`)),
    ...!expired && { 'Matches now': matching },
    Why: (silence) => h('p.prose', silence.comment),
    By: (silence) => h('p.prose', who(silence.author, silence.as)),
    [expired ? 'Ended' : 'Ends']: (silence) => [
      when(silence.expiresAt, expired ? 'ago' : 'in'), silence.expiredAs && h('p.muted.small.prose', `by ${silence.expiredAs}`),
    ],
    ...!expired && session.access === 'write' && {
      Action: (silence) => mayExpire(silence) && action('Expire', { key: `expire ${silence.id}`, act: () => expire(silence), refresh }),
    },
  };
  const list = pagedList('silences', query, 'silence', (items) => table(items, columns),
    empty(expired ? 'No expired silences' : 'Nothing is silenced'), { state: query.state });
  const choice = h('div.segments',
    h('a', { href: link('silences', { ...query, state: '', after: '' }), 'aria-current': !expired && 'true' }, 'Active'),
    h('a', { href: link('silences', { ...query, state: 'expired', after: '' }), 'aria-current': expired && 'true' }, 'Expired'));
  const creation = card('New silence', form(query, result, refresh));
  return {
    title: 'Silences',
    content: [
      heading('Silences', 'A silence mutes notifications. Incidents still show here and on the stream.', choice),
      // Whoever comes from an incident comes for the form.
      query.exact ? [creation, list] : [list, creation],
    ],
    refresh: list.refresh,
  };
}
