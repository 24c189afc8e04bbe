// Whether what the page shows can be believed: the word in its header, and its banners.
import { fill, h } from './dom.js';
import { clock, sentence } from './format.js';

export const lacks = (status, reason) => status.problems.some((problem) => problem.reason === reason);
export const lacksNATS = (status) => status.problems.some(({ stage, reason }) => stage === 'api' && reason === 'NATSUnavailable');

const troubles = {
  blind: { word: 'Blind', tone: 'critical', title: 'crashfeed is blind: failures may pass unseen.' },
  behind: { word: 'Behind', tone: 'warning', title: 'crashfeed is behind.' },
};

// Events still reach the page while a sink fails, or a watcher's full list is on its way.
const holdsUpThePage = ({ stage, reason }) => stage !== 'emitter' && reason !== 'NotSynced';

const known = {
  // stream is off, connecting, open or broken.
  stream: 'connecting',
  // status is the api's latest, or null. The two problems say why it, or the view, could not be read.
  status: null,
  statusProblem: '',
  viewProblem: '',
  viewReadAt: 0,
};

function word() {
  const { stream, status, statusProblem, viewProblem } = known;
  if (stream === 'off') return ['', 'neutral'];
  if (stream === 'broken') return ['Reconnecting', 'warning'];
  if (statusProblem || viewProblem) return ['Out of date', 'critical'];
  if (stream === 'connecting' || !status) return ['Connecting', 'neutral'];
  const trouble = troubles[status.problems.find(holdsUpThePage)?.health];
  return trouble ? [trouble.word, trouble.tone] : ['Live', 'good'];
}

const banner = (tone, title, ...text) => h('div.banner', { 'data-tone': tone, 'data-key': title }, h('p', h('strong', title), ' ', text));

function troubleBanner({ health, problems: [worst, ...others] }) {
  const trouble = troubles[health];
  return trouble && banner(trouble.tone, trouble.title, `${worst.message} (${worst.stage}: ${worst.reason}) `,
    others.length > 0 && `And ${others.length} more. `, h('a', { href: '#/pipeline' }, 'Details'));
}

// showHealth takes changes to what is known, and shows what follows from them.
export function showHealth(changes) {
  const { status, statusProblem, viewProblem, viewReadAt } = Object.assign(known, changes);
  const problem = viewProblem || statusProblem;
  const live = document.getElementById('live');
  const [text, tone] = word();
  fill(live, text);
  live.dataset.tone = tone;
  document.querySelector('main').toggleAttribute('data-stale', Boolean(problem));
  fill(document.getElementById('banner'),
    problem && banner('critical', 'This page is out of date.', sentence(problem), viewReadAt > 0 && ` It shows how things were at ${clock(viewReadAt)}.`),
    status && troubleBanner(status));
}
