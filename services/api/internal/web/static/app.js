// Routing, live updates and the banner. A view returns {title, content, refresh}.
import { call, get, session, sessionKey, startSession, withQuery } from './api.js';
import { fill, h, region, toast } from './dom.js';
import { refreshTimes } from './format.js';
import { empty } from './parts.js';
import { deadLetters } from './views/dead-letters.js';
import { incident } from './views/incident.js';
import { incidents } from './views/incidents.js';
import { outage, outages } from './views/outages.js';
import { overview } from './views/overview.js';
import { pipeline } from './views/pipeline.js';
import { pods } from './views/pods.js';
import { report } from './views/report.js';
import { signIn } from './views/sign-in.js';
import { silences } from './views/silences.js';

const pollMillis = 5000;
const settleMillis = 400;
const views = new Map(Object.entries({ '': overview, outages, incidents, pods, report, silences, 'dead-letters': deadLetters, pipeline }));
const byId = (id) => document.getElementById(id);
const main = document.querySelector('main');

const banner = region(({ tone, title, text }) => title && h('div.banner', { 'data-tone': tone },
  h('p', h('strong', title), ' ', text, ' ', h('a', { href: '#/pipeline' }, 'Details'))));
byId('banner').append(banner);

let view;
let stream;
let retry;
let linkToken;
let linkProblem;
let refreshing = false;
let wanted = false;

function chooseView(page, id, query) {
  if (session.access === 'none' || page === 'sign-in') return signIn(start, linkProblem);
  if (page === 'incidents' && id) return incident(id, query);
  if (page === 'outages' && id) return outage(id, query);
  return views.get(page)?.(query) ?? { title: 'Not found', content: empty('There is no such page') };
}

function route() {
  const [address, search] = location.hash.slice(2).split('?');
  const [page, id] = address.split('/');
  const focused = view?.page === page && main.contains(document.activeElement) && document.activeElement.name;
  const first = !view;
  view = { page, problem: h('p.problem', { role: 'alert' }), ...chooseView(page, id, Object.fromEntries(new URLSearchParams(search))) };
  document.title = `${view.title} · crashfeed`;
  for (const tab of document.querySelectorAll('nav a')) tab.ariaCurrent = tab.hash === `#/${page}` ? 'page' : null;
  fill(main, view.problem, view.content);
  scrollTo(0, 0);
  const target = [...main.querySelectorAll('[name]')].find((control) => control.name === focused) ?? main.querySelector('[autofocus]');
  (target ?? (first ? null : main))?.focus({ preventScroll: true });
  refreshView(view);
}

async function refreshView(shown) {
  try {
    await shown.refresh?.();
    fill(shown.problem);
  } catch (error) {
    // The banner already speaks of an api that does not answer.
    fill(shown.problem, error.status && error.message);
  }
}

async function refreshStatus() {
  try {
    const status = await get('status');
    fill(byId('open-count'), status.openIncidents || '');
    fill(byId('dead-count'), status.deadLetters || '');
    const [worst, ...others] = status.problems;
    const text = worst && `${worst.message} (${worst.stage}: ${worst.reason})${others.length > 0 ? ` And ${others.length} more.` : ''}`;
    banner.show({
      blind: { tone: 'critical', title: 'crashfeed is blind: failures may pass unseen.', text },
      behind: { tone: 'warning', title: 'crashfeed is behind.', text },
    }[status.health] ?? {});
  } catch (error) {
    if (error.status === 401) await start();
    else banner.show({ tone: 'critical', title: 'This page is out of date.', text: error.message });
  }
}

// refresh runs one at a time, so that a storm of events costs a few requests a second.
async function refresh() {
  wanted = true;
  if (refreshing) return;
  refreshing = true;
  while (wanted && !document.hidden && session.access !== 'none') {
    wanted = false;
    await Promise.all([refreshView(view), refreshStatus()]);
    await new Promise((resolve) => { setTimeout(resolve, settleMillis); });
  }
  refreshing = false;
}

function showLive(text, tone) {
  fill(byId('live'), text);
  byId('live').dataset.tone = tone;
}

// A hidden tab gives up its stream: a browser allows only six connections to a host.
function listen() {
  if (document.hidden || session.access === 'none') {
    stream?.close();
    showLive('', 'neutral');
  } else if (!stream || stream.readyState === EventSource.CLOSED) {
    stream = new EventSource(withQuery('api/v1/stream', { sessionKey: sessionKey() }));
    stream.onopen = () => { showLive('Live', 'good'); refresh(); };
    stream.onerror = () => showLive('Reconnecting', 'warning');
    stream.onmessage = refresh;
  }
}

// takeLinkToken moves the token of a sign-in link out of the address, and so out of the tab's history.
function takeLinkToken() {
  const [address, search] = location.hash.split('?');
  const token = address === '#/sign-in' && new URLSearchParams(search).get('token');
  if (!token) return false;
  linkToken = token;
  history.replaceState(null, '', '#/');
  return true;
}

async function useLinkToken() {
  linkProblem = undefined;
  if (!linkToken) return;
  try {
    await startSession(linkToken);
  } catch (error) {
    if (error.status !== 401) throw error;
    linkProblem = 'The token in this link is not valid. Use the link that crashfeed printed last.';
  }
  linkToken = undefined;
}

async function start() {
  try {
    await useLinkToken();
    Object.assign(session, await get('session'));
  } catch (error) {
    banner.show({ tone: 'critical', title: 'This page cannot load.', text: error.message });
    clearTimeout(retry);
    retry = setTimeout(start, pollMillis);
    return;
  }
  clearTimeout(retry);
  banner.show({});
  document.body.dataset.access = session.access;
  byId('account').hidden = !session.signedIn && session.access !== 'read';
  fill(byId('account'), session.signedIn ? 'Sign out' : 'Sign in');
  route();
  stream?.close();
  listen();
}

function wake() {
  if (!view) return;
  listen();
  refreshTimes();
  refresh();
}

byId('skip').addEventListener('click', () => main.focus());
byId('account').addEventListener('click', () => {
  if (session.signedIn) call('DELETE', 'session').then(start, (error) => toast(error.message));
  else location.hash = '#/sign-in';
});
addEventListener('keydown', (event) => {
  const search = main.querySelector('input[type=search]');
  if (event.key !== '/' || !search || event.target.matches('input, select, textarea')) return;
  event.preventDefault();
  search.focus();
});
addEventListener('hashchange', () => (takeLinkToken() ? start() : view && route()));
document.addEventListener('visibilitychange', wake);
setInterval(wake, pollMillis);
takeLinkToken();
start();
