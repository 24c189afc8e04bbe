// Routing, the session and live updates.
// A view is made from its query and a function that brings the page up to date. It is {title, content, refresh, showStatus}.
import { call, callerName, get, session, sessionKey, setSession, startSession, withQuery } from './api.js';
import { fill, h, toast } from './dom.js';
import { refreshTimes } from './format.js';
import { blame } from './forms.js';
import { lacksNATS, showHealth } from './health.js';
import { empty } from './parts.js';
import { currentPlace, enter, goTo, leave } from './place.js';
import { poller } from './poller.js';
import { deadLetters } from './views/dead-letters.js';
import { incidentView } from './views/incident.js';
import { incidents } from './views/incidents.js';
import { outage, outages } from './views/outages.js';
import { overview } from './views/overview.js';
import { pipeline } from './views/pipeline.js';
import { pods } from './views/pods.js';
import { report } from './views/report.js';
import { signIn } from './views/sign-in.js';
import { silences } from './views/silences.js';

const pollMillis = 5000;
const slowAnswer = 'The crashfeed api is slow to answer.';
const views = new Map(Object.entries({ '': overview, outages, incidents, pods, report, silences, 'dead-letters': deadLetters, pipeline }));
const byId = (id) => document.getElementById(id);
const main = document.querySelector('main');

let view;
let status;
let stream;
let retry;
let linkToken;
let linkProblem;
// beforeSignIn is where a sign-in leads back to.
let beforeSignIn = '#/';

function chooseView(page, id, query) {
  if (session.access === 'none' || page === 'sign-in') return signIn(signedIn, linkProblem);
  if (page === 'incidents' && id) return incidentView(id, query, refresh);
  if (page === 'outages' && id) return outage(id, query, refresh);
  return views.get(page)?.(query, refresh) ?? { title: 'Not found', content: empty('There is no such page') };
}

async function route() {
  const [address, search] = location.hash.slice(2).split('?');
  const [page, id] = address.split('/');
  const query = Object.fromEntries(new URLSearchParams(search));
  const previous = view;
  // A new filter or period leaves the reader at its control. Another page of a list starts at the top.
  const stays = previous?.address === address && (previous.query.after === query.after || main.querySelector('.filters :focus')) && currentPlace();
  leave();
  const place = enter() ?? stays;
  if (page !== 'sign-in') beforeSignIn = location.hash || '#/';

  const shown = { address, query, problem: h('p.problem', { role: 'alert' }), ...chooseView(page, id, query) };
  view = shown;
  document.title = `${view.title} · crashfeed`;
  for (const tab of document.querySelectorAll('nav a')) tab.ariaCurrent = tab.hash === `#/${page}` ? 'page' : null;
  document.querySelector('dialog')?.close();
  // Until its data has come the view is short, and the page would jump.
  main.style.minHeight = stays ? `${main.offsetHeight}px` : '';
  main.replaceChildren(...[view.problem, view.content].flat(Infinity).filter(Boolean));
  showHealth({ viewProblem: '', viewReadAt: 0 });
  if (status !== undefined) view.showStatus?.(status);
  if (!stays) scrollTo(0, 0);
  if (previous) main.focus({ preventScroll: true });
  main.querySelector('[autofocus]')?.focus();
  if (place) goTo(place);

  const waitingAt = currentPlace();
  view.poll = poller(() => readView(shown), () => view === shown && showHealth({ viewProblem: slowAnswer }));
  await view.poll();
  if (view !== shown) return;
  // The place may be in what has only now been drawn. A reader who has moved on meanwhile is left alone.
  const { scrolled, key } = currentPlace();
  main.style.minHeight = '';
  if (place && (scrolled === waitingAt.scrolled || stays) && key === waitingAt.key) goTo(place);
}

async function readView(shown) {
  if (view !== shown || !shown.refresh) return;
  // Each request would wait for its timeout, and together they would leave the status no connection.
  if (status && lacksNATS(status)) {
    showHealth({ viewProblem: 'Without NATS the api has nothing to show.' });
    return;
  }
  const error = await shown.refresh().then(() => null, (failure) => failure);
  if (view !== shown) return;
  // A refusal is about what was asked for. Any other failure leaves old data on the screen.
  const refused = error?.status >= 400 && error.status < 500;
  fill(shown.problem, refused && blame(main.querySelector('form[role=search]'), error));
  showHealth(error ? { viewProblem: refused ? '' : error.message } : { viewProblem: '', viewReadAt: Date.now() });
}

function showStatus(latest, statusProblem) {
  if (latest && lacksNATS(latest) !== Boolean(status && lacksNATS(status))) view.poll();
  status = latest;
  showHealth({ status, statusProblem });
  view.showStatus?.(status);
  if (!status || lacksNATS(status)) return;
  fill(byId('open-count'), status.openIncidents || '');
  fill(byId('dead-count'), status.deadLetters || '');
}

async function readStatus() {
  try {
    showStatus(await get('status'), '');
  } catch (error) {
    if (error.status === 401) await checkSession();
    if (session.access !== 'none') showStatus(null, error.message);
  }
}

// The status has a poller of its own, so that it can say why a view waits.
const pollStatus = poller(readStatus, () => showStatus(null, slowAnswer));

// refresh ends when the view shows what was so at the time of the call. It never fails.
async function refresh() {
  if (document.hidden || session.access === 'none') return;
  pollStatus();
  await view.poll();
}

// A hidden tab gives up its stream: a browser allows only six connections to a host.
function listen() {
  if (document.hidden || session.access === 'none') {
    stream?.close();
    showHealth({ stream: 'off' });
  } else if (!stream || stream.readyState === EventSource.CLOSED) {
    stream = new EventSource(withQuery('api/v1/stream', { sessionKey: sessionKey() }));
    stream.onopen = () => refresh().then(() => stream.readyState === EventSource.OPEN && showHealth({ stream: 'open' }));
    stream.onerror = () => {
      showHealth({ stream: 'broken' });
      refresh();
    };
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

function showSession() {
  document.body.dataset.access = session.access;
  const caller = [callerName(), session.access === 'read' && 'read only'].filter(Boolean).join(' · ');
  fill(byId('caller'), caller);
  byId('caller').title = [caller, ...(session.sees ?? []).map((area) => `Namespaces ${area.namespaces.join(', ')} of clusters ${area.clusters.join(', ')}`)].join('\n');
  byId('account').hidden = !session.signedIn && session.access !== 'read';
  fill(byId('account'), session.signedIn ? 'Sign out' : 'Sign in');
}

function begin(latest) {
  setSession(latest);
  status = undefined;
  showHealth({ status: null, statusProblem: '' });
  showSession();
  route();
  stream?.close();
  listen();
  refresh();
}

async function start() {
  clearTimeout(retry);
  try {
    await useLinkToken();
    begin(await get('session'));
  } catch (error) {
    showHealth({ status: null, statusProblem: error.message });
    retry = setTimeout(start, pollMillis);
  }
}

function signedIn() {
  if (location.hash.startsWith('#/sign-in')) history.replaceState(null, '', beforeSignIn);
  return start();
}

// What a caller may do can change while the page is open, as when the policy does. Only then is the view made anew.
async function checkSession() {
  const before = session;
  const latest = await get('session').catch(() => before);
  if (session === before && JSON.stringify(latest) !== JSON.stringify(before)) begin(latest);
}

const pollSession = poller(checkSession);

function wake() {
  if (!view) return;
  listen();
  refreshTimes();
  refresh();
  if (!document.hidden) pollSession();
}

byId('skip').addEventListener('click', () => main.focus());
byId('account').addEventListener('click', () => {
  if (session.signedIn) call('DELETE', 'session').then(checkSession, (error) => toast(`Sign out: ${error.message}`, { lasting: true }));
  else location.hash = '#/sign-in';
});
addEventListener('keydown', (event) => {
  const search = main.querySelector('input[type=search]');
  if (event.key !== '/' || !search || event.target.matches('input, select, textarea')) return;
  event.preventDefault();
  search.focus();
});
addEventListener('hashchange', () => (takeLinkToken() ? start() : view && route()));
addEventListener('pagehide', leave);
document.addEventListener('visibilitychange', wake);
setInterval(wake, pollMillis);
takeLinkToken();
start();
