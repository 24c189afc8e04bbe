// Addresses are relative, so the page also works under a proxy's path prefix.
import { lasting } from './storage.js';

export function withQuery(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return query ? `${path}?${query}` : path;
}

// A browser sends the cookie to every port of this host, whoever listens there. It is of no use
// without this key, which is kept where only pages of this very port can read it.
export const sessionKey = () => lasting.get('sessionKey') ?? '';

// call throws an Error with the answer's status and the parameter at fault. It has no status if there was no answer.
export async function call(method, path, body) {
  const unanswered = `The crashfeed api does not answer${method === 'GET' ? '' : ', so this may or may not have been done'}.`;
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: { 'Crashfeed-Session-Key': sessionKey(), ...body && { 'Content-Type': 'application/json' } },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(20000),
  }).catch(() => { throw new Error(unanswered); });
  const data = await response.json().catch(() => null);
  if (!response.ok) {
    throw Object.assign(new Error(data?.error ?? `The api answered ${response.status}.`), { status: response.status, parameter: data?.parameter });
  }
  // A proxy may answer with its own sign-in page.
  if (data === null && response.status !== 204) throw new Error('The answer is not from the crashfeed api. Reload the page.');
  return data;
}

export const get = (path, parameters) => call('GET', withQuery(path, parameters));

// getAll joins the pages of a list.
export async function getAll(path) {
  const items = [];
  let next = '';
  do {
    const page = await get(path, { limit: 1000, continue: next });
    items.push(...page.items);
    next = page.continue;
  } while (next);
  return items;
}

// find is get, with null for what is not there.
export const find = (path, parameters) => get(path, parameters).catch((error) => {
  if (error.status !== 404) throw error;
  return null;
});

export let session = { access: 'none', signedIn: false };

export function setSession(latest) {
  session = latest;
}

// callerName is who was authenticated, or empty where the api asks nobody.
export const callerName = () => (session.as === 'anonymous' ? '' : session.as ?? '');

// mayChange takes anything that has a cluster and a namespace. It only decides what to offer: the api has the last word.
export const mayChange = ({ cluster, namespace = '' }) => (session.changes ?? [])
  .some((area) => among(area.clusters, cluster) && among(area.namespaces, namespace));

// Only * itself matches what has no namespace, such as a node.
function among(globs, name) {
  const pattern = (glob) => new RegExp(`^${glob.replaceAll('.', '\\.').replaceAll('?', '.').replaceAll('*', '.*')}$`);
  return globs.some((glob) => glob === '*' || name !== '' && pattern(glob).test(name));
}

export async function startSession(token) {
  const key = sessionKey() || crypto.getRandomValues(new Uint32Array(4)).join('-');
  lasting.set('sessionKey', key);
  await call('POST', 'session', { token, key });
}
