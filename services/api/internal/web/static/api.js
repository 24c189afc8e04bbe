// Addresses are relative, so the page also works under a proxy's path prefix.

export function withQuery(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return query ? `${path}?${query}` : path;
}

// call throws an Error whose status is the answer's, or undefined if there was none.
export async function call(method, path, body) {
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: body ? { 'Content-Type': 'application/json' } : {},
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
