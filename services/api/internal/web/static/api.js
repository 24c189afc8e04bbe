// Addresses are relative, so the page also works under a proxy's path prefix.

export function withQuery(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return query ? `${path}?${query}` : path;
}

// A browser sends the cookie to every port of this host, whoever listens there. It is of no use
// without this key, which is kept where only pages of this very port can read it.
let unsavedKey = '';

export function sessionKey() {
  try {
    return localStorage.sessionKey ?? unsavedKey;
  } catch {
    return unsavedKey;
  }
}

function keepSessionKey(key) {
  unsavedKey = key;
  try {
    localStorage.sessionKey = key;
  } catch {
    // With storage turned off, the session lasts until the page is left.
  }
}

// call throws an Error whose status is the answer's, or undefined if there was none.
export async function call(method, path, body) {
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: { 'Crashfeed-Session-Key': sessionKey(), ...body && { 'Content-Type': 'application/json' } },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(20000),
  }).catch(() => { throw new Error('The crashfeed api does not answer.'); });
  const data = await response.json().catch(() => null);
  if (!response.ok) {
    throw Object.assign(new Error(data?.error ?? `The api answered ${response.status}.`), { status: response.status });
  }
  return data;
}

export const get = (path, parameters) => call('GET', withQuery(path, parameters));

export const session = { access: 'none', signedIn: false };

export async function startSession(token) {
  const key = sessionKey() || crypto.getRandomValues(new Uint32Array(4)).join('-');
  keepSessionKey(key);
  await call('POST', 'session', { token, key });
}
